"""What a reader finds in a folder: the interface for bringing your own data set."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.datasets.folders import find_images
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.system.files import digest

Split = Literal["train", "val", "test"]
Reference = Literal["labels", "pristine"]
"""What counts as right: the labels, or the model's own answers on the uncoded images."""

IGNORE = -1
"""The target of a pixel that is neither trained on nor scored."""


@dataclass(frozen=True, slots=True)
class Mask:
    """A mask file that has been checked. `digest` changes whenever its class indices do."""

    path: Path
    size: tuple[int, int]
    digest: str


@dataclass(frozen=True, slots=True, eq=False)
class Boxes:
    """One image's K objects, in pixels of the upright source. K may be 0.

    Attributes:
        size: The image's (width, height).
        corners: K × (left, top, right, bottom), from the image's top left edge.
        crowd: A box around many objects: COCO's crowd, or Open Images' group-of.
        difficult: Neither finding nor missing such a box counts.
        areas: What sorts objects by size. COCO states that of the outline, not of the box.
        verified: The only classes that were looked for in this image, or None for all.
    """

    size: tuple[int, int]
    corners: NDArray[np.float64]
    classes: NDArray[np.int64]
    crowd: NDArray[np.bool_]
    difficult: NDArray[np.bool_]
    areas: NDArray[np.float64]
    verified: tuple[int, ...] | None = None

    def relabelled(self, order: NDArray) -> Boxes:
        """In a model's numbering of the classes."""
        verified = self.verified and tuple(order[list(self.verified)].tolist())
        return replace(self, classes=order[self.classes], verified=verified)

    @property
    def digest(self) -> str:
        arrays = self.corners, self.classes, self.crowd, self.difficult, self.areas
        return digest(*(array.tobytes() for array in arrays), self.verified)


@dataclass(frozen=True, slots=True)
class Sample:
    """A labelled image. `split` is the one that the data puts it in, if any."""

    path: Path
    label: int | Mask | Boxes
    split: Split | None = None


@dataclass(frozen=True)
class Listing:
    """A data set's labelled images, in an order that does not depend on the file system.

    Attributes:
        classes: The names of the class indices, as the data spells them.
        samples: Paths start with the root that the reader was given.
        skipped: Files that were left out, such as an unlabelled test split.
        resize_crop: What the sender does to these images first, if the data set prescribes it.
        read_mask: Picklable; gives a mask's upright int16 class indices, or `IGNORE`.
    """

    classes: tuple[str, ...]
    samples: list[Sample]
    skipped: list[Path] = field(default_factory=list)
    resize_crop: ResizeCrop = field(default_factory=ResizeCrop)
    read_mask: Callable[[Path], NDArray[np.int16]] | None = None
    reference: Reference = "labels"

    @property
    def annotated(self) -> bool:
        """Whether the samples have labels, even if nothing is judged by them."""
        return any(sample.label != IGNORE for sample in self.samples[:1])


class Reader(ABC):
    @abstractmethod
    def read(self, root: Path) -> Listing:
        """Lists `root`, or raises a `VcmError` that names what is wrong with it."""

    def has_labels(self, root: Path, classes: tuple[str, ...]) -> bool:
        """Whether anything there is meant as labels for a model of these classes, or of any."""
        return True

    def inputs(self, root: Path) -> list[Path]:
        """The images to predict on. They need no labels."""
        return find_images(root).images
