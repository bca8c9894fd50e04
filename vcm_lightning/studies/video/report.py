"""What a study of video adds to the page: the worst stretch, the causes, and the settings."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.pipelines import VideoPipeline
from vcm_lightning.reports.blocks import Cell, Picture, Section, Table
from vcm_lightning.reports.curves import bd_rate_cell
from vcm_lightning.reports.report import Report
from vcm_lightning.results.bd_rates import BdRate, Curves
from vcm_lightning.results.comparison import Entry
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.results.wording import gigabytes_a_day, percent
from vcm_lightning.studies.shrink.causes import CAUSES
from vcm_lightning.system.files import exists, read_json

BASELINE, STOCK, SHRINK = "baseline", "stock", "shrink"
STRETCH, STRETCH_PICTURE = "evidence/stretch.json", "evidence/stretch.png"
_FEWEST_POINTS, _FAR = 4, 4
_STEPS = {
    "encoder": "The encoder's preset and tuning",
    STOCK: "The frame rate, with the size and the filters that suit it",
    SHRINK: "Our filter for the background",
}


class VideoReport(Report):
    def sections(self) -> Iterator[Section]:
        if self._causes:
            rows: list[list[str | Cell]] = [
                [_STEPS[n], bd_rate_cell(c)] for n, c in self._causes.items()
            ]
            note = (
                "Each step is compared with the one before, on the test footage. Their ranges of "
                "accuracy differ, so their BD-rates need not multiply to the total."
            )
            table = Table("", ["Step", "BD-rate (95% interval)"], rows)
            yield Section("Where the gain comes from", [note], [table])
        legend = (
            "The plain encoder sends every frame, the tuned one is what one ffmpeg command can do, "
            "and our own sender adds a filter. The delay is the longest that an answer waits for "
            "later frames."
        )
        yield Section(
            "The settings",
            [legend],
            [self._settings(entry) for entry in self.entries if self.curves[entry]],
        )

    def outcomes(self, entry: Entry) -> Curves:
        """Without a safe point far above the rest, whose flat stretch would flatter BD-rates."""
        curves = super().outcomes(entry)
        for curve in curves.values():
            curve.sort(key=lambda outcome: -outcome.kbps())
            if len(curve) > _FEWEST_POINTS and curve[0].kbps() > _FAR * curve[1].kbps():
                del curve[0]
        return curves

    def summary(self) -> dict[str, Any]:
        return {"causes": {n: c.to_json() for n, c in self._causes.items()}} if self._causes else {}

    @cached_property
    def _causes(self) -> dict[str, BdRate]:
        codec = self.anchor.codec
        curves: dict[str, list[Outcome]] = {
            name: next(iter(self.outcomes(Entry(name, codec)).values()), [])
            for name in (BASELINE, STOCK, SHRINK)
        }
        for record in self.study.all:
            if (record.run.procedure, record.run.codec) == (CAUSES, codec):
                curves["encoder"] = list(record.outcomes("test").values())
        steps, before = {}, curves[BASELINE]
        for name in filter(curves.get, _STEPS):
            steps[name], before = (
                self.bootstrap.bd_rate({0: before}, {0: curves[name]}),
                curves[name],
            )
        return steps

    def _settings(self, entry: Entry) -> Table:
        study, metric = self.study, self.study.scoring.curve
        assert study.manifest.data.video is not None
        rows: list[list[str | Cell]] = []
        for result in sorted(self.results(entry), key=lambda r: -r.outcome("test").kbps()):
            if result.point.codec:
                kbps = result.outcome("test").kbps()
                delay = max(map(VideoPipeline(result.point).delay, study.manifest.data.video.rates))
                scores = (100 * result.outcome(split).score(metric) for split in ("test", "val"))
                setting = Cell(study.describe(result.point), prose=True)
                figures = gigabytes_a_day(kbps), f"{delay:.1f}", *(f"{s:.1f}" for s in scores)
                rows.append([f"{kbps:,.1f}", *figures, setting, result.point.id])
        header = ["kbit/s", "GB a day", "Delay (s)", f"{TITLES[metric]} (%)", "On validation"]
        return Table(self.name(entry), [*header, "Setting", "Its id"], rows)

    def example(self) -> Picture | None:
        if not exists(self.study.folder / STRETCH_PICTURE):
            return None
        facts = read_json(self.study.folder / STRETCH, EVIDENCE_VERSION)
        (start, end), (pristine, coded) = facts["seconds"], facts["scores"]
        caption = (
            f"The worst stretch, {start:.1f} to {end:.1f} s of {facts['clip']}: the source above, "
            f"and below it {facts['setting']}. There, {TITLES[self.study.scoring.guard]} goes from "
            f"{percent(pristine)} to {percent(coded)}. On one core, this sender runs at "
            f"{facts['speed']:.1f} times real time."
        )
        return Picture.from_png(caption, self.study.folder / STRETCH_PICTURE)
