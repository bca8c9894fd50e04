"""Writes everything in a study's folder that is meant to be read."""

from pathlib import Path
from typing import Any

from vcm_lightning.errors import VcmError
from vcm_lightning.files import write_bytes, write_csv, write_json
from vcm_lightning.reports.page import render_page
from vcm_lightning.results.comparison import Comparison, Entry
from vcm_lightning.results.recommendation import Advisor
from vcm_lightning.results.records import Records

FORMAT_VERSION = 1


def publish(records: Records) -> Path:
    """Returns the report's path."""
    if not records.points("test"):
        raise VcmError(f"{records.folder}: has no results yet; run the study again to finish it")
    comparison = Comparison(records)
    advice = Advisor(records, None, None, records.in_float32).advice()
    write_csv(records.folder / "results.csv", _result_rows(records))
    for entry, curves in comparison.curves.items():
        for seed, curve in curves.items():
            path = records.folder / "curves" / f"{entry.procedure}_{entry.codec}_seed{seed}.csv"
            write_csv(path, [row for point in curve for row in point.outcome("test").rows()])
    write_json(records.folder / "summary.json", _summary(comparison, advice))
    path = records.folder / "report.html"
    write_bytes(path, render_page(comparison, advice).encode(errors="replace"))
    return path


def _result_rows(records: Records) -> list[dict[str, Any]]:
    settings, rows = records.manifest["settings"], []
    for split in ("val", "test"):
        for point in records.points(split, every_variant=split == "val"):
            run = point.record.run
            labels = {
                "procedure": point.procedure,
                "network": settings["network"],
                "codec": run.codec,
                "seed": run.seed,
                "train_quality": run.train_quality,
                "variant": run.variant,
                "split": split,
            }
            encoder = records.manifest["codecs"][run.codec]["encoder"]
            method = {"encoder": encoder, "precision": settings["precision"]}
            rows += [labels | row | method for row in point.outcome(split).rows()]
    return rows


def _summary(comparison: Comparison, advice: str) -> dict[str, Any]:
    records, manifest = comparison.records, comparison.records.manifest

    def figures(entry: Entry) -> dict[str, Any]:
        cost, saving, points = (
            comparison.cost(entry),
            comparison.savings[entry],
            comparison.points(entry),
        )
        return {
            "variant": points[0].record.run.variant,
            "seeds": sorted({point.record.run.seed for point in points}),
            "epochs": int(cost["epochs"]) if cost["epochs"].is_integer() else cost["epochs"],
            "steps": round(cost["steps"]),
            "train_seconds": cost["seconds"],
            "bd_rate": saving.percent,
            "bd_rate_interval": saving.interval,
            "bd_rate_reason": saving.reason,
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
        "procedures": by_codec[records.codecs[0]],
        "codecs": {c: manifest["codecs"][c] | {"procedures": by_codec[c]} for c in records.codecs},
        "recommendation": advice,
        **{name: manifest[name] for name in ("data", "versions", "hardware")},
    }
