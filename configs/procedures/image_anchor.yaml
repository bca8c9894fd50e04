# The image anchor: the image coded with VVC, and the whole detector at the receiver.
# Name a trained detector with --model.weights.
model:
  class_path: vcm_lightning.tasks.Detection
data:
  class_path: vcm_lightning.datamodules.DetectionData
  init_args:
    codec: vvc
    qualities: [22, 27, 32, 37, 42, 47]
