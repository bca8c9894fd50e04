"""Finds a sender for each budget by changing one thing at a time, and trains for those it finds."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from vcm_lightning.codecs import Jpeg
from vcm_lightning.codecs.ladder import Rung
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import SCORINGS
from vcm_lightning.paths import matching
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.results.records import CAUSES, SCOUT, SEARCH, SHRINK
from vcm_lightning.results.runs import Record, Run
from vcm_lightning.studies import defaults
from vcm_lightning.studies.options import several
from vcm_lightning.studies.plans import Job, Planner
from vcm_lightning.studies.preparation import Study
from vcm_lightning.studies.shrink.senders import FLAT_TABLES, Senders, with_settings
from vcm_lightning.studies.shrink.tables import TableFitter
from vcm_lightning.studies.worker import Worker

Candidates = Callable[[int], list[Rung]]
"""The senders to try for a budget."""


class Search:
    """A scout is a model that has had a short training on senders of every kind. It judges them.

    A round is a run whose `listed` has each budget's candidates. Once written, it stands.
    """

    def __init__(self, study: Study, planner: Planner, worker: Worker) -> None:
        self.planner, self.worker, self.metric = planner, worker, study.options.metric
        self.senders = Senders(study.catalogue, study.manifest)
        self.budgets = self.senders.budgets(several(study.options.budgets))
        if earlier := matching(study.folder, f"runs/{SCOUT}/*/run.json"):
            rungs = [Rung(**rung) for rung in Record(earlier[0].parent).run.rungs]
        else:
            rungs = self.senders.for_the_scout(self.budgets)
        self.scouts = [
            _scouting(job)
            for seed in several(study.options.seeds)
            for job in self._fits(SCOUT, seed, planner.start(seed), rungs, defaults.SCOUT_EPOCHS)
        ]
        self.judge = self.scouts[0].run
        self.best: dict[int, tuple[float, Rung]] = {}

    def run(self) -> None:
        senders = self.senders
        rounds: dict[str, Candidates | None] = {
            "scale": lambda budget: senders.scales(senders.first, budget),
            "tables": self._tables if senders.first == Jpeg.name else None,
            "colour": self._colours if senders.colour else None,
            "codec": self._codecs if len(senders.codings) > 1 else None,
        }
        steps = {"scout_training": senders.anchors()}
        for name, candidates in rounds.items():
            if candidates is not None:
                steps[name] = front = self._round(name, candidates)
        receivers = [
            job
            for scout in (job.run for job in self.scouts)
            for job in self._fits(SHRINK, scout.seed, scout.weights, front, defaults.FRONT_EPOCHS)
            if job.run.variant == scout.variant
        ]
        self.worker.train(receivers)
        self.worker.measure(f"runs/{CAUSES}/all", "test", lambda f: self._run(f, CAUSES, steps))

    def _fits(
        self, name: str, seed: int, start: str | None, rungs: list[Rung], epochs: int
    ) -> list[Job]:
        """Of one model for all the senders: one for each learning rate."""
        numbers = [PRISTINE, *range(len(rungs))]
        jobs = self.planner.universal(name, self.senders.first, seed, start, numbers, epochs)
        return [replace(j, run=replace(j.run, rungs=list(map(vars, rungs)))) for j in jobs]

    def _round(self, name: str, candidates: Candidates) -> list[Rung]:
        """The best so far for each budget, without repeats."""

        def plan(folder: str) -> Run:
            return self._run(folder, SEARCH, {str(b): candidates(b) for b in self.budgets})

        record = self.worker.measure(f"runs/{SEARCH}/{name}", "val", plan)
        self.judge = record.run  # It may be from an earlier command, with other seeds.
        for budget, numbers in record.run.listed.items():
            for number in numbers:
                merit = _merit(record.outcomes("val")[number], self.metric)
                if int(budget) not in self.best or merit > self.best[int(budget)][0]:
                    self.best[int(budget)] = merit, Rung(**record.run.rungs[number])
        return _distinct([rung for _, rung in self.best.values()])

    def _tables(self, budget: int) -> list[Rung]:
        """Flatter tables spend more on detail, so the scale below may now do better."""
        best, factors = self.best[budget][1], self.senders.factors
        near = [replace(best, factor=f) for f in factors[factors.index(best.factor) :][:2]]
        flat = with_settings(best, tables=FLAT_TABLES)
        return self.senders.within(budget, [flat, *map(self._fitted, near)])

    def _colours(self, budget: int) -> list[Rung]:
        return self.senders.within(budget, self.senders.colours(self.best[budget][1]))

    def _codecs(self, budget: int) -> list[Rung]:
        rungs = []
        for codec in list(self.senders.codings)[1:]:
            rungs += (scales := self.senders.scales(codec, budget))
            if codec == Jpeg.name:
                rungs += self.senders.within(budget, map(self._fitted, scales))
        return rungs

    def _fitted(self, rung: Rung) -> Rung:
        return with_settings(rung, tables=self._fitter.tables(rung.factor))

    @cached_property
    def _fitter(self) -> TableFitter:
        """At the senders that are best so far."""
        rungs = [vars(rung) for _, rung in self.best.values()]
        run = replace(self.judge, rungs=rungs, qualities=list(range(len(rungs))))
        cli = self.worker.steps.on_cpu(run)
        return TableFitter(cli.model, cli.datamodule, self.senders.factors)

    def _run(self, folder: str, procedure: str, groups: dict[str, list[Rung]]) -> Run:
        """The scout's weights, tested with every sender of the groups."""
        rungs = _distinct([rung for group in groups.values() for rung in group])
        return replace(
            self.judge,
            folder=folder,
            procedure=procedure,
            qualities=list(range(len(rungs))),
            listed={name: list(map(rungs.index, group)) for name, group in groups.items()},
            rungs=list(map(vars, rungs)),
        )


def _scouting(job: Job) -> Job:
    """A scout has no results, nor statistics for each sender, as it must judge new ones too."""
    assert job.fit is not None
    fit = job.fit | {"trainer": job.fit["trainer"] | {"callbacks": []}}
    return replace(job, run=replace(job.run, listed={}), fit=fit)


def _merit(outcome: Outcome, metric: str | None) -> float:
    """A classifier's few errors on validation data say little, so by default its loss decides."""
    if outcome.task == "classification" and outcome.loss is not None and metric is None:
        return -outcome.loss
    return float(outcome.score(metric or SCORINGS[outcome.task].curve))


def _distinct(rungs: list[Rung]) -> list[Rung]:
    return [rung for place, rung in enumerate(rungs) if rung not in rungs[:place]]
