# Baseline: a model that has only seen pristine images.
# This trains one for your own classes; the other procedures start from its last.ckpt.
model:
  init_args:
    lr_schedule: cosine
data:
  init_args:
    quality: pristine
trainer:
  max_epochs: 20
