"""The search for a model that stays as it is. It asks the model as little as it can."""

import math
from bisect import bisect_left, bisect_right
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
from vcm_lightning.studies.engine.progress import Step
from vcm_lightning.studies.shrink.candidates import FLAT_TABLES, with_settings
from vcm_lightning.studies.shrink.causes import SEARCH, SHRINK
from vcm_lightning.studies.shrink.search import Points, Search
from vcm_lightning.system.files import digest

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker

BUDGETS, SAMPLE = 6, 128
_WIDEST = 0.75, 0.6  # Of the anchor's largest and smallest files.
_NEAR_THE_LIMIT = 0.92, 0.78, 0.66  # Of the anchor's files that keep it.


class FrozenSearch(Search):
    """Three budgets are searched on a sample. The others choose among their settings."""

    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self.chosen = several(planner.options.budgets)
        self.wide = self.budgets = self.candidates.budgets(self.chosen or self._usual_budgets())

    def run(self, worker: Worker) -> None:
        planner, codec, self.worker = self.planner, self.candidates.first, worker
        [job] = planner.untrained("baseline", codec, planner.seeds[0])
        anchor = StoredRun(worker.folder / job.run.folder, planner.manifest).outcomes("val")
        sample = math.ceil(SAMPLE / anchor[PRISTINE].occupied().mean())
        self.judge = replace(job.run, searched=True, sample=sample)
        self.budgets = self.wide[1::2] if len(self.wide) > 3 else self.wide
        self._search(codec)
        near = [] if self.chosen else self._near_the_limit(anchor)
        wide = [b for b in self.wide if all(abs(math.log(b / other)) > 0.15 for other in near)]
        front = self._fill_in(sorted(wide + near, reverse=True))
        points = [PRISTINE, *dict.fromkeys(front)]
        runs = (planner.run(SHRINK, codec, seed, {}, points) for seed in planner.seeds)
        worker.train([Job(replace(run, weights=job.run.weights, searched=True)) for run in runs])

    def foresee(self) -> list[Job | Step]:
        planner, codec = self.planner, self.candidates.first
        images = min(SAMPLE, len(planner.setup.catalogue.splits["val"]))
        points = [PRISTINE] * (2 + len(self.wide))
        return [
            *self._rounds(min(3, len(self.wide)), images, 3),
            Step(f"runs/{SEARCH}/between", codec, 0, len(self.wide) * images),
            *(Job(planner.run(SHRINK, codec, seed, {}, points)) for seed in planner.seeds),
        ]

    def _usual_budgets(self) -> list[int]:
        offered = self.candidates
        anchors = self.planner.manifest.points(offered.first)
        ends = np.multiply(_WIDEST, [offered.mean_bytes(anchors[place]) for place in (0, -1)])
        first, last = ends.clip(1.1 * offered.least_bytes)
        return np.geomspace(first, last, BUDGETS).round().astype(int).tolist()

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

    def _fill_in(self, budgets: list[int]) -> Points:
        """The model is asked only about budgets whose searched neighbours differ."""
        searched, offered = sorted(self.best), self.candidates
        options = {}
        for budget in budgets:
            below, above = bisect_right(searched, budget) - 1, bisect_left(searched, budget)
            nearest = (searched[place] for place in (below, above) if 0 <= place < len(searched))
            winners = [self.best[other][1] for other in nearest]
            if len(set(scales := [point.scale for point in winners])) > 1:
                between = (
                    scale for scale in offered.all_scales if min(scales) < scale < max(scales)
                )
                winners += [replace(winners[-1], scale=scale) for scale in between]
            options[budget] = list(dict.fromkeys(offered.within(budget, winners)))
        self.budgets = [budget for budget in budgets if len(options[budget]) > 1]
        # Another limit gives other budgets, and so another round.
        self._round(f"between-{digest(self.budgets)[:6]}", options.__getitem__)
        chosen = options | {budget: [self.best[budget][1]] for budget in self.budgets}
        return [point for budget in budgets for point in chosen[budget]]

    def _near_the_limit(self, anchor: dict[OperatingPoint, Outcome]) -> list[int]:
        """More budgets where the advice is likely to fall, if the user has set a limit."""
        limit, data = self.planner.options.max_drop, self.planner.setup.catalogue
        metric, groups = (
            self.planner.manifest.settings.scoring.guard,
            data.groups[data.splits["val"]],
        )
        bounds = LossBounds(anchor[PRISTINE], metric, groups, groups)
        on_the_test = math.sqrt(len(groups) / len(data.splits["test"]))
        coded = [outcome for outcome in anchor.values() if outcome.point.codec]
        losses = [100 * (bounds.loss(one) + on_the_test * bounds.margin(one)) for one in coded]
        if limit is None or not limit < max(losses) < np.inf:
            return []
        sizes = np.log([outcome.bits.mean() / 8 for outcome in coded])
        size = np.exp(np.interp(limit, np.maximum.accumulate(losses), sizes))
        return [round(share * size) for share in _NEAR_THE_LIMIT]
