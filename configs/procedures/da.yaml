# DA: one model, with each image's quality drawn from a wide range (JPEG Q5 to Q70).
data:
  init_args:
    quality: mixed
trainer:
  max_epochs: 45
  callbacks:
    - class_path: vcm_lightning.callbacks.StopOnPlateau
      init_args:
        patience: 3
