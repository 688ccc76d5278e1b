# Harmo on Dense-Haze. The paper gives no split, so this is NTIRE 2019's: 45, 5 and 5 pairs.
#   raydehaze run dense-haze pairs=Dense_Haze_NTIRE19/
params:
  pairs: null
  validation: ["*4[6-9]_hazy*", "*50_hazy*"]
  test: ["*5[1-5]_hazy*"]
  config: harmo
stages:
  shards:
    verb: prepare
    source: ${pairs}
    out: ${folder}
    validation: ${validation}
    test: ${test}
  training:
    verb: train
    config: ${config}
    overrides:
      data.uri: ${shards.dataset}
      run.register: dense-haze
  scores:
    verb: evaluate
    models: [hazy, dcp, "${training.model}"]
    data: ${shards.dataset}
    split: test
