# Harmo's Table 3: depth, the multi-scale bottleneck and spatial fusion.
#   raydehaze run harmo-table3 pairs=TRAIN test=TEST [config=harmo-small train.steps=600]
params:
  pairs: null
  test: null
  config: harmo
stages:
  no-depth:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.depth: false}
  no-scales:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.multi_scale: false}
  no-fusion:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.spatial_fusion: false}
  complete:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null}
  table:
    verb: evaluate
    data: ${test}
    models:
      - ${no-depth.model}
      - ${no-scales.model}
      - ${no-fusion.model}
      - ${complete.model}
    names: [Without depth, Without multi-scale, Without spatial fusion, Complete]
