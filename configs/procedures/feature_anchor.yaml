# The feature anchor: P2 to P5 in one frame, coded with VVC. There is nothing to train.
# Name a trained detector with --model.weights.
model:
  class_path: vcm_lightning.tasks.FeatureCoding
  init_args:
    bridge: feature_anchor
data:
  class_path: vcm_lightning.datamodules.DetectionData
  init_args:
    codec: vvc
    qualities: [22, 27, 32, 37, 42, 47]
