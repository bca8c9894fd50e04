"""Writes everything in a study's folder that is meant to be read."""

import re
from pathlib import Path
from typing import Any

from vcm_lightning.files import write_bytes, write_csv, write_json
from vcm_lightning.reports.page import render_page
from vcm_lightning.results.causes import Cause, causes_of
from vcm_lightning.results.comparison import Comparison, Entry
from vcm_lightning.results.recommendation import Advisor
from vcm_lightning.results.records import Records
from vcm_lightning.results.runs import Point
from vcm_lightning.results.savings import Saving

FORMAT_VERSION = 1


def publish(records: Records) -> Path:
    """Returns the report's path."""
    if not records.points("test"):
        raise records.unfinished()
    comparison = Comparison(records)
    causes = causes_of(comparison)
    advice = Advisor(records, None, None, records.in_float32).advice()
    write_csv(records.folder / "results.csv", _result_rows(records))
    for entry, curves in comparison.curves.items():
        for seed, curve in curves.items():
            path = records.folder / "curves" / f"{entry.procedure}_{entry.codec}_seed{seed}.csv"
            write_csv(path, [row for point in curve for row in _rows(records, point, "test")])
            if records.manifest["settings"]["task"] == "detection":
                write_csv(path.parent / "compressai_vision" / path.name, _mpeg_rows(records, curve))
    write_json(records.folder / "summary.json", _summary(comparison, causes, advice))
    path = records.folder / "report.html"
    write_bytes(path, render_page(comparison, causes, advice).encode(errors="replace"))
    return path


def _rows(records: Records, point: Point, split: str) -> list[dict[str, Any]]:
    quality = {"quality": records.labels(point)["quality"]}
    return [row | quality for row in point.outcome(split).rows()]


def _result_rows(records: Records) -> list[dict[str, Any]]:
    settings, rows = records.manifest["settings"], []
    for split in ("val", "test"):
        for point in records.points(split, every_variant=split == "val"):
            labels = records.labels(point)
            first = {
                "procedure": point.procedure,
                "network": settings["network"],
                "codec": labels["codec"],
                "seed": labels["seed"],
                "train_quality": point.record.run.train_quality,
                "variant": labels["variant"],
                "split": split,
            }
            method = {"encoder": labels["encoder"], "precision": settings["precision"]}
            rows += [first | row | method for row in _rows(records, point, split)]
    return rows


def _mpeg_rows(records: Records, curve: list[Point]) -> list[dict[str, Any]]:
    """As CompressAI-Vision's summary.csv has them, with the accuracy in percent."""
    data = records.manifest["data"]
    metric = "map_open_images" if data["verified"] else records.scoring.curve
    return [
        {
            "Dataset": re.sub(r"^\W+", "", data["name"]),  # A spreadsheet would run =name.
            "qp": records.sender(point).quality,
            "avg_bpp": float(point.outcome("test").bpp()),
            "end_accuracy": 100 * float(point.outcome("test").score(metric)),
        }
        for point in curve
    ]


def _summary(comparison: Comparison, causes: list[Cause], advice: str) -> dict[str, Any]:
    records, manifest = comparison.records, comparison.records.manifest

    def figures(entry: Entry) -> dict[str, Any]:
        cost, points = comparison.cost(entry), comparison.points(entry)
        bare, rival = comparison.bare_savings.get(entry), comparison.against_rival(entry)
        return {
            "variant": points[0].record.run.variant,
            "seeds": sorted({point.record.run.seed for point in points}),
            "epochs": int(cost["epochs"]) if cost["epochs"].is_integer() else cost["epochs"],
            "steps": round(cost["steps"]),
            "train_seconds": cost["seconds"],
            **_saving(comparison.savings[entry]),
            **({"without_parameter_sets": _saving(bare)} if bare else {}),
            **({"against_rival": _saving(rival)} if rival else {}),
        }

    by_cause = {
        cause.name: {"change_in_bits": cause.change_in_bits} | _saving(cause.saving)
        for cause in causes
    }
    by_codec = {
        codec: {e.procedure: figures(e) for e in comparison.entries if e.codec == codec}
        for codec in records.codecs
    }
    return {
        "format_version": FORMAT_VERSION,
        **{name: manifest["settings"][name] for name in ("study", "task", "network", "precision")},
        "metric": records.scoring.curve,
        "anchor": comparison.anchor._asdict(),
        "procedures": {
            name: next(ours[name] for ours in by_codec.values() if name in ours)
            for name in dict.fromkeys(entry.procedure for entry in comparison.entries)
        },
        "codecs": {c: manifest["codecs"][c] | {"procedures": by_codec[c]} for c in records.codecs},
        **({"causes": by_cause} if causes else {}),
        "recommendation": advice,
        **{name: manifest[name] for name in ("data", "versions", "hardware")},
    }


def _saving(saving: Saving) -> dict[str, Any]:
    return {
        "bd_rate": saving.percent,
        "bd_rate_interval": saving.interval,
        "bd_rate_interval_covers_training": saving.covers_training,
        "bd_rate_reason": saving.reason,
    }
