"""What a fit logs about its steps."""

import torch
from lightning import LightningModule
from torch import Tensor


class TrainingLog:
    """Hands Lightning the mean of several steps: `log` costs as much as a small network."""

    def __init__(self) -> None:
        self._steps: list[Tensor] = []

    def add(self, task: LightningModule, figures: dict[str, Tensor], batch_idx: int) -> bool:
        """False if the loss turns out not to be finite."""
        self._steps.append(torch.stack(list(figures.values())).detach())
        trainer, step = task.trainer, task.global_step + 1
        last = batch_idx + 1 == trainer.num_training_batches or step == trainer.max_steps
        if not last and step % max(1, trainer.log_every_n_steps):  # type: ignore[attr-defined]
            return True
        means = dict(zip(figures, torch.stack(self._steps).mean(0), strict=True))
        if not means["loss"].isfinite():
            return False
        named = {f"train/{name}": mean for name, mean in means.items()}
        weight = len(self._steps)
        task.log_dict(named, on_step=False, on_epoch=True, batch_size=weight, sync_dist=True)
        task.log("recent_loss", means["loss"], prog_bar=True)
        self._steps.clear()
        return True
