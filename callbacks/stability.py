"""Stability training (Zheng et al.), as equations 5–7 of the fine-tuning paper give it."""

import torch
from torch import Tensor

from vcm_lightning.compat.torch import BatchNorm
from vcm_lightning.models.base import Model
from vcm_lightning.models.batch import Batch
from vcm_lightning.tasks.terms import LossTerm, kl_divergence


class Stability(LossTerm):
    """Adds α · KL(f(I) ‖ f(I + noise)), with gradients through both sides.

    I is the image that the fit trains on, which the procedure's config keeps pristine.

    Args:
        alpha: The term's weight.
        sigma: The standard deviation of the Gaussian noise, on a scale of 0 to 1.
    """

    name = "stability"

    def __init__(self, alpha: float = 1.0, sigma: float = 0.04) -> None:
        super().__init__(alpha)
        self.sigma = sigma

    def term(self, model: Model, batch: Batch, logits: Tensor) -> Tensor:
        images = batch.images[0].float()
        # BatchNorm would fit itself to the noisy batch, and spoil its statistics for clean ones.
        norms = [m for m in model.modules() if isinstance(m, BatchNorm) and m.training]
        for norm in norms:
            norm.eval()
        noisy = model.logits(images + 255 * self.sigma * torch.randn_like(images), batch)
        for norm in norms:
            norm.train()
        return kl_divergence(logits, noisy)
