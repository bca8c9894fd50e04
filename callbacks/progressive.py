"""Progressive training: T1, and half of T3."""

from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_warn

from vcm_lightning.callbacks.specialists import Specialists
from vcm_lightning.codecs.schedule import Schedule
from vcm_lightning.datamodules import CodedDataModule, data_of
from vcm_lightning.errors import VcmError


class ProgressiveDistortion(Specialists):
    """Worsens the quality epoch by epoch, by equation 1 of the fine-tuning paper.

    Keeps the last weights of each tested quality, and ends the fit after the last of them.

    Args:
        speed: The paper's s.
        start: Q0. By default, the codec's best setting.
        end: Q∞. By default, its worst.
        step: ΔQ.
    """

    def __init__(
        self, speed: float = 0.05, start: int | None = None, end: int | None = None, step: int = 1
    ) -> None:
        super().__init__()
        self.speed, self.start, self.end, self.step = speed, start, end, step
        self.serving: dict[int, int] = {}

    def schedule_for(self, data: CodedDataModule) -> Schedule:
        scale, check = data.codec.scale, data.codec.check_quality
        start = scale.best if self.start is None else check(self.start)
        end = scale.worst if self.end is None else check(self.end)
        if not data.qualities or not all(
            min(start, end) <= q <= max(start, end) for q in data.qualities
        ):
            raise VcmError(f"qualities: must lie on the schedule, between {start} and {end}")
        if scale.distortion_rank(start) >= scale.distortion_rank(end):
            raise VcmError(f"start: {start} is not a better quality than the end, {end}")
        return Schedule(start, end, self.step, self.speed)

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if stage != "fit":
            return
        data = data_of(trainer)
        schedule = self.schedule_for(data)
        data.schedule = schedule.quality
        self.serving = schedule.serving_epochs(data.qualities)
        epochs = max(self.serving.values()) + 1
        if trainer.max_epochs is not None and 0 <= trainer.max_epochs < epochs:
            rank_zero_warn(f"max_epochs ends the schedule after {trainer.max_epochs} of {epochs}")
            epochs = trainer.max_epochs
        # The minimum keeps early stopping from ending the schedule as accuracy falls.
        trainer.fit_loop.max_epochs = trainer.fit_loop.min_epochs = epochs

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        # The end of the epoch itself can be skipped or run twice around a resume.
        if batch_idx + 1 < trainer.num_training_batches:
            return
        for quality, epoch in self.serving.items():
            if epoch == trainer.current_epoch:
                self.keep(trainer, quality)

    def state_dict(self) -> dict[str, Any]:
        return {"kept": dict(self.kept), "serving": self.serving}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self.serving and state_dict["serving"] != self.serving:
            raise VcmError("ckpt_path: was trained on another schedule, or for other qualities")
        self.kept = dict(state_dict["kept"])
