# T3: T1's schedule with T2's teacher.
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
    batch_size: 8
    augmentation:
      flip: true
      zoom: [0.5, 2.0]
      crop: [1024, 512]
trainer:
  default_root_dir: runs/cityscapes-t3
  sync_batchnorm: true
  max_epochs: -1  # The schedule ends the fit.
  callbacks:
    - class_path: vcm_lightning.callbacks.TeacherKL
      init_args:
        alpha: 1.0
    # Last, so that --trainer.callbacks.speed reaches it.
    - class_path: vcm_lightning.callbacks.ProgressiveDistortion
      init_args:
        speed: 0.05
