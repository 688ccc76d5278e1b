# A narrow few-step model for a CPU. Depth comes from the pairs, so nothing is downloaded.
base: harmo-fast
model:
  width: 16
  blocks: 1
  groups: 4
depth:
  teacher: pair
  size: 128
  steps: 1500
data:
  crop: 96
  working_size: 128
  zoom: 1.35
train:
  steps: 5000
  batch_size: 4
  lr: 1e-3
  warmup: 0.02
  ema_decay: 0.995
  validate_every: null
run:
  register: harmo-small
