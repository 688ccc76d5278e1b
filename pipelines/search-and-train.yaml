# Search on short trials, train the best config in full, register it, and score it on test pairs.
params:
  pairs: null
  test: null
  space: sgdn-losses
  trial_steps: 600
  steps: 3000
  name: tuned
stages:
  search:
    verb: tune
    space: ${space}
    overrides:
      data.uri: ${pairs}
      train.steps: ${trial_steps}
  training:
    verb: train
    config: ${search.config}
    overrides:
      data.uri: ${pairs}
      train.steps: ${steps}
      run.register: ${name}
  scores:
    verb: evaluate
    models: [hazy, "${training.model}"]
    data: ${test}
