# Both papers: trains on RESIDE OTS and tests on SOTS-outdoor. Add config=harmo for Harmo.
#   raydehaze run ots pairs=OTS/ test=SOTS/outdoor/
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
      run.register: ots
  scores:
    verb: evaluate
    models: [hazy, dcp, "${training.model}"]
    data: ${test}
