# T0: fine-tuning at one quality. Run it once for each, with --data.quality.
data:
  init_args:
    quality: 10
trainer:
  max_epochs: 45
  callbacks:
    - class_path: vcm_lightning.callbacks.StopOnPlateau
      init_args:
        patience: 3
