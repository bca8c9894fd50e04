"""The optimiser and its learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from lightning import Trainer
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import nn

from vcm_lightning.errors import VcmError
from vcm_lightning.models.learned import TrainedSender

_DECAYS: dict[str, Callable[[float], float]] = {
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "poly": lambda progress: (1 - progress) ** 0.9,
}


@dataclass(frozen=True)
class Optimisation:
    optimizer: Literal["adam", "sgd"]
    learning_rate: float
    betas: tuple[float, float]
    weight_decay: float
    lr_schedule: Literal["constant", "cosine", "poly"]
    head_factor: float

    def __post_init__(self) -> None:
        if not 0 < self.learning_rate < math.inf:
            raise VcmError(f"learning_rate: {self.learning_rate} is not a positive number")

    def configure(
        self, model: nn.Module, trainer: Trainer, sender: TrainedSender | None = None
    ) -> OptimizerLRScheduler:
        by_factor = defaultdict(list)
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                by_factor[1.0 if ".backbone." in name else self.head_factor].append(parameter)
        parameters = [{"params": v, "lr": k * self.learning_rate} for k, v in by_factor.items()]
        if not parameters:
            raise VcmError("weights: an ONNX file or a predictor can be tested, but not trained")
        if sender:
            parameters.append({"params": [*sender.parameters()], "lr": sender.learning_rate})
        rate, decay = self.learning_rate, self.weight_decay
        # Lightning cannot clip the gradients of a fused optimiser under mixed precision.
        fused = not trainer.gradient_clip_val
        optimizer: torch.optim.Optimizer
        if self.optimizer == "adam":
            optimizer = torch.optim.Adam(
                parameters, rate, self.betas, weight_decay=decay, fused=fused
            )
        else:
            optimizer = torch.optim.SGD(parameters, rate, self.betas[0], weight_decay=decay)
        if self.lr_schedule == "constant":
            return optimizer
        if trainer.max_epochs == trainer.max_steps == -1:
            raise VcmError(f"lr_schedule: {self.lr_schedule} needs to know when the fit ends")
        shape = _DECAYS[self.lr_schedule]

        def factor(step: int) -> float:
            # Asking at step 0 would start the workers before a resumed fit knows its epoch.
            return shape(min(1, step / trainer.estimated_stepping_batches)) if step else 1

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }
