"""Finds an operating point for each budget, a setting at a time, on validation data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from vcm_lightning.codecs import Jpeg
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.results.runs import Run
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.progress import Step
from vcm_lightning.studies.shrink.candidates import (
    FLAT_TABLES,
    SCALES_FOR_A_BUDGET,
    Candidates,
    with_settings,
)
from vcm_lightning.studies.shrink.causes import SEARCH

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker
    from vcm_lightning.studies.shrink.tables import TableFitter

Points = list[OperatingPoint]


class Search(ABC):
    """A round is a run whose `listed` has each budget's candidates. Once written, it stands.

    Attributes:
        judge: The run whose weights, and whose sample of the validation images, judge them.
        best: For each budget, the merit and the point of the best so far.
    """

    judge: Run
    budgets: list[int]
    worker: Worker

    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        self.candidates = Candidates(planner.setup.catalogue, planner.manifest)
        self.best: dict[int, tuple[float, OperatingPoint]] = {}
        self.tried: set[OperatingPoint] = set()

    @abstractmethod
    def run(self, worker: Worker) -> None:
        """Searches, and validates the points that it finds."""

    @abstractmethod
    def foresee(self) -> list[Job | Step]:
        """About what `run` will do."""

    def _rounds(self, budgets: int, images: int, scales: int) -> list[Job | Step]:
        """`scales` is how many a budget tries first."""
        offered = self.candidates
        tries = {
            "scale": scales,
            "tables": 3 * (offered.first == Jpeg.name),
            "colour": 1.5 * offered.colour,
            "codec": SCALES_FOR_A_BUDGET * (len(offered.codings) - 1),
        }
        return [
            Step(f"runs/{SEARCH}/{name}", offered.first, 0, count * budgets * images)
            for name, count in tries.items()
            if count
        ]

    def _round(self, name: str, candidates: Callable[[int], Points]) -> Points:
        """The best so far for each budget, without repeats."""

        def plan(folder: str) -> Run:
            return self._run(folder, SEARCH, {str(b): candidates(b) for b in self.budgets})

        record = self.worker.measure(f"runs/{SEARCH}/{name}", "val", plan)
        self.judge = record.run  # It may be from an earlier command, with other seeds.
        self.tried.update(record.run.points)
        for budget in map(int, record.run.listed):
            for point in record.run.points_for(str(budget)):
                merit = _merit(record.outcomes("val")[point], self.planner.options.metric)
                if budget not in self.best or merit > self.best[budget][0]:
                    self.best[budget] = merit, point
        return list(dict.fromkeys(point for _, point in self.best.values()))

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
        """Flat tables stand in where the model gives no gradients."""
        full = point.settings.get("subsampling") == "4:4:4"
        tables = self.planner.manifest.spec.trainable and self._fitter.tables(point.scale, full)
        return with_settings(point, tables=tables or FLAT_TABLES)

    @cached_property
    def _fitter(self) -> TableFitter:
        """At the points that are best so far."""
        from vcm_lightning.studies.shrink.tables import TableFitter

        run = replace(self.judge, points=[point for _, point in self.best.values()])
        cli = self.worker.steps.on_cpu(run)
        return TableFitter(cli.model, cli.datamodule, self.candidates.all_scales)

    def _run(self, folder: str, procedure: str, groups: dict[str, Points]) -> Run:
        """The judge's weights, tested at every point of the groups."""
        points = list(dict.fromkeys(point for group in groups.values() for point in group))
        listed = {name: [point.id for point in group] for name, group in groups.items()}
        return replace(self.judge, folder=folder, procedure=procedure, points=points, listed=listed)


def _merit(outcome: Outcome, metric: str | None) -> float:
    """A few changed answers on validation data say little, so by default a loss decides."""
    by_loss = outcome.reference == "pristine" or (outcome.task == "classification" and not metric)
    if by_loss and outcome.loss is not None:
        return -outcome.loss
    return float(outcome.score(metric or outcome.scoring.curve))
