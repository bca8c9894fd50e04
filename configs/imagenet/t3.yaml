# T3: T1's schedule with T2's teacher.
# ResNet50 on ImageNet. Name the data with --data.root.
# Inferred: the optimiser, batch, alpha and stopping rule are those of the authors' earlier
# public code, which also tried a learning rate of 5e-6. The paper's own table was not available.
model:
  class_path: vcm_lightning.tasks.Classification
  init_args:
    network: resnet50.tv_in1k
    learning_rate: 1.0e-5
    betas: [0.5, 0.99]
data:
  class_path: vcm_lightning.datamodules.ClassificationData
  init_args:
    batch_size: 384
trainer:
  default_root_dir: runs/imagenet-t3
  max_epochs: -1  # The schedule ends the fit.
  callbacks:
    - class_path: vcm_lightning.callbacks.TeacherKL
      init_args:
        alpha: 3.84
    # Last, so that --trainer.callbacks.speed reaches it.
    - class_path: vcm_lightning.callbacks.ProgressiveDistortion
      init_args:
        speed: 0.03
