# Two networks, with several seeds each, and a paper's table and figure over any number of test sets.
#   raydehaze run compare pairs=TRAIN test=[TEST,OTHER] [seeds=5 train.steps=2000]
params:
  pairs: null
  test: null
  seeds: 3
  sgdn: sgdn-small
  harmo: harmo-small
stages:
  sgdn-runs:
    verb: train
    config: ${sgdn}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null}
  harmo-runs:
    verb: train
    config: ${harmo}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null}
  table:
    verb: evaluate
    data: ${test}
    out: ${folder}
    models: [hazy, dcp, "${sgdn-runs.models}", "${harmo-runs.models}"]
    names: [Input, DCP, SGDN, HarmoDehazeDiffusion]
