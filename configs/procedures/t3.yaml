# T3: T1's schedule with T2's teacher.
trainer:
  max_epochs: -1  # The schedule ends the fit.
  callbacks:
    - class_path: vcm_lightning.callbacks.TeacherKL
      init_args:
        alpha: 3.84
    # Last, so that --trainer.callbacks.speed reaches it.
    - class_path: vcm_lightning.callbacks.ProgressiveDistortion
      init_args:
        speed: 0.05
