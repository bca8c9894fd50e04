"""What the adapters share."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vcm_lightning.datasets.listing import IGNORE
from vcm_lightning.errors import VcmError
from vcm_lightning.models.base import BoxModel
from vcm_lightning.models.batch import Batch

Fields = dict[str, Any]
"""Some of a `ModelSpec`'s."""

OWN_PREPROCESSING: Fields = {"input_size": None, "mean": (0, 0, 0), "std": (1, 1, 1)}
"""For a model that takes whole images, and prepares them itself."""
_SURE = 20.0  # The logit of an answer that comes without a score.


class OutsideDetector(BoxModel):
    """Its adapter works on single images, 3 × height × width from 0 to 255, and in their pixels."""

    @abstractmethod
    def detect(self, images: list[Tensor]) -> list[Tensor]:
        """Each image's rows."""

    def losses(self, images: list[Tensor], truths: list[Tensor]) -> dict[str, Tensor]:
        """The detector's own. The corners of `truths` are fractions of the sides."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        scale = torch.tensor([images.shape[2], images.shape[1]] * 2 + [1, 1], device=images.device)
        found = [rows.float().to(images.device) / scale for rows in self.detect(as_rgb(images))]
        found = [rows[rows[:, 4].argsort(descending=True, stable=True)] for rows in found]
        return pad_sequence(found, batch_first=True, padding_value=IGNORE)

    def losses_on(self, batch: Batch) -> dict[str, Tensor]:
        padded = zip(as_rgb(batch.images[0]), batch.sizes.tolist(), strict=True)
        solid = (batch.targets[..., 2:4] > batch.targets[..., :2]).all(2)
        return self.losses(
            [image[:, :height, :width] for image, (width, height) in padded],
            [rows[kept] for rows, kept in zip(batch.targets, solid, strict=True)],
        )

    def logits(self, images: Tensor, batch: Batch) -> Tensor:
        raise VcmError(f"callbacks: {self.spec.network} has no logits for a KL term to compare")


def as_rgb(images: Tensor) -> list[Tensor]:
    return list(images.permute(0, 3, 1, 2).expand(-1, 3, -1, -1))


def as_logits(scores: Tensor) -> Tensor:
    """Scores along axis 1, which may be probabilities."""
    scores = scores.float()
    are_shares = (scores >= 0).all() and ((scores.sum(1) - 1).abs() < 0.01).all()
    return scores.clamp(min=1e-12).log() if are_shares else scores


def mask_logits(masks: Tensor, classes: int) -> Tensor:
    return _SURE * F.one_hot(masks.long(), classes).movedim(3, 1)


def distinct(names: Iterable[str]) -> tuple[str, ...]:
    """Published lists have gaps named N/A, and ImageNet has two cranes."""
    names = [f"unused {place}" if name == "N/A" else str(name) for place, name in enumerate(names)]
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name} {n}" for n, name in enumerate(names))
