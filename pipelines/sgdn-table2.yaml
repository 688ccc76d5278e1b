# SGDN's Table 2: colour spaces.
#   raydehaze run sgdn-table2 pairs=TRAIN test=TEST [config=sgdn-small train.steps=600 seeds=3]
params:
  pairs: null
  test: null
  config: sgdn
  seeds: 1
stages:
  rgb:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: rgb}
  ycbcr:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: ycbcr}
  rgb-hsv:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: rgb+hsv}
  rgb-yuv:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: rgb+yuv}
  rgb-ycbcr:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: rgb+ycbcr}
  table:
    verb: evaluate
    data: ${test}
    out: ${folder}
    models:
      - ${rgb.models}
      - ${ycbcr.models}
      - ${rgb-hsv.models}
      - ${rgb-yuv.models}
      - ${rgb-ycbcr.models}
    names: [Only RGB, Only YCbCr, RGB+HSV, RGB+YUV, RGB+YCbCr]
