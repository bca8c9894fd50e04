"""The steel paper's tables and plots, for a study's first codec."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.stats import spearmanr

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import TITLES, Floats
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.reports.blocks import Cell, Section, Table, heat_map
from vcm_lightning.reports.plots import plot, style
from vcm_lightning.reports.report import Report
from vcm_lightning.results.comparison import Comparison, Entry
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.results.wording import plain_name
from vcm_lightning.system.files import exists, read_json

MOST_CLASSES = 20


class SteelReport(Report):
    def sections(self) -> Iterator[Section]:
        tables, path = _SteelTables(self), self.study.folder / "evidence" / "fidelity.json"
        fidelity = read_json(path, EVIDENCE_VERSION) if exists(path) else None
        if fidelity:
            yield tables.ratios(fidelity)
        yield tables.scores()
        if tables.has_matrix:
            yield tables.cross()
        if fidelity:
            yield tables.fidelity(fidelity)
        if self.study.settings.task != "detection":
            yield tables.confusions()
        yield tables.training()


class _SteelTables:
    def __init__(self, comparison: Comparison) -> None:
        self.study = comparison.study
        self.codec = self.study.codecs[0]
        points = self.study.manifest.points(self.codec)[::-1]  # Worst first, as in the paper.
        self.qualities, self.names = [p.quality for p in points], [p.setting for p in points]
        self.metrics, self.guard = list(self.study.scoring.metrics), self.study.scoring.guard
        self.curves = {
            e.procedure: c for e, c in comparison.curves.items() if c and e.codec == self.codec
        }
        self.crossed: dict[tuple[int | None, int], list[Outcome]] = defaultdict(list)
        for result in comparison.results(Entry("cross", self.codec)):
            self.crossed[result.run.train_quality, result.point.quality].append(
                result.outcome("test")
            )
        self.has_matrix = len(self.crossed) == len(self.qualities) ** 2

    def ratios(self, fidelity: dict[str, Any]) -> Section:
        coded, count = fidelity["coded_bytes"][::-1], fidelity["rated_images"]
        rows: list[list[str | Cell]] = [
            ["Compression ratio", *(f"{fidelity['source_bytes'] / size:.2f}" for size in coded)],
            ["Bytes an image", *(f"{size / count:,.0f}" for size in coded)],
        ]
        caption = (
            f"The source files' bytes over the streams' bytes, on {count:,} images of all splits"
        )
        return Section("Compression ratio", tables=[Table(caption, ["", *self.names], rows)])

    def scores(self) -> Section:
        section = Section(
            "Matched and augmented",
            [
                "A matched model is trained and tested at one quality, with flips, rotation and "
                "zoom. The augmented model sees every image at every quality in each epoch, with "
                "no other augmentation. It takes more steps than any one matched model, so part "
                "of a gain may come from longer training."
            ],
        )
        for procedure, curves in self.curves.items():
            by_quality = list(zip(*curves.values(), strict=True))[::-1]
            rows: list[list[str | Cell]] = [
                [
                    TITLES[m],
                    *(
                        f"{np.mean([p.outcome('test').score(m) for p in ps]):.3f}"
                        for ps in by_quality
                    ),
                ]
                for m in self.metrics
            ]
            rows.append(["steps", *(f"{(ps[0].record.fit or {})['steps']:,}" for ps in by_quality)])
            caption = f"{plain_name(procedure)}, on the test split (seeds: {len(curves)})"
            section.tables.append(Table(caption, ["", *self.names], rows))
        return section

    def cross(self) -> Section:
        section = Section("Trained at one quality, tested at another")
        for metric in sorted(self.metrics, key=lambda name: name != self.guard):
            corner, values = "Trained ↓ tested →", self._matrix(metric)
            table = heat_map(TITLES[metric], corner, self.names, self.names, values, ".3f")
            section.tables.append(replace(table, folded=metric != self.guard))
        metric = "precision" if "precision" in self.metrics else self.guard
        caption = "A line for each quality that a model was trained at"
        with plot(section.pictures, caption, "Tested at quality", f"{TITLES[metric]} (%)") as axes:
            for series, (name, row) in enumerate(
                zip(self.names, self._matrix(metric), strict=True)
            ):
                axes.plot(self.names, 100 * row, label=name, **style(series))
        return section

    def fidelity(self, fidelity: dict[str, Any]) -> Section:
        section = Section(
            "PSNR and SSIM between qualities",
            [f"Means over {fidelity['compared_images']:,} evenly spaced images."],
        )
        names = [*self.names, PRISTINE.setting]
        for key, title, digits in (("psnr", "PSNR (dB)", ".2f"), ("ssim", "SSIM", ".4f")):
            values = np.array(fidelity[key], float)[::-1, ::-1]
            section.tables.append(heat_map(title, "", names, names, values, digits))
            if self.has_matrix:
                self._tracking(section, title, values[:-1, :-1])
        return section

    def confusions(self) -> Section:
        section = Section(
            "Confusion matrices", ["Counts on the test split, summed over the seeds."]
        )
        for procedure, curves in self.curves.items():
            by_quality = list(zip(*curves.values(), strict=True))[::-1]
            for name, results in zip(self.names, by_quality, strict=True):
                classes = list(results[0].outcome("test").classes)
                if len(classes) > MOST_CLASSES:
                    return Section(section.title, [f"Left out above {MOST_CLASSES} classes."])
                counts = sum(result.outcome("test").confusion_matrix() for result in results)
                corner = "True ↓ predicted →"
                table = heat_map(
                    f"{plain_name(procedure)}: {name}", corner, classes, classes, counts, ",.0f"
                )
                section.tables.append(replace(table, folded=name != self.names[0]))
        return section

    def training(self) -> Section:
        section = Section("Training curves", ["Of the first seed."])
        for procedure, curves in self.curves.items():
            fits = list(
                dict.fromkeys(result.record for result in next(iter(curves.values()))[::-1])
            )
            histories = {record: (record.fit or {})["history"] for record in fits}
            main = self.study.scoring.curve
            if len(fits) > 1:
                lines = [(name, f"val/{main}", r) for name, r in zip(self.names, fits, strict=True)]
                plots = {f"{procedure}: validation {TITLES[main]}": lines}
            else:
                others = [name for name in self.metrics if name != main]
                plots = {
                    f"{procedure}: {TITLES[main]}": [
                        ("training", f"train/{main}", fits[0]),
                        ("validation", f"val/{main}", fits[0]),
                    ],
                    f"{procedure}: validation": [(TITLES[m], f"val/{m}", fits[0]) for m in others],
                }
            for caption, lines in plots.items():
                with plot(section.pictures, caption, "Epoch", "Score (%)") as axes:
                    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
                    for series, (label, key, record) in enumerate(lines):
                        values = [100 * epoch[key] for epoch in histories[record] if key in epoch]
                        if values:
                            axes.plot(
                                range(1, len(values) + 1), values, label=label, **style(series)
                            )
        return section

    def _matrix(self, metric: str) -> Floats:
        return np.array(
            [
                [
                    np.mean([o.score(metric) for o in self.crossed[trained, q]])
                    for q in self.qualities
                ]
                for trained in self.qualities
            ]
        )

    def _tracking(self, section: Section, title: str, similarity: Floats) -> None:
        """Does a model keep its accuracy better on images that look like those it trained on?"""
        scores = self._matrix(self.guard)
        pairs = ~np.eye(len(scores), dtype=bool) & ~np.isnan(similarity)
        alike, change = similarity[pairs], 100 * (scores - scores.diagonal()[:, None])[pairs]
        if len(alike) < 3 or not np.ptp(alike) or not np.ptp(change):
            return
        name, guard = title.split()[0], TITLES[self.guard]
        section.paragraphs.append(
            f"How well {name} tracks the change in {guard} when a model is tested at another "
            f"quality: Spearman's ρ is {spearmanr(alike, change).statistic:+.2f} over {len(alike)} "
            "pairs (1 would be perfect, 0 no relation)."
        )
        labels = (
            f"{title} between the trained and the tested quality",
            f"Change in {guard} (points)",
        )
        with plot(section.pictures, f"{name} against accuracy", *labels) as axes:
            axes.plot(alike, change, **style(0, joined=False))
