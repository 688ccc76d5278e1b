# Your own network: set model.target to FILE.py:NAME. examples/network.py shows one.
network: custom
loss:
  l1: 1.0
  ssim: 0.3
data:
  crop: 96
  working_size: 128
  zoom: 1.25
  jitter: 1
  synthetic_share: 0.33
  clear_share: 0.07
train:
  steps: 3000
  batch_size: 8
  lr: 1e-3
  warmup: 0.02
  ema_decay: 0.995
run:
  register: custom
