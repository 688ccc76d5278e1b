# Quality against latency for a trained model, with no retraining. Give it search.model=MODEL.
search:
  trials: 30
space:
  sampler.steps: {low: 1, high: 25, log: true}
  sampler.timestep_spacing: [trailing, leading, linspace]
  sampler.eta: {low: 0, high: 1}
  sampler.start: [noise, hazy]
  sampler.strength: {low: 0.3, high: 1, when: {sampler.start: hazy}}
