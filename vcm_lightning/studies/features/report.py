"""What a features study adds to the page: the frames sent, and each end's cost."""

from typing import Any, ClassVar

from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.reports.blocks import Cell, Picture, Section, Table
from vcm_lightning.reports.report import Report
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.results.wording import plain_name
from vcm_lightning.system.files import exists, read_json

COSTS, FRAMES = "costs.json", "frames.png"


class FeaturesReport(Report):
    rivals: ClassVar = {"emsfc_rate_aware": "emsfc_bottom_up"}

    def pictured(self) -> list[str]:
        return list(self.study.first_seeds())

    def sections(self) -> list[Section]:
        note = (
            "One test image's features, packed channel by channel, and as the receiver decodes "
            "them. For features, pristine means that the maps are sent uncoded."
        )
        frames, costs = Section("The frames that are sent", [note]), {}
        for procedure, record in self.study.first_seeds().items():
            if exists(record.folder / FRAMES):
                frames.pictures.append(
                    Picture.from_png(plain_name(procedure), record.folder / FRAMES)
                )
            if exists(record.folder / COSTS):
                stored = read_json(record.folder / COSTS, EVIDENCE_VERSION)
                point = OperatingPoint(record.run.codec, stored["quality"])
                costs[f"{plain_name(procedure)} at {point.setting}"] = stored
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
