"""A CSV file that gives the class of each image in a flat folder."""

import csv
import re
from collections import defaultdict
from io import StringIO
from pathlib import Path

from vcm_lightning.datasets.classification.imagenet import is_flat_validation
from vcm_lightning.datasets.folders import split_and_rest, stem_key, stem_of
from vcm_lightning.datasets.listing import Split
from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import read_text

MOST_MEGABYTES = 200
Labelled = dict[Path, tuple[str, Split | None]]

_FILE = re.compile(r"(image|img|file)?(file)?(name|path|id)?s?")
_CLASS = re.compile(r"(class|label|category|target)(es|s|name|id|label)?")
_ONE = re.compile(r"(?i)1([.,]0*)?(e\+?0+)?|true")
_ABOUT_LABELS = re.compile(r"label|class|train|val|test|annot|truth", re.IGNORECASE)


def read_label_table(folder: Path, images: list[Path], others: list[Path]) -> Labelled:
    """The class and any split of each image that a table lists. Class folders need no table."""
    flat = all(path.parent == images[0].parent for path in images)
    tables = [path for path in others if path.suffix.lower() in (".csv", ".tsv")]
    tables = [path for path in tables if path.parent in images[0].parents]
    if not (flat and tables) or is_flat_validation(images):
        return {}
    own = split_and_rest(folder.name)[0]
    by_stem = defaultdict(list)
    for path in images:
        by_stem[stem_key(path.stem)].append(path)
    labelled: Labelled = {}
    for table in tables:
        # In the names of tables and folders, the same numbers can mean other images.
        named = split_and_rest(table.stem)[0]
        if "submission" in table.name.lower() or (own and named not in (None, own)):
            continue
        for line, file, label, split in _entries(table):
            name = re.split(r"[/\\]", file)[-1]
            found = by_stem.get(stem_key(stem_of(name)), [])
            for path in [path for path in found if path.name == name] or found:
                if not label:
                    raise VcmError(f"{table}, line {line}: {name} has no class")
                entry = label, split_and_rest(split)[0] or named
                if labelled.setdefault(path, entry) != entry:
                    raise VcmError(
                        f"{table}, line {line}: {name} has another class or split already"
                    )
    return labelled


def has_label_table(others: list[Path]) -> bool:
    return any(path.suffix.lower() in (".csv", ".tsv") and _entries(path) for path in others)


def _entries(path: Path) -> list[tuple[int, str, str, str]]:
    """Each row's line, file, class and split. None for a table about something else."""
    about_labels = _ABOUT_LABELS.search(path.stem)
    try:
        text = read_text(path, MOST_MEGABYTES)
        delimiter = max(",;\t|", key=text[:10_000].count)
        reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(row)]
    except (csv.Error, VcmError) as error:
        if not about_labels:
            return []
        raise error if isinstance(error, VcmError) else VcmError(f"{path}: {error}") from None
    for top, (_, cells) in enumerate(rows[:10]):  # A title may stand above the header.
        header = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
        files = [n for n, name in enumerate(header) if name and _FILE.fullmatch(name)]
        files.sort(key=lambda n: header[n].endswith("id"))
        labels = [n for n, name in enumerate(header) if _CLASS.fullmatch(name)]
        labels.sort(key=lambda n: header[n].endswith("id"))
        if path.name == "_classes.csv" and files and not labels:
            return [
                _marked_class(path, line, row, cells, files[0]) for line, row in rows[top + 1 :]
            ]
        if files and not labels and about_labels and len(list(filter(None, header))) == 2:
            labels = [n for n, name in enumerate(header) if name and n != files[0]]
        if files and labels:
            splits = [n for n, name in enumerate(header) if name in ("split", "set", "subset")]
            return _cells(path, rows[top + 1 :], len(header), [files[0], labels[0], *splits[:1]])
    if about_labels and rows and len(rows[0][1]) == 2:
        return _cells(path, rows, 2, [0, 1])
    if about_labels:
        raise VcmError(f"{path}: needs the columns file and label")
    return []


def _marked_class(
    path: Path, line: int, row: list[str], header: list[str], file: int
) -> tuple[int, str, str, str]:
    """Roboflow's table has a column of 0 and 1 for each class."""
    cells = dict(zip(header, row, strict=False))
    name = cells.pop(header[file], "")
    marked = [label for label, cell in cells.items() if _ONE.fullmatch(cell)]
    if len(marked) > 1:
        raise VcmError(f"{path}, line {line}: {name} has several classes, but can have only one")
    return line, name, "".join(marked), ""


def _cells(
    path: Path, rows: list[tuple[int, list[str]]], width: int, columns: list[int]
) -> list[tuple[int, str, str, str]]:
    entries = []
    for line, row in rows:
        if any(row[width:]):
            raise VcmError(f"{path}, line {line}: has more cells than the header")
        file, label, split, *_ = *(row[n] if n < len(row) else "" for n in columns), ""
        entries.append((line, file, label, split))
    return entries
