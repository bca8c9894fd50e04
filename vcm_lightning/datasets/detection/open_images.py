"""Open Images' CSV: boxes, the classes that were verified in each image, and class names."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from vcm_lightning.datasets.detection.box_files import (
    Annotated,
    Annotation,
    Box,
    ImageIndex,
    parse_flag,
    parse_number,
    split_in_name,
)
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.system.files import require_at_most

MOST_MEGABYTES = 4000
LONGEST_LINE = 10_000

_CORNERS = "XMin", "YMin", "XMax", "YMax"
_TITLE_LINES = 10
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+")


def read_open_images(files: list[Path], others: list[Path], index: ImageIndex) -> Annotated:
    described = [p for p in others if re.search(r"class.?descriptions.*\.csv$", p.name.lower())]
    names, classes = _descriptions(described)
    columns = {path: _columns(path) for path in files if path not in described}
    with_boxes = [path for path, own in columns.items() if _has_corners(own)]
    if not with_boxes:
        raise VcmError(f"{files[0]}: needs the columns ImageID, LabelName, {', '.join(_CORNERS)}")
    with_labels = [
        path
        for path, own in columns.items()
        if "confidence" in own and path not in with_boxes and "machine" not in path.name.lower()
    ]
    found: dict[Path, Annotation] = {}
    for path in with_boxes + with_labels:
        classes |= _read(path, index, names, found)
    return Annotated(sorted(classes), list(found.values()), described + with_boxes + with_labels)


def _read(
    path: Path, index: ImageIndex, names: dict[str, str], found: dict[Path, Annotation]
) -> set[str]:
    """Adds a file's boxes or labels to `found`. Gives its boxes' classes, in absent images too."""
    classes, split = set(), split_in_name(path)
    with _table(path) as (columns, rows):
        has_boxes = _has_corners(columns)
        needed = "ImageID", "LabelName", *(_CORNERS if has_boxes else ())
        if lacking := [name for name in needed if name.lower() not in columns]:
            raise ValueError(f"has no column {lacking[0]}")
        identity, label, *corners = (columns.index(name.lower()) for name in needed)
        group = columns.index("isgroupof") if "isgroupof" in columns else None
        latest, annotation = None, None
        for row in rows:
            if len(row) != len(columns) and (len(row) < len(columns) or any(row[len(columns) :])):
                raise ValueError(f"has {len(row)} cells, but the header has {len(columns)}")
            if row[identity] != latest:  # An image's rows are usually together.
                latest, annotation = row[identity], None
                if image := index.find(latest, path):
                    fresh = Annotation(path, image, split=split, relative=True)
                    annotation = found.setdefault(image, fresh)
                    if has_boxes and annotation.source != path:
                        raise ValueError(f"{latest} has boxes in {annotation.source.name} too")
                elif not latest.strip() or _ROUNDED_ID.fullmatch(latest):
                    raise ValueError(f"ImageID is {latest!r}; a spreadsheet must keep it as text")
            if not (name := row[label].strip()):
                raise ValueError("LabelName is missing")
            name = names.get(name) or sys.intern(name)
            if has_boxes:
                classes.add(name)
            if annotation and has_boxes:
                # No share has thousands, so a comma can only be a decimal one.
                left, top, right, bottom = (
                    parse_number(row[column].replace(",", "."), corner)
                    for column, corner in zip(corners, _CORNERS, strict=True)
                )
                crowd = group is not None and parse_flag(row[group], "IsGroupOf")
                annotation.boxes.append(Box(name, left, top, right, bottom, crowd))
            elif annotation:
                annotation.verified = annotation.verified or []
                annotation.verified.append(name)
    if not has_boxes:
        for own in found.values():
            if own.verified is None and split in (None, own.split):
                own.verified = []
    return classes


def _descriptions(files: list[Path]) -> tuple[dict[str, str], set[str]]:
    """The name of each label id, and the names of all the classes that can have boxes."""
    boxable = [path for path in files if "boxable" in path.name.lower()]
    names = {}
    for path in boxable or files:
        with _table(path) as (_, rows):
            label = 0  # The older files have no header.
            for row in rows:
                if len(row) < 2 or not (row[0].strip() and row[1].strip()):
                    raise ValueError("needs a label id and a name")
                if "labelname" in (header := [_bare(cell) for cell in row[:2]]):
                    label = header.index("labelname")
                else:
                    names[row[label].strip()] = row[1 - label].strip()
        if not names:
            raise VcmError(f"{path}: names no classes")
    counts = Counter(names.values())
    names = {key: name if counts[name] == 1 else f"{name} {key}" for key, name in names.items()}
    return names, set(names.values()) if boxable else set()


def _bare(heading: str) -> str:
    return re.sub(r"[\s_]", "", heading.lower())


def _has_corners(columns: list[str]) -> bool:
    return any(corner.lower() in columns for corner in _CORNERS)


def _columns(path: Path) -> list[str]:
    with _table(path) as (columns, _):
        return columns


@contextmanager
def _table(path: Path) -> Iterator[tuple[list[str], Iterator[list[str]]]]:
    """The lower-case columns, if a header has ImageID, and the rows after it as they are read.

    A `ValueError` raised meanwhile becomes an error that names the file and the line.
    """
    require_at_most(path, MOST_MEGABYTES)
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            lines = _lines(file, path)
            first = list(islice(lines, _TITLE_LINES))
            header = next((n for n, line in enumerate(first) if "imageid" in _bare(line)), None)
            sample = "".join(first) if header is None else first[header]
            delimiter = max(",;\t|", key=sample.count)
            reader = csv.reader(chain(first, lines), delimiter=delimiter, skipinitialspace=True)
            columns = [] if header is None else next(islice(reader, header, None), [])
            while columns and not columns[-1].strip():
                columns.pop()
            yield [_bare(name) for name in columns], filter(any, reader)
        except UnicodeDecodeError as error:
            raise VcmError(f"{path}: not UTF-8 text; save it as UTF-8") from error
        except (csv.Error, ValueError) as error:
            raise VcmError(f"{path}: line {reader.line_num}: {first_line(error)}") from error


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE:
            raise VcmError(f"{path}: has a line above the limit of {LONGEST_LINE:,} characters")
        yield line
