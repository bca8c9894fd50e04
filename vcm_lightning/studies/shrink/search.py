"""Finds an operating point for each budget, a setting at a time, and trains for those found."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from vcm_lightning.codecs import Jpeg
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import SCORINGS
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.results.runs import Run, StoredRun
from vcm_lightning.studies.engine.options import several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.shrink.candidates import FLAT_TABLES, Candidates, with_settings
from vcm_lightning.studies.shrink.causes import CAUSES, PROXY, SEARCH, SHRINK
from vcm_lightning.system.files import matching

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker
    from vcm_lightning.studies.shrink.tables import TableFitter

PROXY_EPOCHS, FRONT_EPOCHS = 8, 20
Points = list[OperatingPoint]


class Search:
    """A proxy model has had a short training on points of every kind, and judges them.

    A round is a run whose `listed` has each budget's candidates. Once written, it stands.
    """

    def __init__(self, planner: Planner) -> None:
        self.planner, setup = planner, planner.setup
        self.candidates = Candidates(setup.catalogue, setup.manifest)
        self.budgets = self.candidates.budgets(several(setup.options.budgets))
        if earlier := matching(setup.folder, f"runs/{PROXY}/*/run.json"):
            points = StoredRun(earlier[0].parent, setup.manifest).run.points
        else:
            points = [PRISTINE, *self.candidates.of_every_kind(self.budgets)]
        self.proxies = [
            _as_proxy(job)
            for seed in planner.seeds
            for job in planner.universal(
                PROXY, self.candidates.first, seed, None, points, PROXY_EPOCHS
            )
        ]
        self.judge = self.proxies[0].run
        self.best: dict[int, tuple[float, OperatingPoint]] = {}

    def run(self, worker: Worker) -> None:
        self.worker, offered, codec = worker, self.candidates, self.candidates.first
        rounds = {
            "scale": lambda budget: offered.scales(codec, budget),
            "tables": codec == Jpeg.name and self._tables,
            "colour": offered.colour and self._colours,
            "codec": len(offered.codings) > 1 and self._codecs,
        }
        steps = {"scout_training": offered.anchors()}
        for name, candidates in rounds.items():
            if callable(candidates):
                steps[name] = front = self._round(name, candidates)
        receivers = [
            job
            for proxy in (job.run for job in self.proxies)
            for job in self.planner.universal(
                SHRINK, codec, proxy.seed, proxy.weights, [PRISTINE, *front], FRONT_EPOCHS
            )
            if job.run.variant == proxy.variant
        ]
        worker.train(receivers)
        worker.measure(
            f"runs/{CAUSES}/all", "test", lambda folder: self._run(folder, CAUSES, steps)
        )

    def _round(self, name: str, candidates: Callable[[int], Points]) -> Points:
        """The best so far for each budget, without repeats."""

        def plan(folder: str) -> Run:
            return self._run(folder, SEARCH, {str(b): candidates(b) for b in self.budgets})

        record = self.worker.measure(f"runs/{SEARCH}/{name}", "val", plan)
        self.judge = record.run  # It may be from an earlier command, with other seeds.
        for budget in map(int, record.run.listed):
            for point in record.run.points_for(str(budget)):
                merit = _merit(record.outcomes("val")[point], self.planner.options.metric)
                if budget not in self.best or merit > self.best[budget][0]:
                    self.best[budget] = merit, point
        return list(dict.fromkeys(point for _, point in self.best.values()))

    def _tables(self, budget: int) -> Points:
        """Flatter tables spend more on detail, so the scale below may now do better."""
        best, scales = self.best[budget][1], self.candidates.all_scales
        near = [replace(best, scale=scale) for scale in scales[scales.index(best.scale) :][:2]]
        flat = with_settings(best, tables=FLAT_TABLES)
        return self.candidates.within(budget, [flat, *map(self._fitted, near)])

    def _colours(self, budget: int) -> Points:
        return self.candidates.within(budget, self.candidates.colours(self.best[budget][1]))

    def _codecs(self, budget: int) -> Points:
        points = []
        for codec in list(self.candidates.codings)[1:]:
            points += (scales := self.candidates.scales(codec, budget))
            if codec == Jpeg.name:
                points += self.candidates.within(budget, map(self._fitted, scales))
        return points

    def _fitted(self, point: OperatingPoint) -> OperatingPoint:
        return with_settings(point, tables=self._fitter.tables(point.scale))

    @cached_property
    def _fitter(self) -> TableFitter:
        """At the points that are best so far."""
        from vcm_lightning.studies.shrink.tables import TableFitter

        run = replace(self.judge, points=[point for _, point in self.best.values()])
        cli = self.worker.steps.on_cpu(run)
        return TableFitter(cli.model, cli.datamodule, self.candidates.all_scales)

    def _run(self, folder: str, procedure: str, groups: dict[str, Points]) -> Run:
        """The proxy's weights, tested at every point of the groups."""
        points = list(dict.fromkeys(point for group in groups.values() for point in group))
        listed = {name: [point.id for point in group] for name, group in groups.items()}
        return replace(self.judge, folder=folder, procedure=procedure, points=points, listed=listed)


def _as_proxy(job: Job) -> Job:
    """It has no results, nor statistics for each point, as it must judge new ones too."""
    assert job.fit is not None
    fit = job.fit | {"trainer": job.fit["trainer"] | {"callbacks": []}}
    return dataclasses.replace(job, run=replace(job.run, listed={}), fit=fit)


def _merit(outcome: Outcome, metric: str | None) -> float:
    """A classifier's few errors on validation data say little, so by default its loss decides."""
    if outcome.task == "classification" and outcome.loss is not None and metric is None:
        return -outcome.loss
    return float(outcome.score(metric or SCORINGS[outcome.task].curve))
