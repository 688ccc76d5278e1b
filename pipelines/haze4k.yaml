# Harmo's Table 1: trains on Haze4K's train folder and tests on its test folder.
#   raydehaze run haze4k pairs=Haze4K/
params:
  pairs: null  # Holds train/ and test/.
  config: harmo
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
      run.register: haze4k
  scores:
    verb: evaluate
    models: [hazy, dcp, "${training.model}"]
    data: ${shards.dataset}
    split: test
