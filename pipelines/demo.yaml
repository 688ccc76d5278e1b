# The whole product in a few minutes, with nothing to download.
stages:
  clear:
    verb: photos
    out: ${folder}
  pairs:
    verb: synthesize
    clear: ${clear.out}
    out: ${folder}
    variants: 16
  shards:
    verb: prepare
    source: ${pairs.out}
    out: ${folder}
  training:
    verb: train
    config: affine
    overrides:
      data.uri: ${shards.dataset}
      # Eight photos cannot teach it much, so a low rate keeps what it knows of real ones.
      train: {init_from: starter, lr: 2e-4, minutes: 1}
      run.register: demo
  scores:
    verb: evaluate
    models: [hazy, starter, "${training.model}"]
    data: ${shards.dataset}
  picture:
    verb: dehaze
    model: ${training.model}
    images: ${pairs.out}/test/hazy/coffee_0.png
    out: ${folder}/before-after.png
    compare: true
