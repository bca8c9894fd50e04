"""The report: one self-contained page."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from vcm_lightning.metrics.agreement import USUAL_THRESHOLD
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.reports.answer import Answer
from vcm_lightning.reports.blocks import Cell, Picture, Section, Table, heading, heat_map
from vcm_lightning.reports.curves import bd_rate_section, rate_section
from vcm_lightning.reports.fidelity import fidelity_section
from vcm_lightning.reports.report import Report
from vcm_lightning.results.advice_text import WHAT_AGREEMENT_HIDES
from vcm_lightning.results.comparison import Comparison
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.results.wording import plain_name
from vcm_lightning.system.files import exists, read_json

MOST_CLASSES = 30
_AGREEMENTS = {
    "classification": "the share of images whose top class stays the same",
    "segmentation": "the mIoU against the masks of the pristine images",
    "detection": "the F1 between both sets of boxes that score at least {:g}, at an IoU of 0.5",
}


def sections_of(report: Report) -> list[Section]:
    """Those below the answer."""
    sections = [
        rate_section(report, report.added),
        bd_rate_section(report, report.added),
        fidelity_section(report),
        _every_metric(report) if "map" in report.study.scoring.metrics else None,
        *report.sections(),
        _classes(report),
        _examples(report),
        _variants(report.study),
        _method(report.study),
    ]
    return [section for section in sections if section]


def render_page(report: Report, answer: Answer, sections: list[Section]) -> str:
    study = report.study
    environment = Environment(
        loader=PackageLoader("vcm_lightning.reports"), autoescape=True, undefined=StrictUndefined
    )
    return environment.get_template("report.html").render(
        title=f"{study.settings.study}: {study.settings.network} on {study.manifest.data.name}",
        answer=answer._replace(example=answer.example or report.example()),
        sections=sections,
    )


def _every_metric(comparison: Comparison) -> Section:
    tables: list[Table] = []
    metrics = list(comparison.study.scoring.metrics)
    for entry, curves in comparison.curves.items():
        columns = defaultdict(list)
        for result in comparison.results(entry):
            if result.run.seed in curves:
                columns[result.point].append(result)
        if seeds := list(columns.values()):
            values = [
                [np.mean([r.outcome("test").score(m) for r in s]) for s in seeds] for m in metrics
            ]
            names = [TITLES[metric] for metric in metrics], [heading(s[0]) for s in seeds]
            table = heat_map(
                f"{comparison.name(entry)} (%)", "Metric", *names, 100 * np.array(values), ".1f"
            )
            tables.append(replace(table, folded=bool(tables)))
    sizes = "Small objects cover less than 32×32 pixels of the source, and large ones over 96×96."
    return Section("Every metric", [sizes], tables)


def _classes(comparison: Comparison) -> Section | None:
    study = comparison.study
    name, per_class = study.scoring.per_class
    tables: list[Table] = []
    for entry, curves in comparison.curves.items():
        outcomes = [[result.outcome("test") for result in curve] for curve in curves.values()]
        if not outcomes or len(outcomes[0][0].classes) > MOST_CLASSES:
            continue
        values = np.mean([[per_class(o.counts()) for o in curve] for curve in outcomes], axis=0)
        columns = list(map(heading, next(iter(curves.values()))))
        caption = f"{comparison.name(entry)}: each class's {name} (%)"
        table = heat_map(
            caption, "Class", list(outcomes[0][0].classes), columns, 100 * values.T, ".1f"
        )
        tables.append(replace(table, folded=bool(tables)))
    return Section("Class by class", tables=tables) if tables else None


def _examples(report: Report) -> Section | None:
    study, section = report.study, Section("Examples")
    evidence = study.folder / "evidence"
    if exists(evidence / "strip.png"):
        section.pictures.append(
            Picture.from_png("Test images at each quality", evidence / "strip.png")
        )
    else:
        for procedure in report.pictured():
            record = study.first_seeds()[procedure]
            if exists(path := record.folder / "test.png"):
                truth = "the truth, then " * (study.settings.reference == "labels")
                name = plain_name(procedure, codec=record.run.codec)
                caption = f"{name}: {truth}the prediction at each quality"
                section.pictures.append(Picture.from_png(caption, path))
    if exists(evidence / "flips.json"):
        flips = read_json(evidence / "flips.json", EVIDENCE_VERSION)
        change = "gets right when they are pristine, and wrong"
        if study.settings.reference == "pristine":
            change = "answers differently"
        section.paragraphs.append(
            f"Test images that the {flips['procedure']} model {change} at some quality: "
            f"{flips['count']:,}."
        )
        if flips["examples"]:
            caption = "Answers that change, starting with those that do at the best quality"
            header = ["File", "Pristine", "First changes at", "To"]
            rows: list[list[str | Cell]] = [list(e.values()) for e in flips["examples"]]
            section.tables.append(Table("The files that are shown", header, rows, folded=True))
            section.pictures.append(Picture.from_png(caption, evidence / "flips.png"))
    return section if section.pictures or section.paragraphs else None


def _variants(study: StudyFolder) -> Section | None:
    scores, seeds = defaultdict(list), defaultdict(set)
    for result in study.results("val", every_variant=True):
        run = result.run
        if result.point.codec and result.procedure == run.procedure:
            key = run.procedure, run.codec, run.variant, result.record in study.chosen
            scores[key].append(result.outcome("val").score(study.scoring.curve))
            seeds[key].add(run.seed)
    if all(chosen for *_, chosen in scores):
        return None
    header = ["Procedure", "Codec", "Variant", "Seeds", f"{TITLES[study.scoring.curve]} (%)", ""]
    rows: list[list[str | Cell]] = [
        [
            plain_name(key[0], codec=key[1]),
            *key[1:3],
            str(len(seeds[key])),
            f"{100 * np.mean(values):.2f}",
            "chosen" * key[3],
        ]
        for key, values in scores.items()
    ]
    caption = "The mean over the qualities, on validation data. Only the chosen were tested."
    return Section("Settings that were tried", tables=[Table(caption, header, rows)])


def _method(study: StudyFolder) -> Section:
    manifest, settings = study.manifest, study.settings
    paragraphs = manifest.data.notes()
    if settings.reference == "pristine":
        threshold = settings.options.get("threshold") or USUAL_THRESHOLD
        paragraphs.append(
            f"Agreement is {_AGREEMENTS[settings.task].format(threshold)}. {WHAT_AGREEMENT_HIDES}"
        )
    if len(study.images["choosing"]):
        paragraphs.append(
            "There is no validation split, so the settings are ordered on one half of the test "
            "images and certified on the other."
        )
    if settings.max_epochs:
        paragraphs.append(f"Fits without a schedule were limited to {settings.max_epochs} epochs.")
    codings = dict(manifest.codecs)
    for codec in manifest.codecs.values():
        codings |= {k: v for k, v in codec.exceptions.items() if k in study.procedures}
    paragraphs += [
        "A rate is the size of the whole file that a sender would write. "
        + " ".join(f"{name}: {coding.encoder}." for name, coding in codings.items()),
        f"Run in {settings.precision} on {manifest.hardware}, with "
        + ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
        + ".",
    ]
    return Section("Data and method", paragraphs)
