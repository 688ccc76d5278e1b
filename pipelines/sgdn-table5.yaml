# SGDN's Table 5: the loss terms.
#   raydehaze run sgdn-table5 pairs=TRAIN test=TEST [config=sgdn-small train.steps=600 seeds=3]
params:
  pairs: null
  test: null
  config: sgdn
  seeds: 1
stages:
  l1:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides:
      data.uri: ${pairs}
      run.register: null
      loss: {l1: 1, rms: 0, ssim: 0, fourier: 0}
  ssim:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides:
      data.uri: ${pairs}
      run.register: null
      loss: {l1: 1, rms: 0, ssim: 0.5, fourier: 0}
  fourier:
    verb: train
    config: ${config}
    seeds: ${seeds}
    overrides:
      data.uri: ${pairs}
      run.register: null
      loss: {l1: 1, rms: 0, ssim: 0.5, fourier: 0.1}
  table:
    verb: evaluate
    data: ${test}
    out: ${folder}
    models:
      - ${l1.models}
      - ${ssim.models}
      - ${fourier.models}
    names: [L1, L1+SSIM, L1+SSIM+FFT]
