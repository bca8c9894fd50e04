"""Checkpoints inside an epoch."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from vcm_lightning.callbacks.run import checkpoint_folder
from vcm_lightning.errors import VcmError


class SaveInLongEpochs(Callback):
    """Also writes `last.ckpt` within an epoch. A fit resumes from it at the next batch.

    Args:
        steps: The most that an interruption can cost.
    """

    def __init__(self, steps: int = 1000) -> None:
        if steps < 1:
            raise VcmError(f"steps: {steps} is not 1 or more")
        self.steps = steps

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        done = batch_idx + 1
        due = done % (self.steps * trainer.accumulate_grad_batches) == 0
        if due and done < trainer.num_training_batches and trainer.global_step != trainer.max_steps:
            trainer.save_checkpoint(checkpoint_folder(trainer) / "last.ckpt")
