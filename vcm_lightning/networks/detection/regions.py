"""Where a detector looks: anchors on the pyramid's levels, and features pooled from boxes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import roi_align
from torchvision.ops.poolers import LevelMapper

STRIDES = 4, 8, 16, 32
"""Of P2 to P5."""
POOLED_SIDE = 7


class ExactAnchors(AnchorGenerator):
    """One size on each of P2 to P6, at the true strides. torchvision rounds both."""

    def __init__(self, sizes: Sequence[int], ratios: tuple[float, ...]) -> None:
        super().__init__(tuple((size,) for size in sizes), (ratios,) * len(sizes))
        heights = torch.tensor(ratios).sqrt()
        corners = torch.stack([-1 / heights, -heights, 1 / heights, heights], dim=1) / 2
        self.cell_anchors = [size * corners for size in sizes]

    def forward(self, images: ImageList, pyramid: list[Tensor]) -> list[Tensor]:
        self.cell_anchors = [cell.to(pyramid[0].device) for cell in self.cell_anchors]
        strides = [(STRIDES[0] << level,) * 2 for level in range(len(pyramid))]
        anchors = self.grid_anchors([level.shape[-2:] for level in pyramid], strides)
        return [torch.cat(anchors)] * len(images.image_sizes)


class ProposalHead(RPNHead):
    """Gives float32 under autocast too: in bfloat16, corners would move by several pixels."""

    def forward(self, pyramid: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        logits, offsets = super().forward(pyramid)
        return [level.float() for level in logits], [level.float() for level in offsets]


class Pooler(nn.Module):
    """RoIAlign, from the level that suits each box.

    Args:
        p4_side: The smallest square that is pooled from P4.
        samples: Along each side of a bin; 0 takes one for each cell that the bin covers.
        aligned: Whether a cell's centre lies half a stride from its corner.
    """

    def __init__(self, p4_side: int = 224, samples: int = 2, aligned: bool = False) -> None:
        super().__init__()
        self.levels = LevelMapper(2, 5, p4_side)
        self.samples, self.aligned = samples, aligned

    def forward(self, pyramid: list[Tensor], boxes: list[Tensor]) -> Tensor:
        placed = torch.cat([nn.functional.pad(b, (1, 0), value=n) for n, b in enumerate(boxes)])
        levels = self.levels(boxes)
        pooled = placed.new_empty(len(placed), pyramid[0].shape[1], POOLED_SIDE, POOLED_SIDE)
        for level, (features, stride) in enumerate(zip(pyramid, STRIDES, strict=True)):
            ours = levels == level
            pooled[ours] = roi_align(
                features.float(), placed[ours], POOLED_SIDE, 1 / stride, self.samples, self.aligned
            )
        return pooled
