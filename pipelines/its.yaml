# Both papers: trains on RESIDE ITS and tests on SOTS-indoor. Add config=harmo for Harmo.
#   raydehaze run its pairs=ITS/ test=SOTS/indoor/
params:
  pairs: null
  test: null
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
      run.register: its
  scores:
    verb: evaluate
    models: [hazy, dcp, "${training.model}"]
    data: ${test}
