# The paper's network in 1-4 steps. It predicts the clean residual from the noised hazy image.
base: harmo
diffusion:
  prediction_type: sample
  residual: true
  zero_terminal_snr: true
sampler:
  steps: 2
  start: hazy
loss:
  l1: 1.0
  ssim: 0.5
train:
  steps: 300000
  lr: 2e-4
  final_lr_ratio: 0.001
  warmup: 0.01
  clip_norm: 1.0
  ema_decay: 0.999
  validate_every: 5000
  validation_images: 64
run:
  register: harmo-fast
