# Dedicated: a short fit for one quality, with a learning rate that falls to zero.
# Name a trained model with --model.weights. The shrink study runs one for each setting.
model:
  init_args:
    learning_rate: 2.0e-4
    lr_schedule: cosine
data:
  init_args:
    quality: 10
trainer:
  max_epochs: 8
  limit_val_batches: 0  # The last weights are the ones to use.
