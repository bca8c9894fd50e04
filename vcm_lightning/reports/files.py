"""The page's plots and tables as files for a paper."""

import re
import unicodedata
from pathlib import Path

from vcm_lightning.reports.blocks import Cell, Section, Table
from vcm_lightning.system.files import csv_lines, write_bytes

_LATEX = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "–": "--",
    "×": r"$\times$",
    "↓": r"$\downarrow$",
    "→": r"$\rightarrow$",
}
_NUMBER = r"[+-]?[\d,.]+%?"


def write_files(folder: Path, sections: list[Section]) -> None:
    """Each is named for its section and its caption."""
    taken: set[str] = set()

    def place(kind: str, *titles: str) -> Path:
        words = re.findall(r"[a-z0-9]+", " ".join(dict.fromkeys(titles)).lower())
        name = first = f"{kind}/{'-'.join(words)[:70].rstrip('-')}"
        for number in range(2, len(taken) + 3):
            name = f"{first}-{number}" if name in taken else name
        taken.add(name)
        return folder / name

    for section in sections:
        for picture in (picture for picture in section.pictures if picture.files):
            path = place("figures", picture.caption.partition(",")[0])
            for suffix, content in picture.files.items():
                write_bytes(path.with_suffix(suffix), content, durable=False)
        for table in section.tables:
            path = place("tables", section.title, table.caption.partition(",")[0].partition(".")[0])
            for suffix, text in ((".tex", as_latex(table)), (".csv", as_csv(table))):
                write_bytes(path.with_suffix(suffix), text.encode(errors="replace"), durable=False)


def as_csv(table: Table) -> str:
    def plain(text: str) -> str:
        if re.fullmatch(_NUMBER, text):
            return text.replace(",", "")
        return f"'{text}" if re.match(r"\s*[=+@-]", text) else text  # Else it would be a formula.

    return csv_lines([list(map(plain, row)) for row in _texts(table)])


def as_latex(table: Table) -> str:
    """A `tabular` that needs no package."""
    columns = ["p{5cm}" if table.is_prose(n) else "r" for n in range(1, len(table.header))]
    header, *rows = (" & ".join(map(_escaped, row)) + r" \\" for row in _texts(table))
    lines = [f"\\begin{{tabular}}{{l{''.join(columns)}}}", r"\hline", header, r"\hline", *rows]
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def _texts(table: Table) -> list[list[str]]:
    rows: list[list[str | Cell]] = [list(table.header), *table.rows]
    return [[cell.text if isinstance(cell, Cell) else cell for cell in row] for row in rows]


def _escaped(text: str) -> str:
    """pdfLaTeX stops at a letter that its fonts lack, so those are given by their number."""

    def one(letter: str) -> str:
        if letter in _LATEX or (letter.isascii() and letter.isprintable()):
            return _LATEX.get(letter, letter)
        is_western = "À" <= letter <= "ÿ" and letter not in "ÐðÞþ"
        return letter if is_western else f"U+{ord(letter):04X}"

    return "".join(map(one, unicodedata.normalize("NFC", " ".join(text.split()))))
