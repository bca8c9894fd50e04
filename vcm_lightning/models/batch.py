"""What travels from the sampler to a worker, and from the worker to a task."""

import os
from typing import NamedTuple

import torch
from torch import Tensor

from vcm_lightning.pipelines import OperatingPoint

FRESH_VIEW = -1
"""The view of an image that augmentation will never produce again."""


def run_seed() -> int:
    """What `seed_everything` was given."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


class Request(NamedTuple):
    """One image, wanted at some operating points.

    Attributes:
        image: Its index in the catalogue.
        seed: Decides its augmentation. None asks for the image as it is tested.
        counted: False for a repeat that only evens out the ranks.
    """

    image: int
    points: tuple[OperatingPoint, ...]
    seed: int | None = None
    counted: bool = True


class Batch(NamedTuple):
    """N images in V versions each.

    In training, version 0 is the one to learn from and the last is pristine if a callback asked
    for that. In evaluation there is one version for each operating point.

    Attributes:
        images: uint8, V × N × height × width × planes, as the network is to see them.
        bits: V × N; the size of each stream, and 0 for a pristine image.
        header_bits: V × N; the part of that which is parameter sets, or -1.
        targets: N class indices, N masks of them, or N × boxes × 6 as a `Detector` gives them.
        sizes: N × (width, height), before the images were padded to the largest.
        indices: N positions in the catalogue.
        views: N numbers that tell an image's augmentations apart, or `FRESH_VIEW`.
        pixels: N counts of the pixels that entered the codec.
        counted: N flags, false for repeats that must stay out of totals.
        points: V × N.
        regions: For loss terms in detection: the proposals that the student was trained on.
    """

    images: Tensor
    bits: Tensor
    header_bits: Tensor
    targets: Tensor
    sizes: Tensor
    indices: Tensor
    views: Tensor
    pixels: Tensor
    counted: Tensor
    points: tuple[tuple[OperatingPoint, ...], ...]
    regions: list[Tensor] | None = None

    @property
    def qualities(self) -> Tensor:
        """V × N, with -1 for pristine."""
        values = [[point.quality for point in row] for row in self.points]
        return torch.tensor(values, device=self.bits.device)

    @property
    def tested(self) -> list[OperatingPoint]:
        """In evaluation: the point of each version."""
        return [row[0] for row in self.points]
