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
from vcm_lightning.metrics.scores import AGREEMENT, TITLES
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.results import advice_text
from vcm_lightning.results.bounds import LossBounds
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import Result
from vcm_lightning.results.wording import in_points, rounded_up

Meter = Callable[[Result], Outcome | None]
"""Gives a point's test outcome in float32, or None if that has not been measured."""

USUAL_DROP = 1.0


class NoSettingError(VcmError):
    """No setting can be recommended. The message is the advice."""


class Choice(NamedTuple):
    """A pristine point stands for sending the source files.

    Attributes:
        limit: The percentage points that it is certified for, or None if the user named the point.
        runner_up: Beside the source files: the safest setting that is smaller.
    """

    result: Result
    limit: float | None
    runner_up: Result | None = None


class Advisor:
    def __init__(
        self, study: StudyFolder, metric: str | None, max_drop: float | None, meter: Meter
    ) -> None:
        self.study, self.meter = study, meter
        self.metric = study.scoring.by(metric or study.scoring.guard).guard
        self.max_drop: float | None = study.manifest.max_drop if max_drop is None else max_drop
        if not 0 <= (self.max_drop or 0) <= 100:
            raise VcmError(f"max_drop: {max_drop} is not between 0 and 100 percentage points")
        self.results = study.results("test")
        whole = [result for result in self.results if not result.is_split]
        references = self._settings([result for result in whole if result.point == PRISTINE])
        if not references:
            raise study.unfinished()
        self.reference = max(references, key=references.__getitem__)
        """The model that validates best on pristine images."""
        tested = np.setdiff1d(self.reference.outcome("test").images, study.images["choosing"])
        self._unseen = np.setdiff1d(tested, study.images.get("leaked", ()))
        self._certifying = self._unseen if len(self._unseen) else tested

    def advice(self) -> str:
        try:
            return self.describe(self.choose())
        except NoSettingError as error:
            return str(error)

    @cached_property
    def recommended(self) -> Choice | None:
        try:
            return self.choose()
        except NoSettingError:
            return None

    def choose(self, **wanted: object) -> Choice:
        """Among the points with these labels. Naming one takes it whatever it loses."""
        wanted = {name: str(value) for name, value in wanted.items() if value is not None}
        settings = self._settings(self._labelled(wanted))
        if wanted.keys() & {"quality", "point"}:
            return Choice(max(settings, key=settings.__getitem__), None)
        if not len(self._unseen):
            raise NoSettingError("No setting: every test image has a look-alike in training.")
        if doubt := advice_text.doubt_of_model(self.bounds):
            raise NoSettingError(f"No setting: {doubt}")
        smaller = {p: score for p, score in settings.items() if wanted or self._saves_bytes(p)}
        order, limit = self._safest_first(smaller), self.max_drop
        if limit is None:
            limit = max(USUAL_DROP, self._least_limit(self._safest_first(settings)[0]))
        if self.metric == AGREEMENT and (
            doubt := advice_text.too_little_to_compare(self.bounds.reference, limit)
        ):
            raise NoSettingError(f"No setting: {doubt}")
        if kept := list(takewhile(lambda result: self._most_loss(result) <= limit, order)):
            return Choice(kept[-1], limit)
        cause = "The test images are too few" if 100 * self.bounds.least > limit else None
        if len(smaller) < len(settings) or (
            not (wanted or cause) and any(map(_is_near_lossless, settings))
        ):
            return Choice(self.reference, limit, order[0] if order else None)
        raise NoSettingError(
            f"No setting can be shown to keep {TITLES[self.metric]} within {in_points(limit)} of "
            f"pristine. The smallest --max_drop that one keeps is {self._least_limit(order[0]):g}. "
            f"{cause or 'Better qualities, fine-tuning or more test images may help'}."
        )

    def certified(self, result: Result) -> Outcome:
        """As `quoted`, but in the study's own precision, which needs no further run."""
        return result.outcome("test").only(self._certifying)

    def quoted(self, result: Result) -> Outcome:
        """The point on the test images that had no part in training it or in ordering it."""
        return (self.meter(result) or result.outcome("test")).only(self._certifying)

    @cached_property
    def bounds(self) -> LossBounds:
        return self._bounds(self.quoted(self.reference))

    def describe(self, choice: Choice) -> str:
        result, limit, runner_up = choice
        sentences = advice_text.describe(
            self.study,
            result,
            self.reference,
            self.quoted(result),
            self.bounds,
            self._least_limit(result),
        )
        if runner_up:
            sentences.append(
                f"With --max_drop {self._least_limit(runner_up):g}, "
                f"{advice_text.size_in_words(self.quoted(runner_up))} would do."
            )
        if result.point.codec and self.max_drop is None and (limit or 0) > USUAL_DROP:
            sentences.append(
                f"No setting can be shown to stay within {in_points(USUAL_DROP)}, so the limit is "
                f"{limit:g}: the least that the test data can show for any setting."
            )
        if self.meter(result) is None or self.meter(self.reference) is None:
            sentences.append(f"Measured in {self.study.settings.precision}.")
        return " ".join(sentences)

    def _labelled(self, wanted: dict[str, object]) -> list[Result]:
        results = [result for result in self.results if result.point.codec]
        for name, value in wanted.items():
            values = [str(self.study.labels(result)[name]) for result in results]
            if value not in values:
                held = ", ".join(dict.fromkeys(values))
                raise VcmError(f"{name}: the study has no result for {value}, only for {held}")
            results = [result for result, v in zip(results, values, strict=True) if v == value]
        if not results:
            raise self.study.unfinished()
        return results

    def _settings(self, results: list[Result]) -> dict[Result, float]:
        """For each setting: its best seed, and its mean over the seeds on validation data."""
        scored: dict[object, dict[Result, float]] = defaultdict(dict)
        for result in results:
            run = result.run
            score = float(np.nan_to_num(self._validated(result).score(self.metric)))
            scored[result.procedure, run.codec, run.train_quality, result.point][result] = score
        return {max(s, key=s.__getitem__): float(np.mean([*s.values()])) for s in scored.values()}

    def _safest_first(self, settings: dict[Result, float]) -> list[Result]:
        """By validation data alone. Each is cheaper than all before it."""
        bounds, curves = self._validation_bounds, defaultdict(list)
        sizes = {result: int(self._validated(result).bits.sum()) for result in settings}
        for result in sorted(settings, key=lambda result: -sizes[result]):
            curves[result.procedure, result.run.codec].append(result)
        risks: dict[Result, float] = {}
        for curve in curves.values():
            own = [min(1, bounds.margin(self._validated(p))) - settings[p] for p in curve]
            # Along a curve, fewer bits are not safer. Where they seem so, it is luck.
            risks |= dict(zip(curve, isotonic_regression(own).x.round(9), strict=True))
        order: list[Result] = []
        for result in sorted(settings, key=lambda p: (risks[p], -sizes[p], -settings[p])):
            if not order or sizes[result] < sizes[order[-1]]:
                order.append(result)
        return order

    def _saves_bytes(self, result: Result) -> bool:
        outcome = self._validated(result)
        return bool(outcome.bits.sum() < 8 * self.study.images["file_bytes"][outcome.images].sum())

    def _most_loss(self, result: Result) -> float:
        run_length = self._validation_bounds.run_length(self._validated(result))
        return round(100 * self.bounds.most_loss(self.quoted(result), run_length), 6)

    def _least_limit(self, result: Result) -> float:
        return rounded_up(self._most_loss(result))

    def _validated(self, result: Result) -> Outcome:
        if result.record.outcomes("val"):
            return result.outcome("val")
        return result.outcome("test").only(self.study.images["choosing"])

    @cached_property
    def _validation_bounds(self) -> LossBounds:
        return self._bounds(self._validated(self.reference))

    def _bounds(self, reference: Outcome) -> LossBounds:
        groups = self.study.images["groups"][reference.images]
        return LossBounds(reference, self.metric, groups, self.study.blocks(reference.images))


def _is_near_lossless(result: Result) -> bool:
    """Above such a setting there are only the source files."""
    scale = result.point.quality_scale
    return scale.distortion_rank(result.point.quality) <= scale.distortion_rank(scale.high)
