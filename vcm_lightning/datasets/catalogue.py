"""A data set that has been checked file by file and split, before anything trains on it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.datasets.listing import Boxes, Listing, Mask, Split
from vcm_lightning.datasets.splits import Indices, Splitter, find_groups
from vcm_lightning.datasets.survey import Survey, survey_images
from vcm_lightning.errors import VcmError
from vcm_lightning.files import digest
from vcm_lightning.framing import Framing
from vcm_lightning.images import PixelRule, Pixels

_WHITES = (255, 1023, 4095, 16383, 65535)


@dataclass(frozen=True)
class Catalogue:
    """Arrays and lists have one entry for each of the listing's samples.

    Attributes:
        names: Paths below the root, with forward slashes.
        sizes: The upright (width, height) of each source.
        groups: Images with the same number are not independent, and share a split.
        choosing: Test images that stand in for validation data where there is none.
        fingerprint: Changes with any pixel, label, name or split, but not with the root.
        stamp: Changes whenever an image file is written or replaced. It names caches only.
    """

    root: Path
    listing: Listing
    names: list[str]
    sizes: list[tuple[int, int]]
    file_bytes: NDArray[np.int64]
    groups: Indices
    splits: dict[Split, Indices]
    choosing: Indices
    rule: PixelRule
    framing: Framing
    fingerprint: str
    stamp: str

    def sent_sizes(self) -> list[tuple[int, int]]:
        """The distinct sizes that enter the codec, smallest first."""
        sizes = {self.framing.size(size) for size in set(self.sizes)}
        return sorted(sizes, key=lambda size: (size[0] * size[1], size))

    def sent_image(self, index: int, white: int | None) -> Pixels:
        """As it enters the codec, for a model to which `white` is white."""
        source = replace(self.rule, white=white).read(self.listing.samples[index].path)
        return self.framing.apply(source)

    def leaks(self) -> list[str]:
        """Test images with a copy or a group member in training or validation."""
        test, seen = self.splits["test"], np.concatenate([self.splits["train"], self.splits["val"]])
        leaked = np.isin(self.groups[test], self.groups[seen])
        return [self.names[index] for index in test[leaked]]

    def require(self, split: Split) -> None:
        if not len(self.splits[split]):
            held = ", ".join(f"{len(indices)} {name}" for name, indices in self.splits.items())
            raise VcmError(f"{self.root}: has no {split} images (it has {held})")


def build_catalogue(
    root: Path,
    listing: Listing,
    group_by: str | None = None,
    send_size: tuple[int, int] | None = None,
    grey: bool | None = None,
    white: int | None = None,
) -> Catalogue:
    """Reads every file once, and then remembers it until it changes."""
    samples = listing.samples
    framing = replace(listing.framing, send_size=send_size)
    surveys, stamp = survey_images(root, listing, framing, grey, white)
    sizes = [(survey.width, survey.height) for survey in surveys]
    for sample, size in zip(samples, sizes, strict=True):
        if isinstance(mask := sample.label, Mask) and tuple(mask.size) != size:
            raise VcmError(
                f"{mask.path}: is {mask.size[0]}×{mask.size[1]}, "
                f"but its image is {size[0]}×{size[1]}"
            )
    names = [sample.path.relative_to(root).as_posix() for sample in samples]
    contents = [survey.content for survey in surveys]
    groups = find_groups(names, contents, group_by)
    strata = [_stratum(sample.label) for sample in samples]
    splitter = Splitter(contents, groups, strata)
    splits = splitter.complete([sample.split for sample in samples])
    choosing = splits["val"][:0] if len(splits["val"]) else splitter.divide(splits["test"], 0.5)[0]
    rule = PixelRule(
        all(survey.grey for survey in surveys) if grey is None else grey,
        _white([sample.path for sample in samples], surveys, white),
    )
    labels = [s.label.digest if isinstance(s.label, Mask | Boxes) else s.label for s in samples]
    membership = [indices.tobytes() for indices in splits.values()]
    fingerprint = digest(names, contents, labels, listing.classes, rule, framing, *membership)
    file_bytes = np.array([survey.file_bytes for survey in surveys], np.int64)
    return Catalogue(
        root, listing, names, sizes, file_bytes, groups, splits, choosing, rule, framing,
        fingerprint, stamp,
    )  # fmt: skip


def _stratum(label: int | Mask | Boxes) -> int:
    """An image with boxes counts as the class that covers most of it."""
    if isinstance(label, Boxes):
        return int(np.bincount(label.classes, label.areas).argmax()) if len(label.classes) else -1
    return 0 if isinstance(label, Mask) else label


def _white(paths: list[Path], surveys: list[Survey], chosen: int | None) -> int | None:
    """The top of the smallest usual bit depth that holds every deep image."""
    deep = [(s.peak, path) for s, path in zip(surveys, paths, strict=True) if s.peak is not None]
    if not deep:
        return chosen
    peak, brightest = max(deep)
    floating = all(survey.floating for survey in surveys if survey.peak is not None)
    whites = [chosen] if chosen else [1, *_WHITES] if floating else _WHITES
    if peak > whites[-1]:
        raise VcmError(f"{brightest}: has values above {whites[-1]}; set `white` to the top value")
    return next(white for white in whites if peak <= white)
