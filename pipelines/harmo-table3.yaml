# Harmo's Table 3: depth, the multi-scale bottleneck and spatial fusion.
#   raydehaze run harmo-table3 pairs=TRAIN test=TEST [config=harmo-small train.steps=600 seeds=3]
params:
  pairs: null
  test: null
  config: harmo
  seeds: 1
stages:
  no-depth:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.depth: false}
  no-scales:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.multi_scale: false}
  no-fusion:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.spatial_fusion: false}
  complete:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null}
  table:
    verb: evaluate
    data: ${test}
    out: ${folder}
    models:
      - ${no-depth.models}
      - ${no-scales.models}
      - ${no-fusion.models}
      - ${complete.models}
    names: [Without depth, Without multi-scale, Without spatial fusion, Complete]
