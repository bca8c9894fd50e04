# The original MSFC: SSFC's map is quantised to 8, 4 or 2 bits, with no further coding.
# Name a trained detector with --model.weights.
model:
  class_path: vcm_lightning.tasks.FeatureCoding
  init_args:
    bridge: msfc
    channels: 64
    loss: both
    learning_rate: 1.0e-3
    lr_schedule: cosine
data:
  class_path: vcm_lightning.datamodules.DetectionData
  init_args:
    codec: uniform
    batch_size: 4
trainer:
  max_epochs: 10
