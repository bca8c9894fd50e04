"""How a callback adds to the loss."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch.nn.functional as F
from lightning import Callback
from torch import Tensor

from vcm_lightning.errors import VcmError
from vcm_lightning.models.base import Model
from vcm_lightning.models.batch import Batch


class LossTerm(Callback, ABC):
    """A callback whose `term`, times `alpha`, is added to the loss of every training step."""

    name: ClassVar[str]

    def __init__(self, alpha: float) -> None:
        if not alpha >= 0:
            raise VcmError(f"alpha: {alpha} is not zero or more")
        self.alpha = alpha

    @abstractmethod
    def term(self, model: Model, batch: Batch, logits: Tensor) -> Tensor:
        """A scalar, given the `logits` that `model` gave for `batch.images[0]`."""


def kl_divergence(reference: Tensor, logits: Tensor) -> Tensor:
    """KL(reference ‖ logits) over the classes on axis 1, as a mean over images and pixels."""
    pointwise = F.kl_div(
        logits.float().log_softmax(1),
        reference.float().log_softmax(1),
        reduction="none",
        log_target=True,
    )
    return pointwise.sum(1).mean()
