"""What the schedules share: each tested quality keeps weights of its own."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from vcm_lightning.callbacks.run import carry_over, checkpoint_folder
from vcm_lightning.errors import VcmError


class Specialists(Callback):
    """Keeps `quality-30.ckpt` and so on.

    The run's other checkpoints list those files, so that testing one of them tests each quality
    with its own weights.
    """

    def __init__(self) -> None:
        self.kept: dict[int, str] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        others = [c for c in trainer.callbacks if isinstance(c, Specialists) and c is not self]  # type: ignore[attr-defined]
        if stage == "fit" and others:
            ours, theirs = type(self).__name__, type(others[0]).__name__
            clash = "is listed twice" if ours == theirs else f"and {theirs} exclude each other"
            raise VcmError(f"callbacks: {ours} {clash}")

    def keep(self, trainer: Trainer, quality: int) -> None:
        name = f"quality-{quality}.ckpt"
        trainer.save_checkpoint(checkpoint_folder(trainer) / name, weights_only=True)
        self.kept[quality] = name

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        carry_over(trainer, self.kept.values())

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.setdefault("vcm", {})["specialists"] = dict(self.kept)
