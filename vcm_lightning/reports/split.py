"""What a features study adds to the page: object sizes, the frames sent, and each end's cost."""

from dataclasses import replace
from typing import Any

import numpy as np

from vcm_lightning.files import read_json
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.paths import exists
from vcm_lightning.reports.blocks import Cell, Picture, Section, Table, heat_map
from vcm_lightning.results.comparison import Comparison
from vcm_lightning.results.records import COSTS, FRAMES, Records
from vcm_lightning.results.runs import FORMAT_VERSION


def detection_section(comparison: Comparison) -> Section:
    records = comparison.records
    tables: list[Table] = []
    metrics = list(records.scoring.metrics)
    for entry, curves in comparison.curves.items():
        points = [p for p in comparison.points(entry) if p.record.run.seed in curves]
        headings = {point.quality: records.heading(point) for point in points}
        qualities = list(headings)
        values = [
            [
                np.mean([p.outcome("test").score(m) for p in points if p.quality == q])
                for q in qualities
            ]
            for m in metrics
        ]
        if qualities:
            columns = list(headings.values())
            rows = [TITLES[metric] for metric in metrics]
            caption = f"{comparison.name(entry)} (%)"
            table = heat_map(caption, "Metric", rows, columns, 100 * np.array(values), ".1f")
            tables.append(replace(table, folded=bool(tables)))
    sizes = "Small objects cover less than 32×32 pixels of the source, and large ones over 96×96."
    return Section("Every metric", [sizes], tables)


def split_sections(records: Records) -> list[Section]:
    frames = Section(
        "The frames that are sent",
        ["One test image's features, packed channel by channel, and as the receiver decodes them."],
    )
    costs = {}
    for procedure, record in records.first_seeds().items():
        if exists(record.folder / FRAMES):
            frames.pictures.append(Picture.from_png(procedure, record.folder / FRAMES))
        if exists(record.folder / COSTS):
            stored = read_json(record.folder / COSTS, FORMAT_VERSION)
            costs[f"{procedure} at {records.setting(record.run.codec, stored['quality'])}"] = stored
    return [frames] * bool(frames.pictures) + ([_cost_section(costs)] if costs else [])


def _cost_section(costs: dict[str, dict[str, Any]]) -> Section:
    first = next(iter(costs.values()))
    width, height = first["size"]
    note = (
        f"For one image of {width}×{height} pixels, on the CPU. The sender's network has one "
        f"thread, and the receiver's {first['threads']}. An encoder's time includes starting it."
    )
    section = Section("What each end costs", [note])
    for end, coding in (("sender", "encoder"), ("receiver", "decoder")):
        rows: list[list[str | Cell]] = [
            [
                name,
                f"{cost[end]['parameters'] / 1e6:.2f}",
                f"{cost[end]['operations'] / 1e9:.2f}",
                *(f"{1000 * cost[stage]['seconds']:,.1f}" for stage in (end, coding)),
            ]
            for name, cost in costs.items()
        ]
        header = [
            "",
            "Parameters (M)",
            "Multiply-adds (G)",
            "Network (ms)",
            f"{coding.title()} (ms)",
        ]
        section.tables.append(Table(f"The {end}", header, rows))
    return section
