# The weights of SGDN's loss (Eq. 9), and the learning rate that suits them.
base: sgdn-small
train:
  steps: 600
search:
  trials: 20
space:
  loss.ssim: {low: 0, high: 2}
  loss.fourier: {low: 0.003, high: 0.5, log: true}
  loss.half_scale: {low: 0, high: 1.5}
  loss.quarter_scale: {low: 0, high: 1.5}
  train.lr: {low: 2e-4, high: 6e-3, log: true}
