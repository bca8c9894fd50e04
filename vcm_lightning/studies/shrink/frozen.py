"""The search for a model that stays as it is. It asks the model as little as it can."""

import math
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from vcm_lightning.codecs import Jpeg
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.results.bounds import LossBounds
from vcm_lightning.results.runs import StoredRun
from vcm_lightning.studies.engine.options import several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.shrink.candidates import FLAT_TABLES, with_settings
from vcm_lightning.studies.shrink.causes import SHRINK
from vcm_lightning.studies.shrink.search import Points, Search

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker

BUDGETS, SAMPLE = 6, 128
_WIDEST = 0.75, 0.6  # Of the anchor's largest and smallest files.
_NEAR_THE_LIMIT = 0.8, 0.68, 0.57  # Of the anchor's files that keep it.


class FrozenSearch(Search):
    """Three budgets are searched on a sample. The others take the nearest one's settings."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        chosen = several(planner.options.budgets)
        self.budgets = chosen and self.candidates.budgets(chosen)

    def run(self, worker: Worker) -> None:
        planner, offered = self.planner, self.candidates
        codec, self.worker = offered.first, worker
        [job] = planner.untrained("baseline", codec, planner.seeds[0])
        anchor = StoredRun(worker.folder / job.run.folder, planner.manifest).outcomes("val")
        sample = math.ceil(SAMPLE / anchor[PRISTINE].occupied().mean())
        self.judge = replace(job.run, searched=True, sample=sample)
        chosen = self.budgets
        sizes = [offered.mean_bytes(point) for point in planner.manifest.points(codec)]
        least = 1.1 * offered.least_bytes
        ends = max(_WIDEST[0] * sizes[0], least), max(_WIDEST[1] * sizes[-1], least)
        wide = offered.budgets(chosen or np.geomspace(*ends, BUDGETS).round().astype(int).tolist())
        self.budgets = wide[1::2] if len(wide) > 3 else wide
        self._search(codec)
        near = (
            []
            if chosen
            else [
                round(max(f * b, least))
                for b in self._at_the_limit(anchor)
                for f in _NEAR_THE_LIMIT
            ]
        )
        wide = [b for b in wide if all(abs(math.log(b / other)) > 0.15 for other in near)]
        front = [
            point for budget in sorted(wide + near, reverse=True) for point in self._for(budget)
        ]
        points = [PRISTINE, *dict.fromkeys(front)]
        runs = (planner.run(SHRINK, codec, seed, {}, points) for seed in planner.seeds)
        worker.train([Job(replace(run, weights=job.run.weights, searched=True)) for run in runs])

    def _search(self, codec: str) -> None:
        offered = self.candidates
        self._round("scale", lambda budget: offered.scales(codec, budget)[:2])
        for step in range(2, len(offered.all_scales)):
            if not any(map(self._smaller, self.best)):
                break
            self._round(f"scale{step}", self._smaller)
        if codec == Jpeg.name:
            self._round("tables", self._tables)
        if offered.colour:
            self._round(
                "colour", lambda b: offered.within(b, [replace(self.best[b][1], grey=True)])
            )
        if len(offered.codings) > 1:
            self._round("codec", self._codecs)

    def _smaller(self, budget: int) -> Points:
        """The next scale down, for as long as the smallest so far is the best."""
        best, scales = self.best[budget][1], self.candidates.all_scales
        below = [replace(best, scale=scale) for scale in scales if scale < best.scale]
        return [
            point for point in self.candidates.within(budget, below[:1]) if point not in self.tried
        ]

    def _tables(self, budget: int) -> Points:
        """Networks tend to want more detail and more colour than the eye does."""
        best = self.best[budget][1]
        full = with_settings(best, subsampling="4:4:4") if self.candidates.colour else best
        points = [with_settings(full, tables=FLAT_TABLES), self._fitted(full), self._fitted(best)]
        return self.candidates.within(budget, dict.fromkeys(points))

    def _for(self, budget: int) -> Points:
        nearest = min(self.best, key=lambda searched: abs(math.log(searched / budget)))
        return self.candidates.within(budget, [self.best[nearest][1]])

    def _at_the_limit(self, anchor: dict[OperatingPoint, Outcome]) -> list[float]:
        """About the bytes at which the anchor could be certified, if the user has set a limit."""
        limit, data, pristine = (
            self.planner.options.max_drop,
            self.planner.setup.catalogue,
            anchor[PRISTINE],
        )
        groups = data.groups[pristine.images]
        bounds = LossBounds(pristine, self.planner.manifest.settings.scoring.guard, groups, groups)
        shrinks = math.sqrt(len(groups) / len(data.splits["test"]))
        coded = [outcome for outcome in anchor.values() if outcome.point.codec]
        losses = np.maximum.accumulate(
            [100 * (bounds.loss(o) + shrinks * bounds.margin(o)) for o in coded]
        )
        if limit is None or not limit < losses[-1] < np.inf:
            return []
        return [math.exp(np.interp(limit, losses, [math.log(o.bits.mean() / 8) for o in coded]))]
