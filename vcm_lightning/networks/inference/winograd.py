"""Winograd's F(4×4, 3×3) (Lavin and Gray, 2016): 36 products for each tile instead of 144."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vcm_lightning.compat.torch import PackedConv

_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_KERNEL = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_OUTPUT = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
_TILE, _WINDOW, _POINTS = 4, 6, 36
_LEAST_CHANNELS = 128  # With fewer, the transforms cost more than the products save.
_LEAST_FILL = 0.7  # The share of the tiles' area that is not padding.
_MOST_VALUES = 2**21  # In one image's map. The transformed copies take five times as much.


def pays(conv: nn.Conv2d, height: int, width: int) -> bool:
    """Not a matter of the batch's size, so an image takes the same path in any batch."""
    form = conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups
    return (
        form == ((3, 3), (1, 1), (1, 1), (1, 1), 1)
        and min(conv.in_channels, conv.out_channels) >= _LEAST_CHANNELS
        and height * width >= _LEAST_FILL * _tiles(height) * _tiles(width) * _TILE**2
        and height * width * conv.in_channels <= _MOST_VALUES
    )


class WinogradConv:
    """Called as a `PackedConv` is, for a convolution that `pays`."""

    def __init__(self, conv: nn.Conv2d) -> None:
        self.into, self.out_of = _on_both_axes(_INPUT), _on_both_axes(_OUTPUT)
        weight = _on_both_axes(_KERNEL) @ conv.weight.reshape(-1, 9).T
        bias = torch.zeros(_WINDOW, _WINDOW, conv.out_channels)
        if conv.bias is not None:
            bias[1, 1] = conv.bias  # This point reaches each output of a tile with a factor of 1.
        # As a grouped 1×1 convolution, the 36 matrix products are a third faster than with `bmm`.
        weight = weight.view(-1, conv.in_channels, 1, 1)
        self.products = PackedConv(weight, bias.flatten(), groups=_POINTS)

    def __call__(self, features: Tensor) -> Tensor:
        count, channels, height, width = features.shape
        rows, columns = _tiles(height), _tiles(width)
        margins = 0, 0, 1, _TILE * columns + 1 - width, 1, _TILE * rows + 1 - height
        tiles = F.pad(features.permute(0, 2, 3, 1), margins)
        tiles = tiles.unfold(1, _WINDOW, _TILE).unfold(2, _WINDOW, _TILE)
        tiles = _each(self.into, tiles.movedim(3, 5).reshape(-1, _POINTS, channels))
        tiles = self.products(tiles.view(1, 1, len(tiles), -1).permute(0, 3, 1, 2))
        tiles = tiles.permute(0, 2, 3, 1).reshape(count * rows * columns, _POINTS, -1)
        tiles = _each(self.out_of, tiles).view(count, rows, columns, _TILE, _TILE, -1)
        whole = tiles.transpose(2, 3).reshape(count, _TILE * rows, _TILE * columns, -1)
        output = whole[:, :height, :width].permute(0, 3, 1, 2)
        return output.contiguous(memory_format=torch.channels_last)


def _tiles(side: int) -> int:
    return -(-side // _TILE)


def _on_both_axes(rows: tuple[tuple[float, ...], ...]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64)
    return torch.kron(matrix, matrix).float()


def _each(transform: Tensor, tiles: Tensor) -> Tensor:
    return torch.bmm(transform.expand(len(tiles), -1, -1), tiles)  # `@` would copy the tiles.
