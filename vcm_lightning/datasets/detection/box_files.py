"""What the formats of boxes share: their result, and how they find images and splits."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vcm_lightning.datasets.folders import SPLIT_NAMES, composed, split_of, stem_key, stem_of
from vcm_lightning.datasets.listing import Split
from vcm_lightning.errors import VcmError

_FLAGS = {"1": True, "true": True, "yes": True} | dict.fromkeys(
    ("0", "-1", "false", "no", "", "unspecified", "none"), False
)


class Box(NamedTuple):
    """As the file has it, counted from the image's edge. `area` is None for the box's own."""

    name: str
    left: float
    top: float
    right: float
    bottom: float
    crowd: bool = False
    difficult: bool = False
    area: float | None = None

    @classmethod
    def around(cls, name: str, xs: Sequence[float], ys: Sequence[float]) -> Box:
        return cls(name, min(xs), min(ys), max(xs), max(ys))


@dataclass(slots=True)
class Annotation:
    """What the file `source` says about one image.

    Attributes:
        size: The (width, height) that the file states.
        relative: The corners are shares of the image's sides.
        verified: The classes that were looked for besides those with boxes, or None for all.
    """

    source: Path
    image: Path
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, float] | None = None
    split: Split | None = None
    relative: bool = False
    verified: list[str] | None = None


class Annotated(NamedTuple):
    """A data set as its format has it. `absent` are images that it lists, but lacks."""

    classes: list[str]
    annotations: list[Annotation]
    used: list[Path]
    absent: Sequence[Path] = ()


class ImageIndex:
    """Finds the image that an annotation means, though folders move and suffixes change."""

    def __init__(self, root: Path, images: list[Path]) -> None:
        self.root = root
        self.images = images
        self._depth = len(root.parts)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in images:
            self._by_stem[stem_key(path.stem)].append(path)

    def find(self, name: str, source: Path) -> Path | None:
        parts = composed(name).strip().replace("\\", "/").split("/")
        candidates = self._by_stem.get(stem_key(stem_of(parts[-1])), [])
        if candidates and (split := self.split_of(source)):
            candidates = [path for path in candidates if self.split_of(path) in (None, split)]
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        ranked = sorted((self._fit(path, parts, source), path) for path in candidates)
        if ranked[-1][0] == ranked[-2][0]:
            raise VcmError(f"{source}: {name!r} could be {ranked[-2][1]} or {ranked[-1][1]}")
        return ranked[-1][1]

    def split_of(self, path: Path) -> Split | None:
        return split_of(self.root, path)

    def _fit(self, path: Path, parts: list[str], source: Path) -> tuple[int, ...]:
        alike = [composed(a) == b for a, b in zip(path.parts[::-1], parts[::-1], strict=False)]
        shared = set(path.parent.parts[self._depth :]) & set(source.parent.parts[self._depth :])
        named = split_in_name(source)
        in_split = named is not None and named == self.split_of(path)
        folders = [*alike[1:], False].index(False)
        return folders, path.parent == source.parent, len(shared), in_split, alike[0]


def split_in_name(path: Path) -> Split | None:
    """As in instances_val2017.json or validation-annotations-bbox.csv."""
    words = re.findall("[a-z]+", path.stem.lower())
    splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def parse_flag(value: object, name: str) -> bool:
    try:
        return _FLAGS[str(value).strip().lower().removesuffix(".0")]
    except KeyError:
        raise ValueError(f"{name} is {value!r:.40}, not 0 or 1") from None


def parse_number(value: object, name: str) -> float:
    try:
        return float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        problem = "missing" if value in (None, "") else f"{value!r:.40}, not a number such as 0.5"
        raise ValueError(f"{name} is {problem}") from None
