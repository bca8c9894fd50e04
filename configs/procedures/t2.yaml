# T2: T0 with a teacher's KL term. Run it once for each quality, with --data.quality.
data:
  init_args:
    quality: 10
trainer:
  max_epochs: 45
  callbacks:
    - class_path: vcm_lightning.callbacks.TeacherKL
      init_args:
        alpha: 3.84
    - class_path: vcm_lightning.callbacks.StopOnPlateau
      init_args:
        patience: 3
