"""The pieces that the page is made of. All their text is escaped when it is rendered."""

import base64
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from vcm_lightning.results.advice_text import size_in_words
from vcm_lightning.results.runs import Result


@dataclass(frozen=True)
class Cell:
    """`shade` runs from 0 to 1, and is never the only carrier of the value."""

    text: str
    shade: float | None = None
    prose: bool = False


@dataclass(frozen=True)
class Table:
    """The first cell of a row is its heading."""

    caption: str
    header: list[str]
    rows: list[list[str | Cell]]
    folded: bool = False

    def is_prose(self, column: int) -> bool:
        return all(getattr(row[column], "prose", False) for row in self.rows)


@dataclass(frozen=True)
class Picture:
    """A plot also has its `files`, by their suffix."""

    caption: str
    source: str
    wide: bool = False
    files: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, caption: str, content: bytes, kind: str, wide: bool = False) -> Picture:
        return cls(caption, f"data:image/{kind};base64,{base64.b64encode(content).decode()}", wide)

    @classmethod
    def from_png(cls, caption: str, path: Path) -> Picture:
        return cls.of(caption, path.read_bytes(), "png", wide=True)


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)


def heat_map(
    caption: str, corner: str, rows: list[str], columns: list[str], values: ArrayLike, style: str
) -> Table:
    """Each value written in `style`, on a shade that grows with it. NaN leaves a cell empty."""
    grid = np.ma.masked_invalid(np.array(values, float))
    shades = ((grid - grid.min()) / (np.ptp(grid.compressed()) or 1)) if grid.count() else grid
    cells: list[list[str | Cell]] = [
        [
            name,
            *("" if v is None else Cell(format(v, style), s) for v, s in zip(vs, ss, strict=True)),
        ]
        for name, vs, ss in zip(rows, grid.tolist(), shades.tolist(), strict=True)
    ]
    return Table(caption, [corner, *columns], cells)


def heading(result: Result) -> str:
    """What tells a result from the others of its curve."""
    if result.run.searched and result.point.codec:
        return size_in_words(result.outcome("test"))
    return result.point.setting
