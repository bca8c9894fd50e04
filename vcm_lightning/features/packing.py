"""Where each channel of each feature map lies in one frame."""

from collections.abc import Iterator, Sequence
from math import isqrt

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int, int]
"""The channels, height and width of a map."""


def grid_columns(channels: int) -> int:
    """The columns of the most square grid. It has spare cells only if it would be a strip."""
    side = isqrt(channels)
    rows = next(rows for rows in range(side, 0, -1) if channels % rows == 0)
    return channels // rows if channels // rows <= 2 * rows else isqrt(channels - 1) + 1


class Packing:
    """The widest grid sets the frame's width. Each map fills rows of it, below the map before.

    Attributes:
        shape: The frame's height and width.
    """

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self._shapes = shapes
        self._width = max(grid_columns(channels) * width for channels, _, width in shapes)
        self.shape = sum(self._band(shape)[1] for shape in shapes), self._width

    def pack(self, maps: Sequence[NDArray]) -> NDArray:
        # The mean leaves the faintest edges around the spare cells.
        frame = np.full(self.shape, maps[-1].mean(), maps[-1].dtype)
        for index, channels, tiles in self._rows(frame):
            tiles[:] = maps[index][channels]
        return frame

    def unpack(self, frame: NDArray) -> list[NDArray]:
        maps = [np.empty(shape, frame.dtype) for shape in self._shapes]
        for index, channels, tiles in self._rows(frame):
            maps[index][channels] = tiles
        return maps

    def _band(self, shape: Shape) -> tuple[int, int]:
        """A map's channels in each row, and the height of all its rows."""
        channels, height, width = shape
        columns = self._width // width
        return columns, -(-channels // columns) * height

    def _rows(self, frame: NDArray) -> Iterator[tuple[int, slice, NDArray]]:
        """For each row of tiles: its map, its channels, and a view of them in the frame."""
        top = 0
        for index, shape in enumerate(self._shapes):
            channels, height, width = shape
            columns, _ = self._band(shape)
            for first in range(0, channels, columns):
                count = min(columns, channels - first)
                row = frame[top : top + height, : count * width].reshape(height, count, width)
                yield index, slice(first, first + count), row.swapaxes(0, 1)
                top += height
