# SGDN's Table 1 on real-world smoke: I-HAZE, O-HAZE and NH-HAZE together. The paper tests on
# eight pairs and does not name them, so these are our choice: the last of each set.
#   raydehaze run smoke pairs=[I-HAZE,O-HAZE,NH-HAZE]
params:
  pairs: null  # One folder that holds the three, or a list.
  test: ["*3[45]_indoor*", "*4[45]_outdoor*", "*5[2-5]_hazy*"]
  config: sgdn
stages:
  shards:
    verb: prepare
    source: ${pairs}
    out: ${folder}
    test: ${test}
  training:
    verb: train
    config: ${config}
    overrides:
      data.uri: ${shards.dataset}
      run.register: smoke
  scores:
    verb: evaluate
    models: [hazy, dcp, "${training.model}"]
    data: ${shards.dataset}
    split: test
