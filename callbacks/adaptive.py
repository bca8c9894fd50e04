"""Progressive training without a speed to tune."""

from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping

from vcm_lightning.callbacks.plateau import UNMEASURED, Patient, StopOnPlateau
from vcm_lightning.callbacks.specialists import Specialists
from vcm_lightning.datamodules import data_of
from vcm_lightning.errors import VcmError


class AdaptiveDistortion(Patient, Specialists):
    """Trains at each tested quality in turn, best first, until validation stops improving there.

    Each quality keeps the weights that validated best at it. The fit ends after the last.

    Args:
        patience: How many validations without improvement end a quality's turn.
        longest_turn: How many validations end it in any case.
    """

    def __init__(self, patience: int = 2, longest_turn: int = 45) -> None:
        super().__init__()
        if min(patience, longest_turn) < 1:
            raise VcmError("patience and longest_turn: each has to be 1 or more")
        self.patience, self.longest_turn = patience, longest_turn
        self.qualities: list[int] = []
        self.turn = self.spent = 0

    @property
    def quality(self) -> int:
        return self.qualities[min(self.turn, len(self.qualities) - 1)]

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if stage != "fit":
            return
        data = data_of(trainer)
        if not data.qualities or not trainer.limit_val_batches:
            raise VcmError("callbacks: AdaptiveDistortion needs qualities, and validation at them")
        for other in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(other, StopOnPlateau | EarlyStopping):
                raise VcmError(f"callbacks: {type(other).__name__} would cut the schedule short")
        self.qualities, data.schedule = data.qualities, lambda epoch: self.quality

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_fit_start(trainer, pl_module)
        trainer.should_stop = self.turn >= len(self.qualities)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking or trainer.should_stop:
            return
        self.spent += 1
        if self.improved(trainer):
            self.keep(trainer, self.quality)
        if self.waited >= self.patience or self.spent >= self.longest_turn:
            self.turn, self.spent, self.waited, self.best = self.turn + 1, 0, 0, UNMEASURED
            trainer.should_stop = self.turn >= len(self.qualities)

    def state_dict(self) -> dict[str, Any]:
        names = "qualities", "kept", "turn", "spent", "waited", "best"
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.qualities and state_dict["qualities"] != self.qualities:
            raise VcmError("ckpt_path: was trained for other qualities")
        vars(self).update(state_dict)
