"""Trains a codec together with the network that receives its images."""

from typing import Any, Literal

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from vcm_lightning.callbacks.run import task_of
from vcm_lightning.codecs import Learned
from vcm_lightning.codecs.learned.transforms import WIDTHS, Transforms
from vcm_lightning.codecs.learned.weights import Facts, codec_file
from vcm_lightning.datamodules import data_of
from vcm_lightning.errors import VcmError
from vcm_lightning.models.learned import TrainedSender, check_learnable, coded_sizes, operations

MOST_SHARE = 0.15
"""Of the network's multiply-adds, for the sender."""


class LearnCodec(Callback):
    """Sends each training image through a codec that learns too, and keeps that in checkpoints.

    If the starting weights hold a codec of the same size, it goes on from that one.

    Args:
        budget: The mean bytes an image to aim for.
        learning_rate: The codec's own. It follows the task's schedule.
    """

    def __init__(self, budget: int, learning_rate: float = 1e-3) -> None:
        self.budget, self.learning_rate = Learned().check_quality(budget), learning_rate

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        task, data = task_of(pl_module), data_of(trainer)
        if stage != "fit":
            return
        if not isinstance(data.codec, Learned) or data.trained[0].codec:
            raise VcmError("data: LearnCodec needs the codec learned, and the quality pristine")
        task.build(catalogue := data.catalogue, stage)
        check_learnable(spec := task.model.spec)
        sizes = coded_sizes(spec, catalogue, catalogue.splits["train"])
        planes: Literal[1, 3] = 1 if 1 in (catalogue.rule.planes, spec.planes) else 3
        typical = sizes[len(sizes) // 2]
        most = MOST_SHARE * operations(task.model, typical)
        fitting = (w for w in WIDTHS if Transforms(planes, w).sender_operations(typical) <= most)
        self.facts = Facts(planes, next(fitting, WIDTHS[-1]), self.budget, spec.input_size)
        pixels = float(np.mean(np.prod(sizes, axis=1)))
        task.sender = self.sender = TrainedSender(self.facts, pixels, self.learning_rate)
        autoencoder, earlier = self.sender.autoencoder, task.options.learned_codec
        if earlier and (weights := data.codec.weights).transforms == autoencoder.transforms:
            autoencoder.go_on_from(weights.parameters, self.budget / weights.facts.budget)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = data_of(trainer)
        data.tested = ()  # The pictures are to show this budget, whatever was named.
        data.use_learned(Learned.from_file(self._file(), "the learned codec"))

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        content = torch.frombuffer(bytearray(self._file()), dtype=torch.uint8)
        checkpoint.setdefault("vcm", {})["learned_codec"] = content

    def _file(self) -> bytes:
        return codec_file(self.facts, self.sender.autoencoder.deployed())
