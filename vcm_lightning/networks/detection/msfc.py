"""MSFC and E-MSFC: from a feature pyramid to the maps that are sent, and back."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import SqueezeExcitation

from vcm_lightning.networks.detection.faster_rcnn import Pyramid

LevelSizes = list[tuple[int, int]]
"""The (height, width) of P2 to P5. Each is half of the one before, rounded up."""

_FACTORS = 8, 4, 2
"""How much finer P2, P3 and P4 are than P5."""
_SQUEEZE = 16
_FIRST_LOUDNESS = 0.3


class Bridge(nn.Module):
    """This one sends the pyramid as it is: the feature anchor.

    Attributes:
        limits: The range of the values that are sent, if it is the same for every image.
    """

    limits: tuple[float, float] | None = None

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.width = width

    def reduce(self, pyramid: Pyramid) -> list[Tensor]:
        return pyramid

    def restore(self, maps: list[Tensor], sizes: LevelSizes) -> Pyramid:
        return maps

    def shapes(self, sizes: LevelSizes) -> list[tuple[int, int, int]]:
        """The (channels, height, width) of each map that `reduce` gives."""
        return [(self.width, *size) for size in sizes]


class Fusion(nn.Module):
    """MSFF: brings each level to P5's size, weighs the channels, and reduces their number."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__()
        self.align = nn.ModuleList(nn.Conv2d(width, width, f, stride=f) for f in _FACTORS)
        self.weigh = SqueezeExcitation(4 * width, 4 * width // _SQUEEZE)
        self.reduce = nn.Conv2d(4 * width, channels, 3, padding=1)

    def forward(self, pyramid: Pyramid) -> Tensor:
        aligned = [
            align(F.pad(level, (0, -level.shape[3] % factor, 0, -level.shape[2] % factor)))
            for align, level, factor in zip(self.align, pyramid, _FACTORS, strict=False)
        ]
        return self.reduce(self.weigh(torch.cat([*aligned, pyramid[-1]], dim=1)))


class BottomUp(nn.Module):
    """Equations 6 and 7: P3 and P4 take in the level below. P5 is left alone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(nn.Conv2d(width, width, 3, 2, padding=1) for _ in range(2))
        self.refine = nn.ModuleList(_refiner(width) for _ in range(2))

    def forward(self, pyramid: Pyramid) -> Pyramid:
        levels = [pyramid[0]]
        for down, refine, level in zip(self.down, self.refine, pyramid[1:], strict=False):
            levels.append(refine(down(levels[-1]) + level))
        return [*levels, pyramid[-1]]


class Reconstruction(nn.Module):
    """MSFR, equations 1 to 4: each level from the one above and from the decoded map.

    Args:
        widen: Makes the layers that bring the map to the pyramid's width.
        enlarge: Makes the layers that double a level's size.
    """

    def __init__(
        self, width: int, widen: Callable[[], nn.Module], enlarge: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self.top = widen()
        self.widen = nn.ModuleList(widen() for _ in _FACTORS)
        self.enlarge = nn.ModuleList(enlarge() for _ in _FACTORS)
        self.refine = nn.ModuleList(_refiner(width) for _ in _FACTORS)

    def forward(self, fused: Tensor, sizes: LevelSizes) -> Pyramid:
        levels = [self.top(fused)]
        for level in (2, 1, 0):
            # Widening works cell by cell, so it may come before the enlargement, and cost less.
            direct = F.interpolate(self.widen[level](fused), scale_factor=_FACTORS[level])
            height, width = sizes[level]
            above = self.enlarge[level](levels[0])[..., :height, :width]
            levels.insert(0, self.refine[level](above + direct[..., :height, :width]))
        return levels


class _SingleMap(Bridge):
    """Sends one map of P5's size."""

    sender: nn.Module
    decoder: nn.Module
    reconstruction: Reconstruction

    def __init__(self, width: int, channels: int) -> None:
        super().__init__(width, channels)
        self.channels = channels

    def reduce(self, pyramid: Pyramid) -> list[Tensor]:
        return [self.sender(pyramid)]

    def restore(self, maps: list[Tensor], sizes: LevelSizes) -> Pyramid:
        return self.reconstruction(self.decoder(maps[0]), sizes)

    def shapes(self, sizes: LevelSizes) -> list[tuple[int, int, int]]:
        return [(self.channels, *sizes[-1])]


class Msfc(_SingleMap):
    """The original: SSFC narrows the fused map, and bounds it for a uniform quantiser."""

    limits = (-1.0, 1.0)

    def __init__(self, width: int, channels: int) -> None:
        super().__init__(width, channels)
        self.sender = nn.Sequential(
            Fusion(width, width), nn.Conv2d(width, channels, 1), nn.BatchNorm2d(channels), nn.Tanh()
        )
        self.decoder = nn.Sequential(
            nn.Conv2d(channels, width, 1), nn.BatchNorm2d(width), nn.PReLU()
        )
        self.reconstruction = Reconstruction(
            width,
            nn.Identity,
            lambda: nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, 1, 1)),
        )


class Emsfc(_SingleMap):
    """The fusion itself narrows the map, and a video codec takes SSFC's place."""

    def __init__(self, width: int, channels: int, bottom_up: bool = False) -> None:
        super().__init__(width, channels)
        self.sender = nn.Sequential(
            BottomUp(width) if bottom_up else nn.Identity(), Fusion(width, channels)
        )
        self.decoder = nn.Identity()
        self.reconstruction = Reconstruction(
            width,
            partial(nn.Conv2d, channels, width, 1),
            partial(nn.ConvTranspose2d, width, width, 4, stride=2, padding=1),
        )


class RateAware(Emsfc):
    """Its range is fixed, so that it can save a channel's bits by keeping the channel faint."""

    limits = (-1.0, 1.0)

    def __init__(self, width: int, channels: int) -> None:
        super().__init__(width, channels, bottom_up=True)
        # Without the normalisation, the first steps drive every value into tanh's flat ends.
        loudness = nn.BatchNorm2d(channels)
        nn.init.constant_(loudness.weight, _FIRST_LOUDNESS)
        self.sender = nn.Sequential(self.sender, loudness, nn.Tanh())


def _refiner(width: int) -> nn.Conv2d:
    """Starts as the identity, so that a chain of them passes its input on."""
    layer = nn.Conv2d(width, width, 3, padding=1)
    nn.init.dirac_(layer.weight)
    return layer


BRIDGES: dict[str, Callable[[int, int], Bridge]] = {
    "feature_anchor": Bridge,
    "msfc": Msfc,
    "emsfc": Emsfc,
    "emsfc_bottom_up": partial(Emsfc, bottom_up=True),
    "emsfc_rate_aware": RateAware,
}
