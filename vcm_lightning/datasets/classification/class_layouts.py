"""Folders and names that look like classes, but are splits, masks, places or a camera's prefix."""

import re
from collections import defaultdict
from pathlib import Path

from vcm_lightning.datasets.folders import split_and_rest
from vcm_lightning.datasets.listing import Split
from vcm_lightning.errors import VcmError

_MASKS = re.compile(
    r"(.*[-_ ]|train|val|test)?(masks?|labels?|annot(ations?)?|gt|ground[-_ ]?truth)"
    r"([-_ ](train|val|test)\w*)?|ann_dir|gtfine|segmentationclass\w*",
    re.IGNORECASE,
)
_IMAGES = re.compile(r".*(images?|imgs?|img_dir|img8bit|frames).*|train|val|test", re.IGNORECASE)
_CAMERA = re.compile(
    r"_?(img|mg|dsc[nf]?|dji|gopr|pxl|imag|pict|image|photo|frame|screenshot)([-_ ][-\d_ ]*)?",
    re.IGNORECASE,
)


def paired_splits(folders: list[Path]) -> dict[Path, Split]:
    """Such as `training_set` and `test_set`. Alone, `train_station` or `test_tube` is a class."""
    by_rest: dict[str, dict[Path, Split]] = defaultdict(dict)
    for folder in folders:
        split, rest = split_and_rest(folder.name)
        if split:
            by_rest[rest][folder] = split
    pairs = [named for named in by_rest.values() if len(set(named.values())) > 1]
    if len(pairs) > 1:
        first, second = (min(named) for named in pairs[:2])
        raise VcmError(
            f"{first}: it and {second.name} each name a split and something else; "
            "arrange the images as SPLIT/CLASS/"
        )
    return pairs[0] if pairs else {}


def refuse_masks(root: Path, images: list[Path]) -> None:
    depth = len(root.parts)
    names = {name for folder in {path.parent for path in images} for name in folder.parts[depth:]}
    masks = set(filter(_MASKS.fullmatch, names))
    if not masks or not any(map(_IMAGES.fullmatch, names - masks)):
        return
    stems: tuple[set[str], set[str]] = set(), set()
    for path in images:
        stem = re.sub(r"(?i)[-_.](mask|label|gt|seg|l$|leftImg8bit).*", "", path.stem)
        stems[masks.isdisjoint(path.parts[depth:-1])].add(stem)
    # Beside `train/mask`, a class `train/no_mask` may well number its files alike.
    by_split_alone = all(
        split_and_rest(name)[0] for name in names - masks if _IMAGES.fullmatch(name)
    )
    is_class = by_split_alone and not any(re.match("(?i)train|val|test", name) for name in masks)
    if 2 * len(stems[0] & stems[1]) > len(stems[0]) and not is_class:
        raise VcmError(
            f"{root}: {min(masks)} holds masks of the other images, not a class; "
            "add --task segmentation, or to vcm fit --model Segmentation --data SegmentationData"
        )


def refuse_two_levels(root: Path, classes: dict[Path, str]) -> None:
    """In `line1/ok` and `line2/ok`, as in `ok/day1` and `bad/day1`, either may be the class."""
    outers = defaultdict(set)
    for folder, outer in {path.parent: name for path, name in classes.items()}.items():
        if folder.parent != root and not re.fullmatch("(?i)images?|imgs?", folder.name):
            outers[folder.name].add(outer)
    for inner, above in sorted(outers.items()):
        if len(above) > 1:
            first, second = sorted(above)[:2]
            raise VcmError(
                f"{root}: both {first} and {second} hold a folder {inner}, so either level could "
                "be the class; set the reader's class_folder to outer or inner"
            )


def refuse_camera_names(classes: dict[Path, str]) -> None:
    paths = {name: path for path, name in classes.items()}
    for name, path in paths.items() if len(paths) > 1 else ():
        if _CAMERA.fullmatch(name):
            raise VcmError(
                f"{path}: {name} is a camera's prefix, not a class; "
                "use a folder for each class, or a labels.csv with the columns file and label"
            )
