"""Semantic segmentation."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vcm_lightning.datasets.listing import IGNORE
from vcm_lightning.tasks.labelling import Labelling

AUXILIARY_WEIGHT = 0.4


class Segmentation(Labelling):
    """Trains and tests DeepLabV3+, or a module of your own, against masks at their full size."""

    task = "segmentation"

    def losses(self, outputs: tuple[Tensor, ...], targets: Tensor) -> dict[str, Tensor]:
        labelled = (targets != IGNORE).sum().clamp(min=1)  # A crop can miss every label.
        main, *auxiliary = (
            F.cross_entropy(
                self.model.aligned(logits, targets.shape[1:]),
                targets,
                ignore_index=IGNORE,
                reduction="sum",
                label_smoothing=self.label_smoothing,
            )
            / labelled
            for logits in outputs
        )
        if not auxiliary:
            return {"cross_entropy": main}
        return {"cross_entropy": main, "auxiliary": AUXILIARY_WEIGHT * torch.stack(auxiliary).sum()}

    def confusions(self, predicted: Tensor, targets: Tensor) -> Tensor:
        count, classes = len(targets), len(self.model.spec.classes)
        places = torch.arange(count, device=targets.device).view(-1, 1, 1)
        # Ignored pixels, at -1, fall into an extra first row of each matrix.
        cells = (places * (classes + 1) + targets + 1) * classes + predicted
        matrices = cells.flatten().bincount(minlength=count * (classes + 1) * classes)
        matrices = matrices.view(count, classes + 1, classes)[:, 1:]
        return torch.cat([matrices.nonzero(), matrices[matrices > 0].unsqueeze(1)], dim=1)
