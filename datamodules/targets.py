"""How each kind of target follows its image through a change of geometry."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vcm_lightning.datasets.frames import LazyArray
from vcm_lightning.datasets.listing import IGNORE, Boxes
from vcm_lightning.imaging.images import resize_labels

Affine = tuple[float, float, float, float, float, float]
"""From a point of the new image to the point of the old one that it shows, as Pillow takes it."""

LEAST_VISIBLE = 0.2
"""A box that keeps less of its area inside the image is dropped."""


class ClassTarget:
    """A class index, which no geometry changes. Sizes are (width, height)."""

    def __init__(self, values: NDArray) -> None:
        self.values = values

    def relabel(self, order: NDArray) -> None:
        self.values = np.asarray(order[self.values])

    def resize(self, size: tuple[int, int]) -> None:
        pass

    def cut(self, window: tuple[slice, slice], size: tuple[int, int]) -> None:
        pass

    def turn(self, matrix: Affine, size: tuple[int, int]) -> None:
        pass

    def mirror(self, axis: Literal[0, 1]) -> None:
        pass


class MaskTarget(ClassTarget):
    """A class index for each pixel. Only the part that is used is read."""

    def __init__(self, values: NDArray | LazyArray) -> None:
        self._values = values

    @property
    def values(self) -> NDArray:
        self._values = np.asarray(self._values)
        return self._values

    @values.setter
    def values(self, values: NDArray) -> None:
        self._values = values

    def relabel(self, order: NDArray) -> None:
        # Looking up every pixel would take longer than reading the image.
        if np.array_equal(order[:-1], np.arange(len(order) - 1)):
            self.values = self.values.astype(order.dtype)
        else:
            super().relabel(order)

    def resize(self, size: tuple[int, int]) -> None:
        if self._values.shape[::-1] != size:
            self.values = resize_labels(self.values, size)

    def cut(self, window: tuple[slice, slice], size: tuple[int, int]) -> None:
        self.values = self._values[window]

    def turn(self, matrix: Affine, size: tuple[int, int]) -> None:
        mask = Image.fromarray(self.values.astype(np.int32))
        self.values = np.asarray(
            mask.transform(size, Image.Transform.AFFINE, matrix, fillcolor=IGNORE)
        )

    def mirror(self, axis: Literal[0, 1]) -> None:
        self.values = np.flip(self.values, axis)


class BoxTarget(ClassTarget):
    """Rows of (left, top, right, bottom, 1, class), in fractions of the sides. No crowds."""

    def __init__(self, boxes: Boxes) -> None:
        rows = np.column_stack([boxes.corners / (boxes.size * 2), ~boxes.crowd, boxes.classes])
        super().__init__(rows[~boxes.crowd].astype(np.float32))

    def relabel(self, order: NDArray) -> None:
        self.values[:, 5] = order[self.values[:, 5].astype(int)]

    def cut(self, window: tuple[slice, slice], size: tuple[int, int]) -> None:
        rows, columns = window
        start, stop = (columns.start, rows.start), (columns.stop, rows.stop)
        self._move((self.values[:, :4] * (size * 2) - start * 2) / np.subtract(stop * 2, start * 2))

    def turn(self, matrix: Affine, size: tuple[int, int]) -> None:
        affine = np.reshape(matrix, (2, 3))
        points = self.values[:, [[0, 1], [0, 3], [2, 1], [2, 3]]] * size
        turned = (points - affine[:, 2]) @ np.linalg.inv(affine[:, :2]).T / size
        self._move(np.column_stack([turned.min(1), turned.max(1)]))

    def mirror(self, axis: Literal[0, 1]) -> None:
        edges = [1 - axis, 3 - axis]
        self.values[:, edges] = 1 - self.values[:, edges[::-1]]

    def _move(self, corners: NDArray) -> None:
        inside = corners.clip(0, 1)
        whole, kept = ((box[:, 2:] - box[:, :2]).prod(1) for box in (corners, inside))
        self.values[:, :4] = inside
        self.values = self.values[kept > LEAST_VISIBLE * whole]
