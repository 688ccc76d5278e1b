# SGDN's Table 4: the bridge's phase (PIM) and attention (IAM) modules, all without CEM.
#   raydehaze run sgdn-table4 pairs=TRAIN test=TEST [config=sgdn-small train.steps=600]
params:
  pairs: null
  test: null
  config: sgdn
stages:
  baseline:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.bridge: false, model.colour_module: false}
  phase:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.attention_module: false, model.colour_module: false}
  attention:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.phase_module: false, model.colour_module: false}
  both:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_module: false}
  table:
    verb: evaluate
    data: ${test}
    models:
      - ${baseline.model}
      - ${phase.model}
      - ${attention.model}
      - ${both.model}
    names: [Baseline, +PIM, +IAM, +PIM+IAM]
