# T1: one fit whose quality worsens epoch by epoch.
trainer:
  max_epochs: -1  # The schedule ends the fit.
  callbacks:
    - class_path: vcm_lightning.callbacks.ProgressiveDistortion
      init_args:
        speed: 0.05
