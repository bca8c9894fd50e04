# Baseline*: fine-tuning at a nearly invisible quality (JPEG Q96).
data:
  init_args:
    quality: high
trainer:
  max_epochs: 45
  callbacks:
    - class_path: vcm_lightning.callbacks.StopOnPlateau
      init_args:
        patience: 3
