"""The report: one self-contained page."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from vcm_lightning.files import read_json
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.paths import exists
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.reports.blocks import Cell, Picture, Section, Table, heat_map
from vcm_lightning.reports.curves import rate_section, saving_section
from vcm_lightning.reports.shrink import shrink_sections
from vcm_lightning.reports.split import detection_section, split_sections
from vcm_lightning.reports.steel import steel_sections
from vcm_lightning.results.causes import Cause
from vcm_lightning.results.comparison import Comparison
from vcm_lightning.results.records import Records
from vcm_lightning.results.runs import FORMAT_VERSION
from vcm_lightning.wording import data_notes

MOST_CLASSES = 30


def render_page(comparison: Comparison, causes: list[Cause], advice: str) -> str:
    records = comparison.records
    settings = records.manifest["settings"]
    sections = [
        rate_section(comparison),
        saving_section(comparison),
        *shrink_sections(comparison, causes),
        *(steel_sections(comparison) if settings["study"] == "steel" else ()),
        detection_section(comparison) if settings["task"] == "detection" else None,
        *split_sections(records),
        _classes(comparison),
        _examples(records),
        _variants(records),
        _method(records),
    ]
    environment = Environment(
        loader=PackageLoader("vcm_lightning.reports"), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        title=f"{settings['study']}: {settings['network']} on {records.manifest['data']['name']}",
        advice=advice,
        sections=[section for section in sections if section],
    )


def _classes(comparison: Comparison) -> Section | None:
    records = comparison.records
    name, per_class = records.scoring.per_class
    tables: list[Table] = []
    for entry, curves in comparison.curves.items():
        outcomes = [[point.outcome("test") for point in curve] for curve in curves.values()]
        if not outcomes or len(outcomes[0][0].classes) > MOST_CLASSES:
            continue
        values = np.mean([[per_class(o.counts()) for o in curve] for curve in outcomes], axis=0)
        columns = [records.heading(point) for point in next(iter(curves.values()))]
        caption = f"{comparison.name(entry)}: each class's {name} (%)"
        table = heat_map(
            caption, "Class", list(outcomes[0][0].classes), columns, 100 * values.T, ".1f"
        )
        tables.append(replace(table, folded=bool(tables)))
    return Section("Class by class", tables=tables) if tables else None


def _examples(records: Records) -> Section:
    section = Section("Examples")
    evidence = records.folder / "evidence"
    if exists(evidence / "strip.png"):
        section.pictures.append(
            Picture.from_png("Test images at each quality", evidence / "strip.png")
        )
    else:
        first_seeds = records.first_seeds()
        shown = list(first_seeds)
        if records.manifest["settings"]["study"] != "features":
            shown = shown[:1] + shown[1:][-1:]
        for procedure in shown:
            if exists(path := first_seeds[procedure].folder / "test.png"):
                caption = f"{procedure}: the truth, then the prediction at each quality"
                section.pictures.append(Picture.from_png(caption, path))
    if exists(evidence / "flips.json"):
        flips = read_json(evidence / "flips.json", FORMAT_VERSION)
        section.paragraphs.append(
            f"Test images that the {flips['procedure']} model gets right when they are pristine, "
            f"and wrong at some quality: {flips['count']:,}."
        )
        if flips["examples"]:
            caption = "From right to wrong, starting with those that fail at the best quality"
            header = ["File", "Class", "First wrong at", "Taken for"]
            rows: list[list[str | Cell]] = [list(e.values()) for e in flips["examples"]]
            section.tables.append(Table("The files that are shown", header, rows, folded=True))
            section.pictures.append(Picture.from_png(caption, evidence / "flips.png"))
    return section


def _variants(records: Records) -> Section | None:
    scores, seeds = defaultdict(list), defaultdict(set)
    for point in records.points("val", every_variant=True):
        run = point.record.run
        if point.quality != PRISTINE and point.procedure == run.procedure:
            key = run.procedure, run.codec, run.variant, point.record in records.chosen
            scores[key].append(point.outcome("val").score(records.scoring.curve))
            seeds[key].add(run.seed)
    if all(chosen for *_, chosen in scores):
        return None
    header = ["Procedure", "Codec", "Variant", "Seeds", f"{TITLES[records.scoring.curve]} (%)", ""]
    rows: list[list[str | Cell]] = [
        [*key[:3], str(len(seeds[key])), f"{100 * np.mean(values):.2f}", "chosen" * key[3]]
        for key, values in scores.items()
    ]
    caption = "The mean over the qualities, on validation data. Only the chosen were tested."
    return Section("Settings that were tried", tables=[Table(caption, header, rows)])


def _method(records: Records) -> Section:
    manifest, settings = records.manifest, records.manifest["settings"]
    paragraphs = data_notes(manifest["data"])
    if len(records.images["choosing"]):
        paragraphs.append(
            "There is no validation split, so the settings are ordered on one half of the test "
            "images and certified on the other."
        )
    if settings["max_epochs"]:
        paragraphs.append(
            f"Fits without a schedule were limited to {settings['max_epochs']} epochs."
        )
    codings = dict(manifest["codecs"])
    for codec in manifest["codecs"].values():
        codings |= {k: v for k, v in codec.get("exceptions", {}).items() if k in records.procedures}
    paragraphs += [
        "A rate is the size of the whole file that a sender would write. "
        + " ".join(f"{name}: {coding['encoder']}." for name, coding in codings.items()),
        f"Run in {settings['precision']} on {manifest['hardware']}, with "
        + ", ".join(f"{name} {version}" for name, version in manifest["versions"].items())
        + ".",
    ]
    return Section("Data and method", paragraphs)
