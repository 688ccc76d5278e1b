# A pretrained encoder that predicts a gain and an offset for each pixel. The best on a CPU.
network: affine
loss:
  rms: 1.0
  ssim: 0.3
data:
  crop: 128
  working_size: 160
  zoom: 1.25
  jitter: 1
  synthetic_share: 0.33
  clear_share: 0.07
train:
  steps: 3000
  batch_size: 8
  lr: 4e-3
  final_lr_ratio: 0.01
  warmup: 0.03
  weight_decay: 0.05
  ema_decay: 0.995
run:
  register: affine
