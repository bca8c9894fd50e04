# DA: one model, with each image's quality drawn from a wide range (JPEG Q5 to Q70).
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
    quality: mixed
    batch_size: 384
trainer:
  default_root_dir: runs/imagenet-da
  max_epochs: 45
  callbacks:
    - class_path: vcm_lightning.callbacks.StopOnPlateau
      init_args:
        patience: 3
        cuts: 2
