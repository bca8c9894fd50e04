"""YOLO's labels: a text file for each image, and the class names in `data.yaml` or a list."""

import re
from pathlib import Path

from vcm_lightning.datasets.detection.box_files import (
    Annotated,
    Annotation,
    Box,
    ImageIndex,
    parse_number,
)
from vcm_lightning.datasets.folders import SPLIT_NAMES, stem_of
from vcm_lightning.datasets.listing import Split
from vcm_lightning.datasets.other_formats import has_mark
from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import read_text
from vcm_lightning.system.yaml_file import read_yaml

MARK = r"\A\s*\d+(\.0*)?([ \t]+-?[\d.]+([eE]-?\d+)?){4,}[ \t]*([\r\n]|\Z)"
MOST_MEGABYTES = 8
_NAME_LISTS = "obj.names", "classes.txt", "classes.names", "_darknet.labels"


def read_yolo(files: list[Path], others: list[Path], index: ImageIndex) -> Annotated:
    """An image without a file has no objects, if others in its folder have files."""
    source, names, settings = _classes(others, index.root)
    found: list[Annotation] = []
    for path in files:
        if path != source and (image := _image_of(path, index)):
            boxes = _boxes(path, names, has_keypoints="kpt_shape" in settings)
            found.append(Annotation(path, image, boxes, relative=True))
    labelled, folders = {own.image for own in found}, {own.image.parent for own in found}
    used = [source, *(own.source for own in found)]
    empty = (path for path in index.images if path.parent in folders and path not in labelled)
    found += [Annotation(source, image, relative=True) for image in empty]
    splits = _splits(source, settings, others, index, folders)
    for own in found:
        own.split = splits.get(own.image) or next(
            (splits[f] for f in own.image.parents if f in splits), None
        )
    return Annotated(names, found, used)


def _image_of(path: Path, index: ImageIndex) -> Path | None:
    """By its path with `images` for `labels`, since cameras repeat their names."""
    folders = ["images" if name == "labels" else name for name in path.parent.parts]
    return index.find("/".join([*folders, f"{path.stem}.jpg"]), path)


def _classes(others: list[Path], root: Path) -> tuple[Path, list[str], dict]:
    """The file that names them, the names, and its other settings."""
    configs = [
        p
        for p in others
        if p.suffix.lower() in (".yaml", ".yml") and has_mark(p, r"\bnames\W?\s*:")
    ]
    configs = [path for path in configs if path.stem == "data"] or configs
    lists = [path for path in others if path.name.lower() in _NAME_LISTS]
    if not (configs or lists):
        raise VcmError(f"{root}: YOLO's labels need a data.yaml with the classes' names")
    found = [(path, *_names_in(path)) for path in configs or lists]
    for path, names, _ in found:
        if names != found[0][1]:
            raise VcmError(f"{path}: names other classes than {found[0][0]}; keep one of them")
    return found[0]


def _names_in(path: Path) -> tuple[list[str], dict]:
    if path.name.lower() in _NAME_LISTS:
        return [line.strip() for line in read_text(path, 1).strip().splitlines()], {}
    settings = read_yaml(path)
    names = settings.get("names") if isinstance(settings, dict) else None
    if isinstance(names, dict):
        by_number = {str(number): name for number, name in names.items()}
        names = [by_number.get(str(number)) for number in range(len(names))]
    if not (
        isinstance(names, list) and names and all(isinstance(n, str) and n.strip() for n in names)
    ):
        raise VcmError(f"{path}: `names` is not a list of names, nor names numbered from 0")
    return names, settings


def _boxes(path: Path, names: list[str], has_keypoints: bool) -> list[Box]:
    """A line has a class, then a box's centre and size or the corners of an outline."""
    boxes = []
    for number, line in enumerate(read_text(path, MOST_MEGABYTES).splitlines(), 1):
        if not line.strip():
            continue
        try:
            label, *values = (parse_number(word, "a value") for word in line.split())
            if not (label.is_integer() and 0 <= label < len(names)):
                raise ValueError(f"{label:g} is not one of the {len(names)} classes")
            if len(values) == 4 or (has_keypoints and len(values) > 4):
                x, y, width, height = values[:4]
                values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
                boxes.append(Box(names[int(label)], *values))  # type: ignore[arg-type]
            elif len(values) >= 6 and len(values) % 2 == 0:
                boxes.append(Box.around(names[int(label)], values[::2], values[1::2]))
            else:
                raise ValueError(f"has {len(values)} values after the class, not a box's 4")
        except ValueError as error:
            raise VcmError(f"{path}, line {number}: {error}") from error
    return boxes


def _splits(
    source: Path, settings: dict, others: list[Path], index: ImageIndex, folders: set[Path]
) -> dict[Path, Split]:
    """By folder or by image. Paths are often another machine's, so their ends are matched."""
    places = {*others, *(above for folder in folders for above in (folder, *folder.parents))}
    splits: dict[Path, Split] = {}
    for key in (
        "train",
        "val",
        "valid",
        "test",
    ):  # Where they name the same images, the first holds.
        entries = settings.get(key) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            parts = [part for part in re.split(r"[/\\]", str(entry)) if part not in ("", ".", "..")]
            ends = (source.parent.joinpath(*parts[start:]) for start in range(len(parts)))
            place = next((path for path in ends if path in places), None)
            listed: list[Path | None] = [place]
            if place and place.suffix.lower() == ".txt":
                lines = filter(stem_of, map(str.strip, read_text(place).splitlines()))
                listed = [index.find(line, source) for line in lines]
            for path in filter(None, listed):
                splits.setdefault(path, SPLIT_NAMES[key])
    return splits
