# The noise schedule, what the denoiser predicts, and how its error is weighed.
base: harmo-small
train:
  steps: 1000
search:
  trials: 20
space:
  diffusion.schedule: [linear, cosine, sigmoid]
  diffusion.beta_start: {low: 1e-5, high: 2e-3, log: true, when: {diffusion.schedule: [linear, sigmoid]}}
  diffusion.beta_end: {low: 5e-3, high: 0.05, log: true, when: {diffusion.schedule: [linear, sigmoid]}}
  diffusion.cosine_start: {low: 0, high: 0.5, when: {diffusion.schedule: cosine}}
  diffusion.cosine_end: {low: 0.7, high: 1, when: {diffusion.schedule: cosine}}
  diffusion.prediction_type: [sample, v_prediction, epsilon]
  diffusion.zero_terminal_snr:
    choices: [true, false]
    when: {diffusion.prediction_type: [sample, v_prediction]}
    otherwise: false
  loss.min_snr_gamma: [null, 1, 5]
  loss.denoising: {low: 0.1, high: 4, log: true}
