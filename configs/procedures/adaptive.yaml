# Adaptive: each tested quality in turn, for as long as validation improves at it.
trainer:
  max_epochs: -1  # The schedule ends the fit.
  callbacks:
    - class_path: vcm_lightning.callbacks.AdaptiveDistortion
      init_args:
        patience: 2
        longest_turn: 45
