"""ImageNet's class order, and the label files of its flat validation folder."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import is_file, read_text

_WORDNET_ID = re.compile(r"n\d{8}")
_VALIDATION_STEM = re.compile(r"ILSVRC2012_val_(\d{8})")
_LABEL_FILES = (
    "LOC_val_solution.csv",
    "imagenet_2012_validation_synset_labels.txt",
    "ILSVRC2012_validation_ground_truth.txt",
    "val.txt",
)


@cache
def wordnet_ids() -> tuple[str, ...]:
    from timm.data import ImageNetInfo

    return tuple(ImageNetInfo().label_names())


def are_wordnet_ids(classes: Sequence[str]) -> bool:
    look_it = bool(classes) and all(map(_WORDNET_ID.fullmatch, classes))
    return look_it and set(classes) <= set(wordnet_ids())


def is_flat_validation(images: list[Path]) -> bool:
    return all(_VALIDATION_STEM.fullmatch(path.stem) for path in images)


def validation_classes(
    images: list[Path], labels: Path | None, nearby: list[Path]
) -> dict[Path, str]:
    """The WordNet id of each image, from `labels` or a label file found among `nearby`."""
    if labels is None:
        found = [path for name in _LABEL_FILES for path in nearby if path.name == name]
        found = [path for path in found if not _counts_lines(path)]
        if not found:
            raise VcmError(
                f"{images[0].parent}: ImageNet's flat validation folder needs a label file in "
                f"the data folder: {', '.join(_LABEL_FILES)}"
            )
        labels = found[0]
    elif _counts_lines(labels):
        raise VcmError(f"{labels}: its numbers count its lines, and are no labels")
    by_number = _read_labels(labels, nearby)
    classes = {path: by_number.get(int(path.stem[-8:]), "") for path in images}
    known = set(wordnet_ids())
    for path, name in classes.items():
        if name not in known:
            raise VcmError(f"{labels}: has no ImageNet class for {path.name}")
    return classes


def _counts_lines(path: Path) -> bool:
    """As ImageNet's own ImageSets/CLS-LOC/val.txt does, which shares the name of Caffe's labels."""
    entries = re.findall(rf"{_VALIDATION_STEM.pattern}\S*\s+(\d{{1,9}})\b", read_text(path))
    return len(entries) > 1 and all(int(image) == int(number) for image, number in entries)


def _read_labels(path: Path, nearby: list[Path]) -> dict[int, str]:
    """Lines name their image or go by position; classes are WordNet ids or numbers."""
    text = read_text(path)
    named = _VALIDATION_STEM.search(text) is not None
    lines = [line.strip() for line in text.strip().splitlines()]
    if len(lines) < 2 and not named:
        raise VcmError(f"{path}: holds no labels")
    if named:
        entries = {int(m[1]): line for line in lines if (m := _VALIDATION_STEM.search(line))}
    else:
        if not (_WORDNET_ID.search(lines[0]) or lines[0][-1].isdigit()):
            raise VcmError(f"{path}: labels go by position, so line 1 has to be the first image's")
        entries = dict(enumerate(lines, start=1))
    if _WORDNET_ID.search(text):
        return {n: m[0] for n, line in entries.items() if (m := _WORDNET_ID.search(line))}
    # Caffe's list counts the sorted ids from 0. The devkit has an order of its own.
    order = dict(enumerate(wordnet_ids())) if named else _devkit_order(path, nearby)
    numbers = {n: re.search(r"(?:^|\s)(\d{1,9})$", line) for n, line in entries.items()}
    return {n: order.get(int(match[1]), "") for n, match in numbers.items() if match}


def _devkit_order(labels: Path, nearby: list[Path]) -> dict[int, str]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    candidates = [labels.with_name("meta.mat"), *(p for p in nearby if p.name == "meta.mat")]
    meta = next((path for path in candidates if is_file(path)), None)
    if meta is None:
        raise VcmError(
            f"{labels}: its numbers mean nothing without the devkit's meta.mat beside it"
        )
    try:
        synsets = loadmat(meta, squeeze_me=True)["synsets"]
        return {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    except (MatReadError, KeyError, ValueError) as error:
        raise VcmError(f"{meta}: not the ImageNet devkit's meta.mat") from error
