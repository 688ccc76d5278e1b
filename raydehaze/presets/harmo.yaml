# HarmoDehazeDiffusion with the paper's recipe: noise prediction and 25 sampling steps.
network: harmo
diffusion:
  timesteps: 1000
  schedule: linear
  beta_start: 1e-4
  beta_end: 0.02
  prediction_type: epsilon
sampler:
  steps: 25
depth:
  teacher: transformers
data:
  crop: 256
train:
  steps: 1000000  # The paper counts epochs, and gives no batch size.
  batch_size: 8
  lr: 3e-5
  final_lr_ratio: 1
  clip_norm: null
  ema_decay: 0.9999
  validate_every: 10000
  validation_images: 16
run:
  register: harmo
