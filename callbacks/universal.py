"""One model for every quality."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from vcm_lightning.callbacks.run import task_of
from vcm_lightning.compat.torch import BatchNorm
from vcm_lightning.datamodules import data_of
from vcm_lightning.errors import VcmError
from vcm_lightning.models.batch import Request


class Universal(Callback):
    """Gives each batch one quality, and each tested quality BatchNorm statistics of its own.

    BatchNorm then removes what sets a quality apart, in training and afterwards, and the weights
    are free to serve them all. The statistics are measured after the fit's last step. They go
    into its checkpoint, and take no time to use.

    Args:
        batches: How many training batches each quality's statistics are a mean of.
    """

    def __init__(self, batches: int = 12) -> None:
        if batches < 1:
            raise VcmError(f"batches: {batches} is not 1 or more")
        self.batches = batches
        self.statistics: dict[int | str, dict[str, Tensor]] = {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        data_of(trainer).one_quality_a_batch = True
        if stage == "fit" and trainer.max_epochs == trainer.max_steps == -1:
            raise VcmError("max_epochs: Universal needs to know when the fit ends")

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.statistics = {}  # Those of a fit that is now extended fit its old weights.
        if trainer.global_step >= trainer.estimated_stepping_batches:
            self._measure(trainer, pl_module)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint.setdefault("vcm", {})["statistics"] = self.statistics

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self.statistics = checkpoint["vcm"].get("statistics", {})

    @torch.no_grad()
    def _measure(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Every rank sees the same images. The network's own statistics stay as they were."""
        model, data = task_of(pl_module).model, data_of(trainer)
        norms = {
            name: layer
            for name, layer in model.network.named_modules()
            if isinstance(layer, BatchNorm) and layer.training and layer.track_running_stats
        }
        before = {name: (n.momentum, deepcopy(n.state_dict())) for name, n in norms.items()}
        dataset, random = data.dataset(model.spec), np.random.default_rng(0)
        size = max(2, data.batch_size // trainer.world_size)
        images = np.resize(random.permutation(data.catalogue.splits["train"]), (self.batches, size))
        seeds = random.integers(2**62, size=images.shape)
        model.eval()
        for point in data.tested if norms else ():
            for count, row in enumerate(np.dstack([images, seeds]).tolist(), 1):
                for layer in norms.values():
                    layer.train().momentum = 1 / count
                batch = dataset.load([Request(image, (point,), seed) for image, seed in row])
                with trainer.precision_plugin.forward_context():
                    model(batch.images[0].to(pl_module.device))
            self.statistics[point.quality if data.qualities else point.id] = {
                f"{name}.{kind}": getattr(layer, kind).to("cpu", copy=True)
                for name, layer in norms.items()
                for kind in ("running_mean", "running_var")
            }
        for name, layer in norms.items():
            layer.momentum = before[name][0]
            layer.load_state_dict(before[name][1])
        model.train()
