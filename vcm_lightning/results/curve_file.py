"""Rate–accuracy curves from CSV files, ours or CompressAI-Vision's."""

import csv
import math
from io import StringIO
from pathlib import Path

from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.scores import AGREEMENT, SCORINGS
from vcm_lightning.system.files import read_text

MOST_MEGABYTES = 1

_COLUMN_PAIRS = {
    "bpp": (("bpp", "value"), ("avg_bpp", "end_accuracy")),
    "kbps": (("kbps", "value"),),
}
_CURVE_METRICS = [scoring.curve for scoring in SCORINGS.values()] + [AGREEMENT]
_CURVE_COLUMNS = ("procedure", "codec", "seed", "variant", "split", "metric", "dataset")

Row = dict[str, str]
Points = tuple[list[float], list[float]]
"""Rates, and accuracies as fractions."""


def read_curves(anchor: Path, test: Path, metric: str | None) -> tuple[Points, Points]:
    """Two curves that can be compared, as far as their files tell."""
    (first, ours), (second, theirs) = read_curve(anchor, metric), read_curve(test, metric)
    for column in ("metric", "split"):
        if (
            ours.get(column)
            and theirs.get(column)
            and ours[column].lower() != theirs[column].lower()
        ):
            raise VcmError(
                f"{test}: its {column} is {theirs[column]}, but that of {anchor} is {ours[column]}"
            )
    return first, second


def read_curve(path: Path, metric: str | None = None, unit: str = "bpp") -> tuple[Points, Row]:
    """With its first row. Pristine rows have no rate, and are skipped."""
    rows, (rate, value), decimal_comma = _table(path, _COLUMN_PAIRS[unit])
    rows = {
        line: row
        for line, row in rows.items()
        if row.get(rate)
        or row.get("quality", "") not in ("", "pristine")
        or row.get("qp", "").isdecimal()
    }
    if present := {row["metric"] for row in rows.values() if row.get("metric")}:
        wanted = metric or next((name for name in _CURVE_METRICS if name in present), None)
        if wanted is not None:
            rows = {line: row for line, row in rows.items() if row.get("metric") == wanted}
    for column in _CURVE_COLUMNS:
        if len({row[column] for row in rows.values() if row.get(column)}) > 1:
            raise VcmError(f"{path}: holds several curves, which differ in {column}; keep one")
    if len(rows) < 2:
        raise VcmError(f"{path}: needs at least two points" + (f" of {metric}" if metric else ""))

    def number(line: int, column: str) -> float:
        text = rows[line].get(column, "")
        digits = text.removesuffix("%").replace(",", "." if decimal_comma else ",")
        try:
            parsed = float(digits)
        except ValueError:
            parsed = math.nan
        if not 0 <= parsed < math.inf or (column == rate and not parsed):
            raise VcmError(f"{path}, line {line}: {column} is {text!r}, not a positive number")
        return parsed

    rates, values = ([number(line, column) for line in rows] for column in (rate, value))
    percent = max(values) > 1 or any(row[value].endswith("%") for row in rows.values())
    return (rates, [v / 100 for v in values] if percent else values), next(iter(rows.values()))


def _table(
    path: Path, pairs: tuple[tuple[str, str], ...]
) -> tuple[dict[int, Row], tuple[str, str], bool]:
    """The rows below the header by line number, its two columns, and if commas are decimal."""
    text = read_text(path, MOST_MEGABYTES)
    for delimiter in ",;\t":
        reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = {
                n: [cell.strip() for cell in cells] for n, cells in enumerate(reader, 1) if cells
            }
        except csv.Error as error:
            raise VcmError(f"{path}: not a CSV file ({error})") from error
        for top, cells in lines.items():
            header = [cell.lower().replace(" ", "_") for cell in cells]
            pair = next((pair for pair in pairs if set(pair) <= set(header)), None)
            if pair is None:
                continue
            below = {n: row for n, row in lines.items() if n > top and row != cells}
            if any(header.count(column) > 1 for column in pair):
                raise VcmError(f"{path}: has two columns named {' or '.join(pair)}")
            if long := [n for n, row in below.items() if any(row[len(header) :])]:
                raise VcmError(f"{path}, line {long[0]}: has more cells than the header")
            rows = {n: dict(zip(header, row, strict=False)) for n, row in below.items()}
            return rows, pair, delimiter != ","
    raise VcmError(f"{path}: needs the columns {', or '.join(map(' and '.join, pairs))}")
