# A learned codec for one budget, in bytes an image, trained together with its receiver.
# Name a trained model with --model.weights.
model:
  init_args:
    learning_rate: 2.0e-4
    lr_schedule: cosine
data:
  init_args:
    codec: learned
    quality: pristine
trainer:
  max_epochs: 20
  limit_val_batches: 0  # The last weights are the ones to use.
  callbacks:
    - class_path: vcm_lightning.callbacks.LearnCodec
      init_args:
        budget: 2000
