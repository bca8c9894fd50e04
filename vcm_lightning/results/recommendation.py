"""The cheapest setting that keeps a limit: validation orders the settings, the test certifies them.

Stopping at the first that fails keeps the promise for all at once, as in Learn then Test
(Angelopoulos et al., 2021).
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.results import advice_text
from vcm_lightning.results.bounds import LossBounds
from vcm_lightning.results.records import Records
from vcm_lightning.results.runs import Point
from vcm_lightning.wording import in_points, rounded_up

Meter = Callable[[Point], Outcome | None]
"""Gives a point's test outcome in float32, or None if that has not been measured."""

USUAL_DROP = 1.0


class NoSettingError(VcmError):
    """No setting can be recommended. The message is the advice."""


class Choice(NamedTuple):
    """A pristine point stands for sending the source files.

    Attributes:
        limit: The percentage points that it is certified for, or None if the user named the point.
    """

    point: Point
    limit: float | None


class Advisor:
    def __init__(
        self, records: Records, metric: str | None, max_drop: float | None, meter: Meter
    ) -> None:
        self.records, self.meter = records, meter
        self.metric = records.scoring.by(metric or records.scoring.guard).guard
        self.max_drop: float | None = records.manifest["max_drop"] if max_drop is None else max_drop
        if not 0 <= (self.max_drop or 0) <= 100:
            raise VcmError(f"max_drop: {max_drop} is not between 0 and 100 percentage points")
        self.points = records.points("test")
        whole = [p for p in self.points if "bridge" not in p.record.run.model.get("init_args", {})]
        references = self._settings([point for point in whole if point.quality == PRISTINE])
        if not references:
            raise records.unfinished()
        self.reference = max(references, key=references.__getitem__)
        """The model that validates best on pristine images."""
        tested = np.setdiff1d(self.reference.outcome("test").images, records.images["choosing"])
        self._unseen = np.setdiff1d(tested, records.images.get("leaked", ()))
        self._certifying = self._unseen if len(self._unseen) else tested

    def advice(self) -> str:
        try:
            return self.describe(self.choose())
        except NoSettingError as error:
            return str(error)

    def choose(self, **wanted: object) -> Choice:
        """Among the points with these labels. Naming the quality takes it whatever it loses."""
        wanted = {name: str(value) for name, value in wanted.items() if value is not None}
        settings = self._settings(self._labelled(wanted))
        if "quality" in wanted:
            return Choice(max(settings, key=settings.__getitem__), None)
        if not len(self._unseen):
            raise NoSettingError("No setting: every test image has a look-alike in training.")
        if doubt := advice_text.doubt_of_model(self.bounds):
            raise NoSettingError(f"No setting: {doubt}")
        smaller = {p: score for p, score in settings.items() if wanted or self._saves_bytes(p)}
        order, limit = self._safest_first(smaller), self.max_drop
        if order and limit is None and len(smaller) == len(settings):
            limit = max(USUAL_DROP, self._least_limit(order[0]))
        limit = USUAL_DROP if limit is None else limit
        if kept := list(takewhile(lambda point: self._most_loss(point) <= limit, order)):
            return Choice(kept[-1], limit)
        if len(smaller) < len(settings):
            return Choice(self.reference, limit)
        cause = "The test images are too few" if 100 * self.bounds.least > limit else None
        raise NoSettingError(
            f"No setting can be shown to keep {TITLES[self.metric]} within {in_points(limit)} of "
            f"pristine. The smallest --max_drop that one keeps is {self._least_limit(order[0]):g}. "
            f"{cause or 'Better qualities, fine-tuning or more test images may help'}."
        )

    def quoted(self, point: Point) -> Outcome:
        """The point on the test images that had no part in training it or in ordering it."""
        return (self.meter(point) or point.outcome("test")).only(self._certifying)

    @cached_property
    def bounds(self) -> LossBounds:
        return self._bounds(self.quoted(self.reference))

    def describe(self, choice: Choice) -> str:
        point, limit = choice
        sentences = advice_text.describe(
            self.records,
            point,
            self.reference,
            self.quoted(point),
            self.bounds,
            self._least_limit(point),
        )
        if limit is not None and self.max_drop is None and limit > USUAL_DROP:
            sentences.append(
                f"No setting can be shown to stay within {in_points(USUAL_DROP)}, so the limit is "
                f"{limit:g}: what these images can vouch for at the safest setting."
            )
        if self.meter(point) is None or self.meter(self.reference) is None:
            sentences.append(f"Measured in {self.records.manifest['settings']['precision']}.")
        return " ".join(sentences)

    def _labelled(self, wanted: dict[str, object]) -> list[Point]:
        points = [point for point in self.points if point.quality != PRISTINE]
        for name, value in wanted.items():
            values = [str(self.records.labels(point)[name]) for point in points]
            if value not in values:
                held = ", ".join(dict.fromkeys(values))
                raise VcmError(f"{name}: the study has no result for {value}, only for {held}")
            points = [point for point, v in zip(points, values, strict=True) if v == value]
        if not points:
            raise self.records.unfinished()
        return points

    def _settings(self, points: list[Point]) -> dict[Point, float]:
        """For each setting: its best seed, and its mean over the seeds on validation data."""
        scored: dict[object, dict[Point, float]] = defaultdict(dict)
        for point in points:
            run = point.record.run
            score = float(np.nan_to_num(self._validated(point).score(self.metric)))
            scored[point.procedure, run.codec, run.train_quality, point.quality][point] = score
        return {max(s, key=s.__getitem__): float(np.mean([*s.values()])) for s in scored.values()}

    def _safest_first(self, settings: dict[Point, float]) -> list[Point]:
        """By validation data alone. Each is cheaper than all before it."""
        bounds, curves = self._validation_bounds, defaultdict(list)
        sizes = {point: int(self._validated(point).bits.sum()) for point in settings}
        for point in sorted(settings, key=lambda point: -sizes[point]):
            curves[point.procedure, point.record.run.codec].append(point)
        risks: dict[Point, float] = {}
        for curve in curves.values():
            own = [min(1, bounds.margin(self._validated(p))) - settings[p] for p in curve]
            # Along a curve, fewer bits are not safer. Where they seem so, it is luck.
            risks |= dict(zip(curve, isotonic_regression(own).x.round(9), strict=True))
        order: list[Point] = []
        for point in sorted(settings, key=lambda p: (risks[p], -sizes[p], -settings[p])):
            if not order or sizes[point] < sizes[order[-1]]:
                order.append(point)
        return order

    def _saves_bytes(self, point: Point) -> bool:
        outcome = self._validated(point)
        return bool(
            outcome.bits.sum() < 8 * self.records.images["file_bytes"][outcome.images].sum()
        )

    def _most_loss(self, point: Point) -> float:
        run_length = self._validation_bounds.run_length(self._validated(point))
        return round(100 * self.bounds.most_loss(self.quoted(point), run_length), 6)

    def _least_limit(self, point: Point) -> float:
        return rounded_up(self._most_loss(point))

    def _validated(self, point: Point) -> Outcome:
        if point.record.outcomes("val"):
            return point.outcome("val")
        return point.outcome("test").only(self.records.images["choosing"])

    @cached_property
    def _validation_bounds(self) -> LossBounds:
        return self._bounds(self._validated(self.reference))

    def _bounds(self, reference: Outcome) -> LossBounds:
        groups = self.records.images["groups"][reference.images]
        return LossBounds(reference, self.metric, groups, self.records.blocks(reference.images))
