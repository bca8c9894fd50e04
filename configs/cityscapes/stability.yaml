# Stability training: the same prediction on a pristine image and on a noisy copy.
# DeepLabV3+ on Cityscapes. Name the data with --data.root, and MMSegmentation's R-50b-D8
# checkpoint with --model.weights.
# Inferred: the paper names SGD. The momentum, weight decay, batch and crop are MMSegmentation's;
# the learning rate, alpha and stopping rule are ours. The paper's own table was not available.
model:
  class_path: vcm_lightning.tasks.Segmentation
  init_args:
    network: deeplabv3plus_resnet50
    optimizer: sgd
    learning_rate: 1.0e-3
    weight_decay: 5.0e-4
data:
  class_path: vcm_lightning.datamodules.SegmentationData
  init_args:
    quality: pristine
    batch_size: 8
    augmentation:
      flip: true
      zoom: [0.5, 2.0]
      crop: [1024, 512]
trainer:
  default_root_dir: runs/cityscapes-stability
  sync_batchnorm: true
  max_epochs: 45
  callbacks:
    - class_path: vcm_lightning.callbacks.Stability
      init_args:
        alpha: 1.0
        sigma: 0.04
    - class_path: vcm_lightning.callbacks.StopOnPlateau
      init_args:
        patience: 3
