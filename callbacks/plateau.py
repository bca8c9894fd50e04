"""Training until convergence, as T0, T2 and DA do."""

import math
from typing import Any

from lightning import Callback, LightningModule, Trainer

from vcm_lightning.callbacks.run import carry_over, checkpoint_folder

BEST = "best.ckpt"
UNMEASURED = (-math.inf, -math.inf)


class Patient:
    """Remembers the best validation, and how many have come since."""

    best, waited = UNMEASURED, 0

    def improved(self, trainer: Trainer) -> bool:
        """Counts this validation, alike on every rank.

        A lower loss breaks a tie in the score, as on small sets there often is.
        """
        metrics = trainer.callback_metrics
        score, loss = float(metrics["val/score"]), float(metrics.get("val/loss", 0))
        now = trainer.strategy.broadcast((score, -loss))
        self.best, self.waited = (now, 0) if now > self.best else (self.best, self.waited + 1)
        return not self.waited


class StopOnPlateau(Patient, Callback):
    """Keeps the weights that validate best as `best.ckpt`, and stops when they stay the best.

    Args:
        patience: How many validations without improvement make a plateau.
        cuts: How many plateaus to answer with a lower learning rate before stopping at the next.
        divisor: What each cut divides the learning rate by.
    """

    def __init__(self, patience: int = 3, cuts: int = 0, divisor: float = 5.0) -> None:
        self.patience, self.cuts, self.divisor = patience, cuts, divisor
        self.plateaus = 0

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if math.isfinite(self.best[0]):
            carry_over(trainer, [BEST])
        trainer.should_stop = self.plateaus > self.cuts

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        if self.improved(trainer):
            trainer.save_checkpoint(checkpoint_folder(trainer) / BEST, weights_only=True)
            return
        if self.waited < self.patience:
            return
        self.waited = 0
        self.plateaus += 1
        if self.plateaus > self.cuts:
            trainer.should_stop = True
            return
        for optimizer in trainer.optimizers:
            for group in optimizer.param_groups:
                group["lr"] /= self.divisor
        for schedule in trainer.lr_scheduler_configs:  # It would put the rate back.
            schedule.scheduler.base_lrs = [r / self.divisor for r in schedule.scheduler.base_lrs]

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best, "waited": self.waited, "plateaus": self.plateaus}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
