# The synthetic haze, and how much of it is mixed with the pairs. Validation keeps its own haze.
base: affine
train:
  steps: 600
search:
  trials: 20
space:
  data.synthetic_share: {low: 0.15, high: 0.7}
  data.clear_share: {low: 0.02, high: 0.2}
  data.sky_share: {low: 0.1, high: 0.8}
  haze.density: [[0.1, 1.2], [0.2, 1.9], [0.4, 2.6]]
  haze.tint: {low: 0.02, high: 0.25}
  haze.unevenness: {low: 0.2, high: 0.9}
  haze.distant: {low: 0.3, high: 1}
  haze.noise: {low: 0, high: 6}
  haze.jpeg: {low: 0, high: 0.6}
