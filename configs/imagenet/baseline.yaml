# Baseline: a model that has only seen pristine images.
# ResNet50 on ImageNet. Name the data with --data.root.
# There is nothing to train: use it with `vcm test`.
model:
  class_path: vcm_lightning.tasks.Classification
  init_args:
    network: resnet50.tv_in1k
data:
  class_path: vcm_lightning.datamodules.ClassificationData
  init_args:
    quality: pristine
    batch_size: 384
trainer:
  default_root_dir: runs/imagenet-baseline
  max_epochs: 0
