"""The search for a model that may be trained for the points that are found."""

import dataclasses
from typing import TYPE_CHECKING

from msgspec.structs import replace

from vcm_lightning.codecs import Jpeg
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.results.runs import StoredRun
from vcm_lightning.studies.engine.options import several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.progress import Step
from vcm_lightning.studies.shrink.candidates import FLAT_TABLES, SCALES_FOR_A_BUDGET, with_settings
from vcm_lightning.studies.shrink.causes import CAUSES, PROXY, SHRINK
from vcm_lightning.studies.shrink.search import Points, Search
from vcm_lightning.system.files import matching

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker

PROXY_EPOCHS, FRONT_EPOCHS = 8, 20


class TunedSearch(Search):
    """A proxy model has had a short training on points of every kind, and judges them."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        setup = planner.setup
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
        worker.train(self._receivers(front))
        worker.measure(
            f"runs/{CAUSES}/all", "test", lambda folder: self._run(folder, CAUSES, steps)
        )

    def foresee(self) -> list[Job | Step]:
        splits, budgets = self.planner.setup.catalogue.splits, len(self.budgets)
        rounds = self._rounds(budgets, len(splits["val"]), SCALES_FOR_A_BUDGET)
        causes = (1 + len(rounds) * 0.7) * budgets * len(splits["test"])
        last = Step(f"runs/{CAUSES}/all", self.candidates.first, 0, causes)
        return [*rounds, *self._receivers([PRISTINE] * budgets), last]

    def _receivers(self, front: Points) -> list[Job]:
        codec, points = self.candidates.first, [PRISTINE, *front]
        return [
            job
            for proxy in (job.run for job in self.proxies)
            for job in self.planner.universal(
                SHRINK, codec, proxy.seed, proxy.weights, points, FRONT_EPOCHS
            )
            if job.run.variant == proxy.variant
        ]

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
