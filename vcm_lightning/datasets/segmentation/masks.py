"""Mask files: the labels that they hold, and reading them as class indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import open_image, size_of, upright
from vcm_lightning.system.cache import describe_files
from vcm_lightning.system.files import digest

Label = int | str
"""What marks a class in a mask: a number, or a colour as "#rrggbb". A grey is its number."""

Kind = Literal["grey", "palette", "colour"]

_GREY_STEP = 0x010101
_MAX_VALUE = 65535
_MAX_LABELS = 1024
# Tables hold the class index plus this, so that IGNORE fits and zero means "no class".
_OFFSET = 2


def colour_label(rgb: int) -> Label:
    """The label of the colour 0xRRGGBB."""
    return f"#{rgb:06x}" if rgb % _GREY_STEP else rgb // _GREY_STEP


def label_colour(label: Label) -> int:
    return int(label[1:], 16) if isinstance(label, str) else label * _GREY_STEP


class MaskSurvey(NamedTuple):
    """A mask's content: the distinct `values` that it stores, and how each of them is `shown`."""

    path: Path
    size: tuple[int, int]
    digest: str
    kind: Kind
    values: list[int]
    shown: list[Label]

    def labels(self, palette_colours: bool) -> Sequence[Label]:
        return self.values if self.kind == "palette" and not palette_colours else self.shown


def survey_masks(root: Path, paths: Sequence[Path]) -> list[MaskSurvey]:
    described = describe_files(root, paths, _describe, "masks-1")
    return [
        MaskSurvey(path, (width, height), *rest)
        for path, (width, height, *rest) in zip(paths, described, strict=True)
    ]


@dataclass(frozen=True)
class MaskReader:
    """Reads a mask as upright class indices.

    Attributes:
        targets: Each label with its class index, or `IGNORE`.
        palette_colours: A palette mask's labels are its colours, not its indices.
    """

    targets: tuple[tuple[Label, int], ...]
    palette_colours: bool = False

    def __call__(self, path: Path) -> NDArray[np.int16]:
        kind, values, palette = _read(path)
        if kind == "palette" and self.palette_colours:
            table = _table(self.targets, by_colour=True)[palette]
        else:
            table = _table(self.targets, by_colour=kind == "colour")
        indices = table.take(values)
        if indices.min() == 0:
            raise VcmError(f"{path}: has a label that is not one of the classes")
        indices -= _OFFSET
        return indices


@lru_cache(maxsize=4)
def _table(targets: tuple[tuple[Label, int], ...], by_colour: bool) -> NDArray[np.int16]:
    table = np.zeros(2**24 if by_colour else _MAX_VALUE + 1, np.int16)
    for label, target in targets:
        position = label_colour(label) if by_colour else label
        if isinstance(position, int) and 0 <= position < len(table):
            table[position] = target + _OFFSET
    return table


def _describe(path: Path) -> list[Any]:
    kind, values, palette = _read(path)
    flat = values.ravel()
    # Masks are long runs, so it is far quicker to sort only where the value changes.
    distinct = np.union1d(flat[:1], flat[1:][flat[1:] != flat[:-1]])
    if len(distinct) > _MAX_LABELS:
        raise VcmError(f"{path}: has {len(distinct):,} colours, so it is a picture and not a mask")
    shown = (palette[distinct] if kind == "palette" else distinct).tolist()
    if kind != "grey":
        shown = [colour_label(rgb) for rgb in shown]
    content = digest(values.shape, values.tobytes())
    return [*size_of(values), content, kind, distinct.tolist(), shown]


def _read(path: Path) -> tuple[Kind, NDArray, NDArray[np.uint32]]:
    """The kind, the upright stored values and the palette. Colours are packed as 0xRRGGBB."""
    with open_image(path) as image:
        if _is_lossy(image, path):
            raise VcmError(
                f"{path}: lossy compression has changed this mask's labels; "
                "export the masks again as PNG"
            )
        image.load()
        palette = np.zeros(256, np.uint32)
        kind: Kind
        if image.mode == "P":
            colours = np.array(image.getpalette() or [], np.uint32).reshape(-1, 3)
            palette[: len(colours)] = colours @ np.array([1 << 16, 1 << 8, 1], np.uint32)
            kind, values = "palette", np.asarray(image)
        elif image.mode in ("1", "L"):
            kind, values = "grey", np.asarray(image.convert("L"))
        elif image.mode.startswith(("I", "F")):
            kind, values = "grey", _whole_numbers(np.asarray(image), path)
        else:
            kind, values = "colour", _packed_colours(image)
        return kind, upright(values, image), palette


def _is_lossy(image: Image.Image, path: Path) -> bool:
    if image.format == "WEBP":  # Pillow does not say which of its two codings a file uses.
        return b"VP8L" not in path.read_bytes()
    return image.format in ("JPEG", "MPO", "AVIF") or "jpeg" in str(image.info.get("compression"))


def _whole_numbers(values: NDArray, path: Path) -> NDArray[np.uint16]:
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.uint16)
    if not np.array_equal(whole, values):
        raise VcmError(f"{path}: a mask's values must be whole numbers from 0 to {_MAX_VALUE}")
    return whole


def _packed_colours(image: Image.Image) -> NDArray[np.uint32]:
    """What was left transparent counts as black, whatever colour hides there."""
    rgba = np.asarray(image.convert("RGBA"))
    packed = rgba.view(">u4")[..., 0] >> 8
    if image.has_transparency_data:
        packed[rgba[..., 3] == 0] = 0
    return packed
