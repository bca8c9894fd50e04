"""Class names as users write them, each with or without its label in the masks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vcm_lightning.datasets.segmentation.masks import Label, colour_label
from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import read_text

NAMES_FILE = "classes.txt"
MOST_CLASSES = 10_000
LONGEST_ENTRY = 200

_GAP = r"[\s,;:=]+"
_COLOUR = rf"#[0-9a-fA-F]{{6}}|[(\[]?\d{{1,3}}{_GAP}\d{{1,3}}{_GAP}\d{{1,3}}[)\]]?"
_WITH_COLOUR = (
    re.compile(rf"(?P<label>{_COLOUR}){_GAP}(?P<name>.+)"),
    re.compile(rf"(?P<name>.+?){_GAP}(?P<label>{_COLOUR})"),
)
_CVAT_ENTRY = re.compile(r"^([^:]+):(\d+,\d+,\d+):[^:]*:[^:]*$")  # Then parts, and actions.
_COMMENT = re.compile(r"\s*#(?![0-9a-fA-F]{6}\b)")
_ENDS_IN_THREE_NUMBERS = re.compile(r"([,;\t] *\d[\d.E+]*){3}$")
_WITH_NUMBER = re.compile(rf"(?P<label>\d{{1,5}}){_GAP}(?P<name>.+)")


@dataclass(frozen=True)
class ClassNames:
    """The classes of a data set.

    Attributes:
        names: In the order of the class indices.
        labels: What marks each in the masks, if that is not its position.
        colours: The labels were written as colours.
        void: Labels that the data set itself says to ignore.
    """

    names: tuple[str, ...]
    labels: tuple[Label, ...] | None = None
    colours: bool = False
    void: frozenset[Label] = frozenset()


def read_names(path: Path) -> ClassNames:
    lines = read_text(path, megabytes=1).splitlines()
    lines = [
        line for line in lines if not line.startswith(("Pixel Value,", "__ignore__"))
    ]  # Roboflow, labelme.
    return parse_names([line for line in lines if not _COMMENT.match(line)], path)


def parse_names(entries: Sequence[str], source: object) -> ClassNames:
    """Entries are all like "road", all like "7 road", or all like "road 128 64 128"."""
    # Spreadsheets add the quotes, and the separators of empty cells.
    entries = list(filter(None, (entry.replace('"', "").strip().strip(",;") for entry in entries)))
    entries = [_CVAT_ENTRY.sub(r"\1 \2", entry) for entry in entries]
    if len(entries) < 2:
        raise VcmError(
            f"{source}: needs at least two classes, one to an entry, background included"
        )
    if len(entries) > MOST_CLASSES or max(map(len, entries)) > LONGEST_ENTRY:
        raise VcmError(
            f"{source}: above the limit of {MOST_CLASSES:,} classes of {LONGEST_ENTRY} characters"
        )
    coloured = [_WITH_COLOUR[0].fullmatch(e) or _WITH_COLOUR[1].fullmatch(e) for e in entries]
    numbered = [_WITH_NUMBER.fullmatch(entry) for entry in entries]
    if any(coloured) and not all(coloured):
        raise VcmError(f"{source}: {entries[coloured.index(None)]!r} has no colour, but others do")
    if not any(coloured) and all(map(_ENDS_IN_THREE_NUMBERS.search, entries)):
        raise VcmError(f"{source}: {entries[0]!r} needs its colour in whole numbers up to 255")
    if all(coloured) or all(numbered):
        matches = list(filter(None, coloured if all(coloured) else numbered))
        labels = tuple(parse_label(match["label"], source) for match in matches)
        parsed = ClassNames(tuple(match["name"] for match in matches), labels, all(coloured))
    else:
        parsed = ClassNames(tuple(entries))
    for items in (parsed.names, parsed.labels or ()):
        if repeated := [item for item, count in Counter(items).items() if count > 1]:
            raise VcmError(f"{source}: {repeated[0]!r} is listed more than once")
    return parsed


def parse_label(text: str, source: object) -> Label:
    """A number, or a colour as "#804080" or "128 64 128"."""
    if text.isdecimal():
        return int(text)
    if re.fullmatch(_COLOUR, text):
        if text.startswith("#"):
            return colour_label(int(text[1:], 16))
        channels = [int(channel) for channel in re.findall(r"\d+", text)]
        if max(channels) <= 255:
            return colour_label(int.from_bytes(bytes(channels)))
    raise VcmError(f"{source}: {text!r} is not a number, nor a colour like #804080 or 128,64,128")
