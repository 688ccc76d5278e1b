# SGDN's Table 2: colour spaces.
#   raydehaze run sgdn-table2 pairs=TRAIN test=TEST [config=sgdn-small train.steps=600]
params:
  pairs: null
  test: null
  config: sgdn
stages:
  rgb:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: rgb}
  ycbcr:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: ycbcr}
  rgb-hsv:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: rgb+hsv}
  rgb-yuv:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: rgb+yuv}
  rgb-ycbcr:
    verb: train
    config: ${config}
    overrides: {data.uri: "${pairs}", run.register: null, model.colour_spaces: rgb+ycbcr}
  table:
    verb: evaluate
    data: ${test}
    models:
      - ${rgb.model}
      - ${ycbcr.model}
      - ${rgb-hsv.model}
      - ${rgb-yuv.model}
      - ${rgb-ycbcr.model}
    names: [Only RGB, Only YCbCr, RGB+HSV, RGB+YUV, RGB+YCbCr]
