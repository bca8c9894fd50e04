"""Writes everything in a study's folder that is meant to be read."""

import re
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from vcm_lightning.reports.answer import answer
from vcm_lightning.reports.blocks import Section
from vcm_lightning.reports.files import write_files
from vcm_lightning.reports.page import render_page, sections_of
from vcm_lightning.reports.report import Report
from vcm_lightning.results.comparison import Entry
from vcm_lightning.results.curve_file import Points
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.recommendation import Advisor
from vcm_lightning.results.runs import Result
from vcm_lightning.system.files import write_bytes, write_csv, write_json

FORMAT_VERSION = 1


def publish(study: StudyFolder, kind: type[Report], added: dict[str, Points] | None = None) -> Path:
    """Returns the report's path. `added` are curves from elsewhere, to draw beside the study's."""
    if not study.results("test"):
        raise study.unfinished()
    comparison, advisor = kind(study, added), Advisor(study, None, None, study.in_float32)
    advice = advisor.advice()
    write_csv(study.folder / "results.csv", _result_rows(study))
    for entry, curves in comparison.curves.items():
        for seed, curve in curves.items():
            path = study.folder / "curves" / f"{entry.procedure}_{entry.codec}_seed{seed}.csv"
            write_csv(path, [row for result in curve for row in result.outcome("test").rows()])
            if "map" in study.scoring.metrics:
                write_csv(path.parent / "compressai_vision" / path.name, _mpeg_rows(study, curve))
    write_json(study.folder / "summary.json", _summary(comparison, advice))
    path = study.folder / "report.html"
    top, sections = answer(comparison, advisor, advice), sections_of(comparison)
    write_files(study.folder, [Section("", pictures=[top.plot]), *sections])
    write_bytes(path, render_page(comparison, top, sections).encode(errors="replace"))
    return path


def _result_rows(study: StudyFolder) -> list[dict[str, Any]]:
    settings, rows = study.settings, []
    for split in ("val", "test"):
        for result in study.results(split, every_variant=split == "val"):
            labels = study.labels(result)
            first = {
                "procedure": result.procedure,
                "network": settings.network,
                "codec": labels["codec"],
                "seed": labels["seed"],
                "train_quality": result.run.train_quality,
                "variant": labels["variant"],
                "split": split,
            }
            method = {"encoder": labels["encoder"], "precision": settings.precision}
            own = result.outcome(split).rows()
            if split == "test" and result.sends_pixels:
                fidelity = study.fidelity.get(result.point.id, {}).items()
                own += [row | {"metric": k, "value": v} for row in own[:1] for k, v in fidelity]
            rows += [first | row | method for row in own]
    return rows


def _mpeg_rows(study: StudyFolder, curve: list[Result]) -> list[dict[str, Any]]:
    """As CompressAI-Vision's summary.csv has them, with the accuracy in percent."""
    data = study.manifest.data
    metric = "map_open_images" if data.verified else study.scoring.curve
    return [
        {
            "Dataset": re.sub(r"^\W+", "", data.name),  # A spreadsheet would run =name.
            "qp": result.point.quality,
            "avg_bpp": float(result.outcome("test").bpp()),
            "end_accuracy": 100 * float(result.outcome("test").score(metric)),
        }
        for result in curve
    ]


def _summary(comparison: Report, advice: str) -> dict[str, Any]:
    study, manifest = comparison.study, comparison.study.manifest

    def figures(entry: Entry) -> dict[str, Any]:
        cost, results = comparison.cost(entry), comparison.results(entry)
        bare, rival = comparison.bare_bd_rates.get(entry), comparison.against_rival(entry)
        return {
            "variant": results[0].run.variant,
            "seeds": sorted({result.run.seed for result in results}),
            "epochs": int(cost["epochs"]) if cost["epochs"].is_integer() else cost["epochs"],
            "steps": round(cost["steps"]),
            "train_seconds": cost["seconds"],
            **comparison.bd_rates[entry].to_json(),
            **({"without_parameter_sets": bare.to_json()} if bare else {}),
            **({"against_rival": rival.to_json()} if rival else {}),
        }

    by_codec = {
        codec: {e.procedure: figures(e) for e in comparison.entries if e.codec == codec}
        for codec in study.codecs
    }
    return {
        "format_version": FORMAT_VERSION,
        **{
            name: getattr(study.settings, name)
            for name in ("study", "task", "network", "precision", "reference")
        },
        "metric": study.scoring.curve,
        "anchor": comparison.anchor._asdict(),
        "procedures": {
            name: next(ours[name] for ours in by_codec.values() if name in ours)
            for name in dict.fromkeys(entry.procedure for entry in comparison.entries)
        },
        "codecs": {
            c: to_builtins(manifest.codecs[c]) | {"procedures": by_codec[c]} for c in by_codec
        },
        **comparison.summary(),
        "recommendation": advice,
        **{name: to_builtins(getattr(manifest, name)) for name in ("data", "versions", "hardware")},
    }
