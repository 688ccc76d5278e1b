# SGDN's Table 1: trains on RW2AH's 1,406 pairs and tests on its 352.
#   raydehaze run rw2ah pairs=RW2AH/
params:
  pairs: null  # Holds train/ and test/.
  config: sgdn
stages:
  shards:
    verb: prepare
    source: ${pairs}
    out: ${folder}
  training:
    verb: train
    config: ${config}
    overrides:
      data.uri: ${shards.dataset}
      run.register: rw2ah
  scores:
    verb: evaluate
    models: [hazy, dcp, "${training.model}"]
    data: ${shards.dataset}
    split: test
