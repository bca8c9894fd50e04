# E-MSFC: one narrow map, coded with VVC.
# Name a trained detector with --model.weights.
model:
  class_path: vcm_lightning.tasks.FeatureCoding
  init_args:
    bridge: emsfc
    channels: 64
    loss: both
    learning_rate: 1.0e-3
    lr_schedule: cosine
data:
  class_path: vcm_lightning.datamodules.DetectionData
  init_args:
    codec: vvc
    qualities: [22, 27, 32, 37, 42, 47]
    batch_size: 4
trainer:
  max_epochs: 10
