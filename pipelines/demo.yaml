# The whole product in a few minutes, with nothing to download.
stages:
  photos:
    verb: samples
    out: ${folder}
  shards:
    verb: prepare
    source: ${photos.out}
    out: ${folder}
  training:
    verb: train
    config: sgdn-small
    overrides:
      data.uri: ${shards.dataset}
      train.minutes: 1.5
      run.register: demo
  scores:
    verb: evaluate
    models: [hazy, "${training.model}"]
    data: ${shards.dataset}
  picture:
    verb: dehaze
    model: ${training.model}
    images: ${photos.out}/test/hazy/coffee_0.png
    out: ${folder}/before-after.png
    compare: true
