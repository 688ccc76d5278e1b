# The paper's U-Net on cells of 2x2 pixels, in one step from the noised hazy image.
base: harmo
model:
  affine_stride: 2
diffusion:
  prediction_type: sample
  residual: true
  zero_terminal_snr: true
sampler:
  steps: 1  # A second step turns its noise into blotches in thick fog.
  start: hazy
loss:
  l1: 1.0
  ssim: 0.5
  noisiest_share: 0.7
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
