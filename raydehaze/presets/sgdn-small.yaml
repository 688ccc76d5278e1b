# A narrow SGDN that is useful after minutes on a CPU. Haze is smooth and wide, so it works on
# shrunken images, and its correction is carried to full size.
base: sgdn
model:
  width: 16
  encoder_depths: [0, 1, 1, 1]
  decoder_depths: [0, 1, 1, 1]
  contrast_path: true
  affine_stride: 2
loss:
  l1: 0
  rms: 1.0
  ssim: 0.3
  fourier: 0
  half_scale: 0.2
  quarter_scale: 0.2
data:
  crop: 96
  working_size: 128
  zoom: 1.35
  jitter: 1
  synthetic_share: 0.4
  clear_share: 0.07
train:
  steps: 3000
  optimiser: muon
  lr: 1.5e-3
  warmup: 0.02
  ema_decay: 0.995
  validate_every: null
run:
  register: sgdn-small
