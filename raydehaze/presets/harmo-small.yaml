# A narrow few-step model for a CPU. Depth comes from the pairs, so nothing is downloaded.
base: harmo-fast
model:
  width: 16
  blocks: 1
  groups: 4
  affine_stride: 4
loss:
  l1: 0
  rms: 1.0
  ssim: 0.3
depth:
  teacher: pair
  size: 128
  steps: 1500
  time_share: 0.08
data:
  crop: 128
  working_size: 160
  zoom: 1.25
  jitter: 1
  synthetic_share: 0.33
  clear_share: 0.14
train:
  steps: 5000
  batch_size: 4
  optimiser: muon
  lr: 1.5e-3
  warmup: 0.02
  ema_decay: 0.995
  validate_every: null
run:
  register: harmo-small
