# SGDN with the paper's recipe. Its authors trained for two days on two RTX 3090s.
network: sgdn
loss:
  l1: 1.0
  ssim: 0.5
  fourier: 0.1
data:
  crop: 256
train:
  steps: 420000
  batch_size: 4
  lr: 4e-4
  final_lr_ratio: 1e-4
  ema_decay: 0.999
  validate_every: 5000
run:
  register: sgdn
