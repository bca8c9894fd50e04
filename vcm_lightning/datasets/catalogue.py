"""A data set that has been checked file by file and split, before anything trains on it."""

from base64 import b64decode
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.datasets.levels import black_and_white, value_range
from vcm_lightning.datasets.listing import Boxes, Listing, Mask, Split
from vcm_lightning.datasets.lookalikes import Indices, find_lookalikes
from vcm_lightning.datasets.sequences import give_an_order, sequences
from vcm_lightning.datasets.splits import SplitRule, Splitter, find_groups
from vcm_lightning.datasets.survey import survey_images
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule, Pixels
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.system.files import digest

_USUAL_RESIZE = ", kernel='bilinear', squash=False, border=None"  # Stored fingerprints lack it.
_MOST_OUTSIDE = 0.25  # Of a model's range of values.


@dataclass(frozen=True)
class Catalogue:
    """Arrays and lists have one entry for each of the listing's samples.

    Attributes:
        names: Paths below the root, with forward slashes.
        sizes: The upright (width, height) of each source.
        groups: Images with the same number are not independent, and share a split.
        split_rule: How the splits that the data lacks were made.
        divided: Whether it lacks any.
        levels: The lowest and highest value of its deep images, without outliers.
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
    resize_crop: ResizeCrop
    fingerprint: str
    stamp: str
    split_rule: SplitRule
    divided: bool
    levels: tuple[float, float] | None

    @property
    def unlabelled(self) -> bool:
        return self.listing.reference == "pristine"

    def sent_sizes(self) -> list[tuple[int, int]]:
        """The distinct sizes that enter the codec, smallest first."""
        sizes = {self.resize_crop.size(size) for size in set(self.sizes)}
        return sorted(sizes, key=lambda size: (size[0] * size[1], size))

    def rule_for(self, spec: ModelSpec) -> PixelRule:
        """Deep images are brought to 8 bits as the model's training images were."""
        if spec.white is None:
            return self.rule
        low, high = self.levels or (spec.black, spec.white)
        slack = (spec.white - spec.black) * _MOST_OUTSIDE
        if low < spec.black - slack or high > spec.white + slack or high <= 1 < spec.white / 2:
            raise VcmError(
                f"{self.root}: its values run from {low:g} to {high:g}, but the model takes "
                f"{spec.black:g} to {spec.white:g}"
            )
        return replace(self.rule, white=spec.white, black=spec.black)

    def sent_image(self, index: int, spec: ModelSpec) -> Pixels:
        """As it enters the codec."""
        return self.resize_crop.apply(self.rule_for(spec).read(self.listing.samples[index].path))

    def leaks(self) -> Indices:
        """Test images with a copy, a look-alike or a group member in training or validation."""
        test, seen = self.splits["test"], np.concatenate([self.splits["train"], self.splits["val"]])
        return test[np.isin(self.groups[test], self.groups[seen])]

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
    white: float | None = None,
    black: float = 0,
    split: SplitRule | None = None,
    trains: bool = True,
) -> Catalogue:
    """Reads every file once, and then remembers it until it changes."""
    samples = listing.samples
    resize_crop = replace(listing.resize_crop, send_size=send_size)
    surveys, stamp = survey_images(root, listing, resize_crop, grey)
    sizes = [(survey.width, survey.height) for survey in surveys]
    for sample, size in zip(samples, sizes, strict=True):
        if isinstance(mask := sample.label, Mask) and tuple(mask.size) != size:
            raise VcmError(
                f"{mask.path}: is {mask.size[0]}×{mask.size[1]}, "
                f"but its image is {size[0]}×{size[1]}"
            )
    names = [sample.path.relative_to(root).as_posix() for sample in samples]
    contents = [survey.content for survey in surveys]
    strata = [_stratum(sample.label) for sample in samples]
    in_order = sequences(names)
    split = split or ("ordered" if give_an_order(in_order) else "random")
    lookalikes = None
    if split != "independent" and listing.classes:
        lookalikes = find_lookalikes([b64decode(survey.thumbnail) for survey in surveys], strata)
    groups = find_groups(names, contents, group_by, lookalikes)
    splitter = Splitter(contents, groups, strata, in_order if split == "ordered" else None)
    splits = (splitter.complete if trains else splitter.without_training)(
        [sample.split for sample in samples]
    )
    choosing = splits["val"][:0] if len(splits["val"]) else splitter.divide(splits["test"], 0.5)[0]
    deep = [survey for survey in surveys if survey.levels]
    levels = value_range([survey.levels or [] for survey in deep]) if deep else None
    if levels and white is None:
        black, white = black_and_white(*levels, all(survey.floating for survey in deep))
    rule = PixelRule(all(survey.grey for survey in surveys) if grey is None else grey, white, black)
    labels = [s.label.digest if isinstance(s.label, Mask | Boxes) else s.label for s in samples]
    membership = [indices.tobytes() for indices in splits.values()]
    geometry = (
        repr(resize_crop).replace("ResizeCrop", "Framing").replace(_USUAL_RESIZE, "").encode()
    )
    parts = names, contents, labels, listing.classes, rule, geometry, *membership
    fingerprint = digest(*parts, black) if black else digest(*parts)
    given = {sample.split for sample in samples}
    divided = bool(len(splits["train"]) or not trains) and not given >= {"val", "test"}
    file_bytes = np.array([survey.file_bytes for survey in surveys], np.int64)
    return Catalogue(
        root, listing, names, sizes, file_bytes, groups, splits, choosing, rule, resize_crop,
        fingerprint, stamp, split, divided, levels,
    )  # fmt: skip


def _stratum(label: int | Mask | Boxes) -> int:
    """An image with boxes counts as the class that covers most of it."""
    if isinstance(label, Boxes):
        return int(np.bincount(label.classes, label.areas).argmax()) if len(label.classes) else -1
    return 0 if isinstance(label, Mask) else label
