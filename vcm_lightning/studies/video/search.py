"""Finds each procedure's operating points on validation footage, a setting at a time."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from vcm_lightning.datasets.sequences import evenly_spaced
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.pipelines import PRISTINE, OperatingPoint, VideoPipeline
from vcm_lightning.results.runs import Run, StoredRun
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.progress import Step
from vcm_lightning.studies.shrink.causes import CAUSES, SEARCH
from vcm_lightning.studies.video.candidates import Candidates, Points, with_video
from vcm_lightning.studies.video.curve import Curve
from vcm_lightning.studies.video.report import BASELINE, SHRINK, STOCK
from vcm_lightning.system.files import exists
from vcm_lightning.video.background import has_background
from vcm_lightning.video.settings import VideoSettings

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker

SAMPLE = 600
"""The most frames that a setting is tried on."""
_BUDGETS, _FRONT, _POINTS_OF_A_CAUSE = 3, 6, 4
_EXPECTED_GAIN = {STOCK: 0.85, SHRINK: 0.35}  # In halvings of the rate of the procedure before.
_RANGE = 1, 12  # The points below the anchor's best that the budgets span.
_LEAST_GAIN = 0.07  # In halvings of the rate. A smaller one is noise.
_NEAR_THE_LIMIT = 1.25, 0.85
_PASSES = {  # About how often each round goes over the sample.
    BASELINE: {"baseline-scale": 16, "baseline-smooth": 4},
    STOCK: {"stock-frames": 10, "stock-scale": 5, "stock-encoder": 5, "stock-filters": 7},
    SHRINK: {"shrink-background": 9, "shrink-scale": 8},
}


class VideoSearch:
    """A round is a run whose `listed` has each budget's candidates. Once written, it stands.

    Rates are log2 of kbit/s. Candidates miss their budget a little, so each is judged by its score
    less what its rate is worth on the anchor's curve.
    """

    worker: Worker

    def __init__(self, planner: Planner, codec: str, limits: VideoSettings) -> None:
        self.planner, self.codec, self.seed = planner, codec, planner.seeds[0]
        self.offered = Candidates(planner.manifest, codec, limits, cache(self._kbps))
        for fps in self.offered.rates:  # Limits that the encoder cannot keep are refused now.
            VideoPipeline(self.offered.plain).options(fps)
        self.metric = planner.manifest.settings.scoring.curve
        self.found: dict[OperatingPoint, tuple[float, float]] = {}
        """The rate and the score of each point that was tried."""

    def run(self, worker: Worker, procedures: set[str]) -> None:
        self.worker = worker
        anchor = self._validate(BASELINE, self._anchor)
        if not procedures & {STOCK, SHRINK}:
            return
        results = {p: self._result(outcome) for p, outcome in anchor.items() if p.codec}
        self.curve, self.pristine = (
            Curve.through([*results.values()]),
            self._score(anchor[PRISTINE]),
        )
        self.levels = np.linspace(*self._range(self.curve), _BUDGETS)
        safe = min(self.curve.scores[-1] - _RANGE[0] / 2, self.pristine + 2 * _RANGE[0])
        good = (point for point in results if results[point][1] >= safe)
        self.safest = self.offered.tuned(min(good, key=results.__getitem__))
        self.budgets = self.levels - _EXPECTED_GAIN[STOCK]
        self.best = [
            self.offered.tuned(min(results, key=lambda point: abs(results[point][0] - level)))
            for level in self.levels
        ]
        offered, _ = self.offered, self._data  # Loaded now, and not by several threads.
        self._round(STOCK, "frames", offered.frame_rates, again=True)
        self._round(STOCK, "scale", offered.scales)
        self._round(STOCK, "encoder", offered.tunings, together=True)
        self._round(STOCK, "filters", lambda p: offered.filters(p) + offered.smoothings(p))
        if STOCK in procedures:
            self._validate(STOCK, lambda: self._front(STOCK))
            spaced = evenly_spaced(range(len(results) > 2, len(results)), _POINTS_OF_A_CAUSE)
            tuned = [self._prepared(offered.tuned([*results][n]), STOCK) for n in spaced]
            self._measure(CAUSES, "encoder", "test", lambda: {"encoder": tuned})
        if SHRINK in procedures:
            own = Curve.through([self.found[point] for point in self.best])
            top, *_, bottom = (own.rate_at(self.curve.score_at(level)) for level in self.levels)
            self.budgets = (
                np.linspace(max(top, bottom + 1), bottom, _BUDGETS) - _EXPECTED_GAIN[SHRINK]
            )
            self._round(SHRINK, "background", self._backgrounds, again=True)
            self._round(SHRINK, "scale", lambda p: offered.scales(p) + offered.next_frame_rates(p))
            self._validate(SHRINK, lambda: self._front(SHRINK))

    def foresee(self, procedures: set[str]) -> list[Job | Step]:
        splits = self.planner.setup.catalogue.splits
        sample, steps = min(SAMPLE, len(splits["val"])), list[Job | Step]()
        for procedure in [name for name in _PASSES if name in procedures]:
            rounds = _PASSES[procedure]
            if procedure == SHRINK and STOCK not in procedures:
                rounds = _PASSES[STOCK] | rounds
            for name, passes in rounds.items():
                steps.append(
                    Step(f"runs/{SEARCH}/{self.codec}-{name}", self.codec, 0, passes * sample)
                )
            run = self._run(procedure, [PRISTINE] * (_FRONT + 2))
            steps.append(Job(run, share=1 if procedure == BASELINE else 0.7))
            if procedure == STOCK:
                tested = _POINTS_OF_A_CAUSE * len(splits["test"])
                steps.append(Step(f"runs/{CAUSES}/{self.codec}-encoder", self.codec, 0, tested))
        return steps

    def _anchor(self) -> Points:
        """Each at the scale that does best for its rate, and smoothed if that pays."""
        offered, qualities = self.offered, self.planner.manifest.codecs[self.codec].qualities
        families = list(self._measure(SEARCH, "baseline-scale", "val", self._grid).values())
        curves = [Curve.through([self.found[point] for point in family]) for family in families]

        def shortfall(place: int, rate: float) -> float:
            return round(max(c.score_at(rate) for c in curves) - curves[place].score_at(rate), 1)

        def at_quality(step: int) -> OperatingPoint:
            column = [family[step] for family in families]
            return min(column, key=lambda p: shortfall(column.index(p), self.found[p][0]))

        def at_rate(rate: float) -> OperatingPoint:
            place = min(range(len(curves)), key=lambda place: shortfall(place, rate))
            quality = np.interp(rate, curves[place].rates, qualities[::-1])
            return replace(families[place][0], quality=round(quality))

        points = list(map(at_quality, range(len(qualities))))
        if not self.planner.options.qualities:  # Then they go where the score falls.
            rates = np.unique([curve.rates for curve in curves])
            best = Curve.through([(r, max(c.score_at(r) for c in curves)) for r in rates])
            rates = np.linspace(*self._range(best), _FRONT)
            points = list(dict.fromkeys([points[0], *map(at_rate, rates)]))
        plain = dict.fromkeys(at_quality(step) for step in (0, len(qualities) // 2, -1))
        smoothed = {"all": offered.possible(with_video(point, smooth=True) for point in plain)}
        tried = self._measure(SEARCH, "baseline-smooth", "val", lambda: smoothed)["all"]
        gains = [self.found[p][1] - self.found[with_video(p, smooth=False)][1] for p in tried]
        places = [point.quality for point in tried]
        return [
            with_video(point, smooth=bool(tried and np.interp(point.quality, places, gains) > 0))
            for point in points
        ]

    def _grid(self) -> dict[str, Points]:
        offered, qualities = self.offered, self.planner.manifest.codecs[self.codec].qualities
        size, model = offered.sizes[-1], self._modules.model.model
        seen = model.seen_size(model.spec.input_size or self._data.catalogue.resize_crop.size(size))
        return {
            str(scale): [replace(offered.plain, scale=scale, quality=q) for q in qualities]
            for scale in offered.anchor_scales(max(seen[0] / size[0], seen[1] / size[1]))
        }

    def _range(self, curve: Curve) -> tuple[float, float]:
        """The rates between which the score falls, to well beyond the user's limit."""
        best, limit = curve.scores[-1], self.planner.options.max_drop or 0
        top, bottom = (
            curve.rate_at(best - _RANGE[0]),
            curve.rate_at(best - max(_RANGE[1], 2 * limit)),
        )
        return min(max(top, bottom + 1.5), curve.rates[-1]), bottom

    def _round(
        self,
        procedure: str,
        name: str,
        others: Callable[[OperatingPoint], Points],
        again: bool = False,
        together: bool = False,
    ) -> None:
        """`again` also moves the best to the budgets. `together` makes one choice for all."""
        budgets = self.budgets

        def candidates() -> dict[str, Points]:
            wanted = [
                (place, self._quick(point, procedure))
                for place, best in enumerate(self.best)
                for point in [best] * again
                + self.offered.possible(p for p in others(best) if p != best)
            ]
            rates = [(point, 2 ** float(budgets[place])) for place, point in wanted]
            points = self.offered.near(rates, reach=again or procedure == SHRINK)
            groups: dict[str, Points] = {str(place): [] for place in range(len(budgets))}
            for (place, _), point in zip(wanted, points, strict=True):
                groups[str(place)].append(point)
            return groups

        groups = self._measure(SEARCH, f"{procedure}-{name}", "val", candidates)
        options = [
            [best] * (not again) + groups[str(place)] for place, best in enumerate(self.best)
        ]
        merits = []
        for points, level in zip(options, self.levels, strict=True):
            rates, scores = np.transpose([self.found[point] for point in points])
            merits.append(scores / self.curve.slope_at(level) - rates)
            merits[-1][0] += _LEAST_GAIN
        merits = [np.mean(merits, axis=0)] * len(merits) if together else merits
        self.best = [points[own.argmax()] for points, own in zip(options, merits, strict=True)]

    def _front(self, procedure: str) -> Points:
        """A safe point, and then each rate with the settings of the nearest budget."""
        winners = {point: self.found[point] for point in self.best}
        own, limit = Curve.through([*winners.values()]), self.planner.options.max_drop
        # It has to fall as far as the anchor's curve does, to be compared with all of that.
        short = (own.scores[0] - self.curve.scores[0]) / self.curve.slope_at(self.levels[-1])
        ends = own.rate_at(self.curve.scores[-1]) + 0.8, own.rates[0] - np.clip(short, 0.4, 1)
        rates = list(np.linspace(*ends, _FRONT))
        if limit:  # The bound on the test footage takes about half of the limit.
            crossing = own.rate_at(self.pristine - limit / 2)
            near = [crossing + math.log2(share) for share in _NEAR_THE_LIMIT]
            rates = near + [r for r in rates if min(abs(r - other) for other in near) > 0.25]
        wanted = [
            (min(winners, key=lambda point: abs(winners[point][0] - rate)), 2**rate)
            for rate in sorted(rates, reverse=True)
        ]
        points = [self.safest, *self.offered.near(wanted, reach=True)]
        return list(dict.fromkeys(self._prepared(point, procedure) for point in points))

    def _backgrounds(self, point: OperatingPoint) -> Points:
        return self.offered.backgrounds(point) if self._has_background else []

    @cached_property
    def _has_background(self) -> bool:
        """Without one, the filter could win only by chance."""
        return has_background(map(self._data.catalogue.read, self._data.parts("val")))

    def _prepared(self, point: OperatingPoint, procedure: str) -> OperatingPoint:
        return self.offered.with_preset(point, real_time=procedure == SHRINK)

    def _quick(self, point: OperatingPoint, procedure: str) -> OperatingPoint:
        """For comparing candidates: its preset is never slower than the default."""
        encoder, point = self.offered.encoder, self._prepared(point, procedure)
        presets = point.settings.get("preset", encoder.preset), encoder.preset
        return self.offered.with_settings(point, preset=min(presets, key=encoder.presets.index))

    def _validate(
        self, procedure: str, find: Callable[[], Points]
    ) -> dict[OperatingPoint, Outcome]:
        run = self._run(procedure, [PRISTINE])
        folder = self.worker.folder / run.folder
        if exists(folder / "run.json"):
            run = StoredRun(folder, self.planner.manifest).run
        else:
            run = self._run(procedure, [PRISTINE] * (procedure == BASELINE) + find())
        self.worker.train([Job(run)])
        return StoredRun(folder, self.planner.manifest).outcomes("val")

    def _measure(
        self, kind: str, name: str, split: str, find: Callable[[], dict[str, Points]]
    ) -> dict[str, Points]:
        def plan(folder: str) -> Run:
            groups = find()
            points = list(dict.fromkeys(point for group in groups.values() for point in group))
            listed = {key: [point.id for point in group] for key, group in groups.items()}
            sample = SAMPLE if split == "val" else None
            run = self._run(kind, [PRISTINE])
            return replace(run, folder=folder, points=points, listed=listed, sample=sample)

        record = self.worker.measure(f"runs/{kind}/{self.codec}-{name}", split, plan)
        if split == "val":
            self.found |= {p: self._result(o) for p, o in record.outcomes(split).items()}
        return {key: record.run.points_for(key) for key in record.run.listed}

    def _run(self, procedure: str, points: Points) -> Run:
        run = self.planner.run(procedure, self.codec, self.seed, {}, points)
        return replace(run, weights=self.planner.manifest.start, searched=True)

    def _result(self, outcome: Outcome) -> tuple[float, float]:
        return math.log2(outcome.kbps()), self._score(outcome)

    def _score(self, outcome: Outcome) -> float:
        score = outcome.score(self.metric) if outcome.loss is None else 1 - outcome.loss
        return 100 * float(np.nan_to_num(score))

    def _kbps(self, point: OperatingPoint) -> float:
        data = self._data
        streams = [data.stream(point, part) for part in data.parts("val")]
        seconds = sum(
            data.catalogue.timeline[data.catalogue.frames_of(s.part), 2].sum() for s in streams
        )
        return float(sum(stream.bits.sum() for stream in streams) / seconds / 1000)

    @cached_property
    def _modules(self) -> Any:
        cli = self.worker.steps.on_cpu(replace(self._run(SEARCH, [PRISTINE]), sample=SAMPLE))
        cli.model.build(cli.datamodule.catalogue, "test")
        return cli

    @property
    def _data(self) -> Any:
        return self._modules.datamodule
