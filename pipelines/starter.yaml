# Rebuilds the model that comes with the package, from random weights and clear photos alone.
#   raydehaze run starter photos=FOLDER
params:
  photos: null
stages:
  training:
    verb: train
    config: affine
    overrides:
      model: {encoder: null, encoder_lr_ratio: 1}
      data:
        photos: ${photos}
        synthetic_share: 0.9
        clear_share: 0.09
      haze.distant: 0.58  # With no pairs, all that it learns of smoke is synthetic.
      train: {steps: 6600, batch_size: 32, optimiser: muon, lr: 3e-3, ema_decay: 0.999}
      run.register: starter
