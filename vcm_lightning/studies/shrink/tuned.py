"""The search for a model that may be trained for the points that are found."""

import dataclasses
from itertools import chain
from typing import TYPE_CHECKING

from msgspec.structs import replace

from vcm_lightning.codecs import Jpeg
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import StoredRun
from vcm_lightning.studies.engine.options import several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.progress import Step
from vcm_lightning.studies.shrink.candidates import FLAT_TABLES, SCALES_FOR_A_BUDGET, with_settings
from vcm_lightning.studies.shrink.causes import CAUSES, PROXY, SHRINK
from vcm_lightning.studies.shrink.descent import dedicated, descent, least_loss
from vcm_lightning.studies.shrink.search import Points, Search
from vcm_lightning.system.files import matching

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker

PROXY_EPOCHS, LATER_EPOCHS = 8, 5
LEAST_POINTS = 4
"""As many as a BD-rate usually has."""
FAR_BEYOND_THE_LIMIT = 3  # Percentage points, on top of twice the limit.


class TunedSearch(Search):
    """A proxy model has had a short training on points of every kind, and judges them."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        setup = planner.setup
        self.budgets = self.candidates.budgets(several(setup.options.budgets))
        if earlier := matching(setup.folder, f"runs/{PROXY}/*/run.json"):
            run = StoredRun(earlier[0].parent, setup.manifest).run
            seed, points = run.seed, run.points
        else:
            seed = planner.seeds[0]
            points = [PRISTINE, *self.candidates.of_every_kind(self.budgets)]
        first = self.candidates.first
        self.proxy = _as_proxy(next(planner.universal(PROXY, first, seed, points, PROXY_EPOCHS)))
        self.judge = self.proxy.run

    @property
    def epochs(self) -> int:
        """All that one seed trains for, if every budget gives a point."""
        stages = self._descent([PRISTINE] * len(self.budgets))
        return self.proxy.epochs + sum(stage[0].epochs for stage in stages)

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
                self.budgets = list(self.best)  # An earlier command's stand.
        self._train(front)
        worker.measure(
            f"runs/{CAUSES}/all", "test", lambda folder: self._run(folder, CAUSES, steps)
        )

    def foresee(self) -> list[Job | Step]:
        splits, budgets = self.planner.setup.catalogue.splits, len(self.budgets)
        rounds = self._rounds(budgets, len(splits["val"]), SCALES_FOR_A_BUDGET)
        causes = (1 + len(rounds) * 0.7) * budgets * len(splits["test"])
        last = Step(f"runs/{CAUSES}/all", self.candidates.first, 0, causes)
        return [*rounds, *chain(*self._descent([PRISTINE] * budgets)), last]

    def _train(self, front: Points) -> None:
        """It stops where the points have fallen far beyond the user's limit.

        A curve needs each point from every seed, so those of earlier commands go along.
        """
        folder, limit = self.worker.folder, self.planner.manifest.max_drop
        fitted = [r.run for r in StudyFolder(folder).all if r.run.procedure == SHRINK and r.fit]
        begun = {(run.variant, run.seed) for run in fitted}
        # A folder from before version 0.7 may have one model for all the points.
        shared = {(run.variant, run.seed) for run in fitted if run.place is None}
        asked = {(job.run.variant, job.run.seed) for job in self._descent(front)[0]}
        wanted = (asked | begun) - shared
        least = max([LEAST_POINTS, *((run.place or 0) + 1 for run in fitted)])
        for place, stage in enumerate(self._descent(front, sorted({seed for _, seed in wanted}))):
            if limit is not None and place >= least:
                loss = least_loss(StudyFolder(folder), [front[place - 1]])
                if loss > 2 * limit + FAR_BEYOND_THE_LIMIT:
                    break
            self.worker.train([job for job in stage if (job.run.variant, job.run.seed) in wanted])

    def _descent(self, front: Points, seeds: list[int] | None = None) -> list[list[Job]]:
        planner, config = self.planner, dedicated(self.planner)
        return descent(planner, seeds or planner.seeds, front, lambda _: config, LATER_EPOCHS)

    def _tables(self, budget: int) -> Points:
        """Flatter tables spend more on detail, so the scale below may now do better."""
        best, scales = self.best[budget][1], self.candidates.all_scales
        near = [replace(best, scale=scale) for scale in scales[scales.index(best.scale) :][:2]]
        flat = with_settings(best, tables=FLAT_TABLES)
        return self.candidates.within(budget, [flat, *map(self._fitted, near)])


def _as_proxy(job: Job) -> Job:
    """It has no results, nor statistics for each point, as it must judge new ones too."""
    assert job.fit is not None
    fit = job.fit | {"trainer": job.fit["trainer"] | {"callbacks": []}}
    return dataclasses.replace(job, run=replace(job.run, listed={}), fit=fit)
