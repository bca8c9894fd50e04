"""Image classification."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcm_lightning.tasks.labelling import Labelling


class Classification(Labelling):
    """Trains and tests ResNet50, any other timm classifier, CNN3 or a module of your own."""

    task = "classification"

    def losses(self, outputs: tuple[Tensor, ...], targets: Tensor) -> dict[str, Tensor]:
        loss = F.cross_entropy(outputs[0].float(), targets, label_smoothing=self.label_smoothing)
        return {"cross_entropy": loss}

    def training_scores(self, logits: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"top1": (logits.argmax(1) == targets).float().mean()}

    def confusions(self, predicted: Tensor, targets: Tensor) -> Tensor:
        places = torch.arange(len(targets), device=targets.device)
        return torch.stack([places, targets, predicted, torch.ones_like(targets)], dim=1)
