# emsfc with 256 channels, as the E-MSFC paper trains it on COCO train2017.
# Name the data with --data.root, and Detectron2's model_final_68b088.pkl with --model.weights.
# Inferred: the paper names no loss, optimiser or schedule.
model:
  class_path: vcm_lightning.tasks.FeatureCoding
  init_args:
    network: faster_rcnn_resnext101
    bridge: emsfc
    channels: 256
    learning_rate: 5.0e-4
    lr_schedule: cosine
data:
  class_path: vcm_lightning.datamodules.DetectionData
  init_args:
    codec: vvc
    qualities: [22, 27, 32, 37, 42, 47]
    batch_size: 2
trainer:
  default_root_dir: runs/coco-emsfc-256
  max_epochs: -1
  max_steps: 300000
