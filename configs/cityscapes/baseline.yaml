# Baseline: a model that has only seen pristine images.
# DeepLabV3+ on Cityscapes. Name the data with --data.root, and MMSegmentation's R-50b-D8
# checkpoint with --model.weights.
# There is nothing to train: use it with `vcm test`.
model:
  class_path: vcm_lightning.tasks.Segmentation
  init_args:
    network: deeplabv3plus_resnet50
data:
  class_path: vcm_lightning.datamodules.SegmentationData
  init_args:
    quality: pristine
    batch_size: 8
trainer:
  default_root_dir: runs/cityscapes-baseline
  sync_batchnorm: true
  max_epochs: 0
