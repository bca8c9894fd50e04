# Stability training: the same prediction on a pristine image and on a noisy copy.
data:
  init_args:
    quality: pristine
trainer:
  max_epochs: 45
  callbacks:
    - class_path: vcm_lightning.callbacks.Stability
      init_args:
        alpha: 1.0
        sigma: 0.04
    - class_path: vcm_lightning.callbacks.StopOnPlateau
      init_args:
        patience: 3
