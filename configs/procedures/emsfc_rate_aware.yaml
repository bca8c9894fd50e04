# Bottom-up E-MSFC with fewer channels, trained through a stand-in for VVC and for its rate.
# Name a trained detector with --model.weights.
model:
  class_path: vcm_lightning.tasks.FeatureCoding
  init_args:
    bridge: emsfc_rate_aware
    channels: 16
    rate_weight: 0.01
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
