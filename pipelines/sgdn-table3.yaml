# SGDN's Table 3: the bridge (BGB) and the colour module (CEM).
#   raydehaze run sgdn-table3 pairs=TRAIN test=TEST [config=sgdn-small train.steps=600 seeds=3]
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
  bridge:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_module: false}
  colour:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.bridge: false}
  both:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null}
  table:
    verb: evaluate
    data: ${test}
    out: ${folder}
    models:
      - ${baseline.models}
      - ${bridge.models}
      - ${colour.models}
      - ${both.models}
    names: [Baseline, +BGB, +CEM, +BGB+CEM]
