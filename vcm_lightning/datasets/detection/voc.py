"""PASCAL's annotations, a file for each image: VOC's XML, and the text that came before it."""

import re
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from vcm_lightning.datasets.detection.box_files import (
    Annotated,
    Annotation,
    Box,
    ImageIndex,
    parse_flag,
    parse_number,
)
from vcm_lightning.datasets.folders import SPLIT_NAMES, composed, stem_of
from vcm_lightning.datasets.listing import Split
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.system.files import read_bytes, read_text

MOST_MEGABYTES = 8
DEEPEST = 32
TEXT_MARK = "# Compatible with PASCAL Annotation Version 1.00"

_CORNERS = "xmin", "ymin", "xmax", "ymax"
_TEXT_SIZE = re.compile(r"^Image size[^:\n]*: *(\d+) x (\d+)", re.MULTILINE)
_TEXT_BOX = re.compile(r'[^"]*"([^"]+)"[^:]*: *\(([^,]*),([^)]*)\) *- *\(([^,]*),([^)]*)\)')

Listed = dict[tuple[str, ...], Split]
"""The split of each entry: a stem, and then any folders from the innermost outwards."""
Parser = Callable[[Path, ImageIndex], Annotation | None]


def read_voc(files: list[Path], others: list[Path], index: ImageIndex) -> Annotated:
    return _read(files, others, index, _parse_xml)


def read_pascal_text(files: list[Path], others: list[Path], index: ImageIndex) -> Annotated:
    return _read(files, others, index, _parse_text)


def _read(files: list[Path], others: list[Path], index: ImageIndex, parse: Parser) -> Annotated:
    depth = len(index.root.parts)
    folders = {composed(name) for path in files for name in path.parts[depth:-1]}
    image_sets, used = _image_sets(others, folders)
    annotations, owners = [], dict[object, Path]()
    for path in files:
        root, split = next((folder for folder in path.parents if folder in image_sets), None), None
        if root is not None:
            if not (entry := _entry_for(path, image_sets[root])):
                continue
            if (owner := owners.setdefault((root, entry), path)) != path:
                raise VcmError(f"{path}: ImageSets has one name for it and {owner}; add folders")
            split = image_sets[root][entry]
        try:
            annotation = parse(path, index)
        except ValueError as error:
            raise VcmError(f"{path}: {first_line(error)}") from error
        if annotation:
            annotation.split = split
            annotations.append(annotation)
    classes = sorted({box.name for annotation in annotations for box in annotation.boxes})
    return Annotated(classes, annotations, used + [a.source for a in annotations])


def _image_sets(others: list[Path], folders: set[str]) -> tuple[dict[Path, Listed], list[Path]]:
    """For each folder with an ImageSets/Main: the split of each entry. Also those lists.

    Entries keep those of their folders that annotations are in, since frames repeat their names.
    """
    names: dict[str, Split] = {"trainval": "train", **SPLIT_NAMES}
    lists = [
        path
        for name in names  # In this order, so that val overrides trainval, and test val.
        for path in others
        if path.name.lower() == f"{name}.txt"
        and path.parent.as_posix().lower().endswith("imagesets/main")
    ]
    sets: dict[Path, Listed] = {}
    for path in lists:
        splits = sets.setdefault(path.parents[2], {})
        for line in filter(None, map(str.strip, composed(read_text(path)).splitlines())):
            name, *above = re.split(r"[/\\]", line)[::-1]
            entry = stem_of(name), *takewhile(folders.__contains__, above)
            split = names[path.stem.lower()]
            if split == "test" and splits.get(entry) == "train":
                raise VcmError(f"{path}: {entry[0]} is listed for training too")
            splits[entry] = split
    return {folder: splits for folder, splits in sets.items() if splits}, lists


def _entry_for(path: Path, listed: Listed) -> tuple[str, ...] | None:
    own = tuple(composed(part).strip() for part in (path.stem, *path.parent.parts[::-1]))
    return next((own[:n] for n in range(len(own), 0, -1) if own[:n] in listed), None)


def _parse_xml(path: Path, index: ImageIndex) -> Annotation | None:
    tree = load_xml(path, MOST_MEGABYTES)
    if tree.tag != "annotation":
        return None
    boxes = []
    # Only direct children: a person's parts have names and boxes too.
    for number, element in enumerate(tree.findall("object"), 1):
        name = element.findtext("name", "").strip()
        if not name:
            raise ValueError(f"object {number} has no name")
        corners = [element.findtext(f"bndbox/{corner}") for corner in _CORNERS]
        difficult = parse_flag(element.findtext("difficult"), f"object {number}'s difficult")
        boxes.append(_box(name, corners, number, difficult))
    width, height = (
        parse_number(tree.findtext(f"size/{side}", "").strip() or 0, side)
        for side in ("width", "height")
    )
    return Annotation(path, _image(path, index, tree.findtext("filename")), boxes, (width, height))


def _parse_text(path: Path, index: ImageIndex) -> Annotation | None:
    with path.open("rb") as file:
        if TEXT_MARK.encode() not in file.read(200).replace(b"\0", b""):
            return None  # Such as a readme, which may quote the mark further down.
    text = read_text(path, MOST_MEGABYTES)
    boxes = []
    for number, line in enumerate(re.findall("^Bounding box.*", text, re.MULTILINE), 1):
        if not (match := _TEXT_BOX.match(line)):
            raise ValueError(f"object {number} has no name, or no box like (1, 2) - (3, 4)")
        boxes.append(_box(match[1], list(match.groups()[1:]), number))
    size = _TEXT_SIZE.search(text)
    stated = (float(size[1]), float(size[2])) if size else None
    return Annotation(path, _image(path, index), boxes, stated)


def _box(name: str, corners: list[str | None], number: int, difficult: bool = False) -> Box:
    """PASCAL counts pixels from 1, and includes the last."""
    left, top, right, bottom = (
        parse_number(text, f"object {number}'s {corner}")
        for text, corner in zip(corners, _CORNERS, strict=True)
    )
    return Box(name, left - 1, top - 1, right, bottom, difficult=difficult)


def _image(path: Path, index: ImageIndex, stated: str | None = None) -> Path:
    """The file's own stem comes first, since renaming files leaves the stated name stale."""
    agrees = stated and composed(stem_of(stated.strip())) == composed(path.stem)
    image = index.find(stated if stated and agrees else path.stem, path)
    if not (image := image or index.find(stated or "", path)):
        raise VcmError(f"{path}: has no image of the same name")
    return image


def load_xml(path: Path, megabytes: int) -> Element:
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > DEEPEST:
            raise ValueError(f"nested deeper than the limit of {DEEPEST} elements")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse(*_: object) -> None:
        raise ValueError("declares XML entities or attributes, which are not allowed")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse
    parser.AttlistDeclHandler = refuse  # Defaults are repeated in each element, as entities are.
    parser.buffer_text = True
    try:
        parser.Parse(read_bytes(path, megabytes), True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"not valid XML, or not saved as UTF-8 ({error})") from error
    return builder.close()
