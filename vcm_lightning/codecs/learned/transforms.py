"""The learned codec's three networks, written once for torch's tensors and NumPy's arrays.

Arrays are … × height × width × channels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BLOCK = 16
"""The side of the pixels that one cell of the latent stands for."""
PASSES, MOST_SYMBOL = 6, 127
WIDTHS = 48, 32, 24, 16, 8, 4, 2

Array = Any
Convolve = Callable[[str, Array], Array]
"""Applies the layer of this name, with zeros as padding."""


class Layer(NamedTuple):
    """`cell` is the side of the pixels that one of its outputs stands for."""

    inputs: int
    outputs: int
    kernel: int
    cell: int
    stride: int = 1


@dataclass(frozen=True)
class Transforms:
    """Both transforms are a linear one on blocks, as in JPEG, plus a convolutional network.

    Attributes:
        width: Sets the size of all three networks.
    """

    planes: int
    width: int

    @property
    def channels(self) -> int:
        return max(8, self.width)

    @cached_property
    def layers(self) -> dict[str, Layer]:
        planes, width, channels = self.planes, self.width, self.channels
        hidden = 16 * -(-width // 6)
        layers = {
            "analysis_block": Layer(planes * BLOCK**2, channels, 1, BLOCK),
            "analysis_0": Layer(planes * 4**2, width, 1, 4),
            "analysis_1": Layer(width, 2 * width, 3, 8, stride=2),
            "analysis_2": Layer(2 * width, 2 * width, 3, 8),
            "analysis_3": Layer(2 * width, 2 * width, 3, BLOCK, stride=2),
            "analysis_4": Layer(2 * width, channels, 3, BLOCK),
            "synthesis_block": Layer(channels, planes * BLOCK**2, 1, BLOCK),
            "synthesis_0": Layer(channels, hidden, 3, BLOCK),
            "synthesis_1": Layer(hidden, 2 * hidden, 3, BLOCK),
            "synthesis_2": Layer(hidden // 2, hidden, 3, 8),
            "synthesis_3": Layer(hidden // 4, planes * 4**2, 3, 4),
        }
        for step in range(PASSES):
            layers[f"context_{step}_0"] = Layer(channels, channels, 3, BLOCK)
            layers[f"context_{step}_1"] = Layer(channels, 2 * channels, 1, BLOCK)
        return layers

    def sender_operations(self, size: tuple[int, int]) -> int:
        """The multiply-adds for an image of this (width, height)."""
        width, height = (BLOCK * cells for cells in latent_size(size))
        return sum(
            layer.inputs * layer.outputs * layer.kernel**2 * width * height // layer.cell**2
            for name, layer in self.layers.items()
            if not name.startswith("synthesis")
        )

    def analyse(self, convolve: Convolve, pixels: Array) -> Array:
        """The latent of whole blocks of pixels from 0 to 255, before rounding."""
        values = (pixels - 128) / 64
        deep = _blocks_to_channels(values, 4)
        for number in range(4):
            deep = convolve(f"analysis_{number}", deep).clip(0)
        linear = convolve("analysis_block", _blocks_to_channels(values, BLOCK))
        return (linear + convolve("analysis_4", deep)).clip(-MOST_SYMBOL, MOST_SYMBOL)

    def synthesise(self, convolve: Convolve, symbols: Array) -> Array:
        """Whole blocks of pixels, which may lie outside 0 to 255."""
        deep = convolve("synthesis_0", symbols / 4).clip(0)
        for name in ("synthesis_1", "synthesis_2"):
            deep = _channels_to_blocks(convolve(name, deep).clip(0), 2)
        linear = _channels_to_blocks(convolve("synthesis_block", symbols), BLOCK)
        return 64 * (linear + _channels_to_blocks(convolve("synthesis_3", deep), 4)) + 128

    def predict(self, convolve: Convolve, known: Array, step: int) -> tuple[Array, Array]:
        """Each symbol's mean and the log of its scale. `known` is zero but for earlier passes."""
        both = convolve(f"context_{step}_1", convolve(f"context_{step}_0", known).clip(0))
        return both[..., : self.channels], both[..., self.channels :]

    def passes(self, height: int, width: int) -> NDArray[np.integer]:
        """The pass in which each symbol of a latent is coded.

        The first channels hold the coarse picture. They take four passes, so that most are
        predicted from their neighbours, and then tell where the others are busy.
        """
        rows, columns, channels = np.ogrid[:height, :width, : self.channels]
        odd = (rows + columns) % 2
        return np.where(channels < self.channels // 4, 2 * odd + rows % 2, 4 + odd)


def latent_size(size: tuple[int, int]) -> tuple[int, int]:
    return -(-size[0] // BLOCK), -(-size[1] // BLOCK)


def _blocks_to_channels(values: Array, side: int) -> Array:
    *batch, height, width, channels = values.shape
    blocks = values.reshape(*batch, height // side, side, width // side, side * channels)
    return blocks.swapaxes(-3, -2).reshape(*batch, height // side, width // side, -1)


def _channels_to_blocks(values: Array, side: int) -> Array:
    *batch, height, width, _ = values.shape
    blocks = values.reshape(*batch, height, width, side, -1)
    return blocks.swapaxes(-3, -2).reshape(*batch, height * side, width * side, -1)
