# Universal: one model for every tested quality, with a high learning rate that falls to zero.
model:
  init_args:
    learning_rate: 5.0e-4
    lr_schedule: cosine
data:
  init_args:
    quality: tested
trainer:
  max_epochs: 30
  limit_val_batches: 0  # The last weights are the ones to use.
  callbacks:
    - class_path: vcm_lightning.callbacks.Universal
      init_args:
        batches: 12
