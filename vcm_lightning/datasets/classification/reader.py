"""Classification data: class folders, a table of labels, classes in file names, and ImageNet."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Literal

from vcm_lightning.datasets.classification import imagenet
from vcm_lightning.datasets.classification.class_layouts import (
    paired_splits,
    refuse_camera_names,
    refuse_masks,
    refuse_two_levels,
)
from vcm_lightning.datasets.classification.label_table import (
    Labelled,
    has_label_table,
    read_label_table,
)
from vcm_lightning.datasets.folders import SPLIT_NAMES, composed, find_images, split_and_rest
from vcm_lightning.datasets.listing import Listing, Reader, Sample, Split
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.resize_crop import IMAGENET_CROP, ResizeCrop
from vcm_lightning.predictors.spec import is_imagenet
from vcm_lightning.system.files import is_folder

NAME_THEN_NUMBER = r"^(.*?[^\W\d_].*?)[_. (-]*\d+\)?$"
_UNLABELLED_FOLDERS = {"images", "unknown", "unlabeled", "unlabelled"}


class ClassificationFolders(Reader):
    """One folder for each class or flat folders, with or without split folders above them.

    Args:
        name_pattern: For flat folders: a regular expression whose first group, in a file's
            stem, is its class. By default the class is all that comes before a final number.
        labels: The label file of ImageNet's flat validation folder, if it is kept elsewhere.
        class_folder: For images two or more folders deep: whether the "outer" or the "inner" one
            is the class. Setting it also takes folders and names at face value.
    """

    def __init__(
        self,
        name_pattern: str = NAME_THEN_NUMBER,
        labels: Path | None = None,
        class_folder: Literal["outer", "inner"] | None = None,
    ) -> None:
        try:
            self.name_pattern = re.compile(name_pattern)
        except re.error as error:
            raise VcmError(f"name_pattern: not a regular expression ({error})") from error
        if not self.name_pattern.groups:
            raise VcmError("name_pattern: needs a group in brackets around the class")
        self.labels, self.class_folder = labels, class_folder
        self.guesses = class_folder is None and name_pattern == NAME_THEN_NUMBER

    def read(self, root: Path) -> Listing:
        found = find_images(root)
        labelled: Labelled = {}
        if self.guesses:
            refuse_masks(root, found.images)
        for (split, folder), images in _by_split(root, found.images, self.guesses).items():
            if self.guesses and (table := read_label_table(folder, images, found.others)):
                labelled |= {path: (name, split or own) for path, (name, own) in table.items()}
                continue
            names = self._name_classes(folder, images, found.others, split)
            known = {composed(name) for name, _ in labelled.values()}
            strange = known and known.isdisjoint(map(composed, names.values()))
            if split == "test" and strange and not imagenet.are_wordnet_ids(list(names.values())):
                _require_unlabelled(folder, names)
                continue
            labelled.update({path: (name, split) for path, name in names.items()})
        spelling = _spellings(root, set(labelled.values()))
        classes = tuple(sorted(set(spelling.values())))
        resize_crop = ResizeCrop()
        if imagenet.are_wordnet_ids(classes):
            classes, resize_crop = imagenet.wordnet_ids(), IMAGENET_CROP
        if len(classes) < 2:
            raise VcmError(f"{root}: needs at least two classes, as folders or in the file names")
        index = {name: position for position, name in enumerate(classes)}
        samples = [
            Sample(path, index[spelling[name]], split) for path, (name, split) in labelled.items()
        ]
        skipped = [path for path in found.images if path not in labelled] + found.others
        return Listing(classes, samples, skipped, resize_crop)

    def has_labels(self, root: Path, classes: tuple[str, ...]) -> bool:
        images, others = find_images(root)
        if (
            not self.guesses
            or self.labels
            or has_label_table(others)
            or imagenet.is_flat_validation(images)
        ):
            return True
        folders = {
            name
            for folder in {path.parent for path in images}
            for name in folder.parts[len(root.parts) :]
        }
        prefixes = [match[1] for path in images if (match := self.name_pattern.search(path.stem))]
        if is_imagenet(classes) and any(imagenet.are_wordnet_ids([name]) for name in folders):
            return True
        if classes:  # A near miss is a mistake to report, and no reason to do without labels.
            known = {composed(name).casefold() for name in classes}
            return any(composed(name).casefold() in known for name in {*folders, *prefixes})
        folders -= {
            name
            for name in folders
            if split_and_rest(name)[1] == "" or name.lower() in _UNLABELLED_FOLDERS
        }
        named = len(prefixes) == len(images) and 1 < len(set(prefixes)) <= len(images) / 2
        return named or len(folders) > 1 or imagenet.are_wordnet_ids(list(folders))

    def _name_classes(
        self, folder: Path, images: list[Path], others: list[Path], split: Split | None
    ) -> dict[Path, str]:
        """The class of each image that has one."""
        folder = _below_wrappers(folder, images, in_split=split is not None)
        depth = len(folder.parts)
        nested = {path: path.parts[depth] for path in images if len(path.parts) > depth + 1}
        if nested and self.class_folder == "inner":
            return {path: path.parent.name for path in nested}
        if nested:
            if self.class_folder is None:
                refuse_two_levels(folder, nested)
            return nested
        if imagenet.is_flat_validation(images):
            return imagenet.validation_classes(images, self.labels, others)
        matches = {path: self.name_pattern.search(path.stem) for path in images}
        unnamed = [path for path, match in matches.items() if match is None]
        if unnamed and not (split == "test" and len(unnamed) == len(images)):
            raise VcmError(
                f"{unnamed[0]}: has no class; use a folder for each class, or names like Cr_1.bmp"
            )
        names = {path: match[1] for path, match in matches.items() if match}
        if self.guesses and split != "test":
            refuse_camera_names(names)
        return names


def _by_split(
    root: Path, images: list[Path], guesses: bool
) -> dict[tuple[Split | None, Path], list[Path]]:
    """The images of each split folder, test last. Images beside such folders are left out."""
    root = _below_wrappers(root, images)
    by_name: dict[str, list[Path]] = {}
    for path, name in zip(images, _tops(root, images), strict=True):
        by_name.setdefault(name, []).append(path)
    by_top = {root / name: paths for name, paths in by_name.items()}
    named = {
        top: SPLIT_NAMES[top.name.lower()] for top in by_top if top.name.lower() in SPLIT_NAMES
    }
    if guesses:
        named |= paired_splits(list(by_top))
    splits = list(named)
    # Beside `bus` and `car`, a lone `train` that holds its images directly is a class.
    is_class = (
        len(splits) == 1
        and any(is_folder(top) for top in by_top.keys() - splits)
        and all(path.parent == splits[0] for path in by_top[splits[0]])
        and not imagenet.is_flat_validation(by_top[splits[0]])
    )
    if is_class or not splits:
        return {(None, root): images}
    splits.sort(key=lambda top: named[top] == "test")
    return {(named[top], top): by_top[top] for top in splits}


def _below_wrappers(folder: Path, images: list[Path], in_split: bool = False) -> Path:
    """Steps into a lone folder, as an archive leaves, unless its name is a split or a class."""
    while len(tops := set(_tops(folder, images))) == 1:
        inner = folder / tops.pop()
        name = inner.name.lower()
        # A split may well hold a single class. A whole data set may not, unless it is ImageNet's.
        may_be_class = (in_split and name != "images") or imagenet.are_wordnet_ids([name])
        flat = any(path.parent == inner for path in images)
        if inner == images[0] or name in SPLIT_NAMES or (flat and may_be_class):
            break
        folder = inner
    return folder


def _tops(folder: Path, images: list[Path]) -> list[str]:
    """What each image is in, directly below `folder`. `relative_to` would take far longer."""
    depth = len(folder.parts)
    return [path.parts[depth] for path in images]


def _spellings(root: Path, found: set[tuple[str, Split | None]]) -> dict[str, str]:
    """One spelling for names that look the same. The splits have to agree on the rest."""
    names = sorted({name for name, _ in found}, key=lambda name: (len(name), name))
    shortest: dict[str, str] = {}
    spelling = {name: shortest.setdefault(composed(name), name) for name in names}
    held = defaultdict(set)
    for name, split in found:
        held[split].add(spelling[name])
    if imagenet.are_wordnet_ids(names) or not held["train"]:
        return spelling
    folded = {name.casefold(): name for name in sorted(held["train"])}
    for own in (held["val"], held["test"]):
        for name in sorted(own - held["train"]):
            if (twin := folded.get(name.casefold())) and twin not in own:
                raise VcmError(f"{root}: has {name!r} in one split and {twin!r} in another")
    if held["val"] and held["val"].isdisjoint(held["train"]):
        raise VcmError(
            f"{root}: has a validation split, but none of its classes, "
            f"such as {min(held['val'])}, is in training"
        )
    return spelling


def _require_unlabelled(folder: Path, names: dict[Path, str]) -> None:
    """A test split may have no labels, but class folders that match nothing are a mistake."""
    classes = {name for path, name in names.items() if name in path.relative_to(folder).parts[:-1]}
    if strange := sorted(name for name in classes if name.lower() not in _UNLABELLED_FOLDERS):
        raise VcmError(
            f"{folder}: none of its classes, such as {strange[0]}, is in the other splits"
        )
