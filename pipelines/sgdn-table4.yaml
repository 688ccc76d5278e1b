# SGDN's Table 4: the bridge's phase (PIM) and attention (IAM) modules, all without CEM.
#   raydehaze run sgdn-table4 pairs=TRAIN test=TEST [config=sgdn-small train.steps=600 seeds=3]
params:
  pairs: null
  test: null
  config: sgdn
  seeds: 1
stages:
  baseline:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.bridge: false, model.colour_module: false}
  phase:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.attention_module: false, model.colour_module: false}
  attention:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.phase_module: false, model.colour_module: false}
  both:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_module: false}
  table:
    verb: evaluate
    data: ${test}
    out: ${folder}
    models:
      - ${baseline.models}
      - ${phase.models}
      - ${attention.models}
      - ${both.models}
    names: [Baseline, +PIM, +IAM, +PIM+IAM]
