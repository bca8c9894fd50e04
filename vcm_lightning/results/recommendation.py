"""The cheapest setting that is accurate enough, chosen on validation data and put in words."""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.results.records import Records
from vcm_lightning.results.resampling import interval_around, resampling_weights
from vcm_lightning.results.runs import Point
from vcm_lightning.wording import in_points, percent, sent_size

Meter = Callable[[Point], Outcome | None]
"""Gives a point's test outcome in float32, or None if that has not been measured."""

_ROUNDING = 1e-9


class NoSettingError(VcmError):
    """No setting can be recommended. The message is the advice."""


class Advisor:
    def __init__(
        self, records: Records, metric: str | None, max_drop: float | None, meter: Meter
    ) -> None:
        self.records, self.meter = records, meter
        self.metric = metric or records.scoring.guard
        self.max_drop: float = records.manifest["max_drop"] if max_drop is None else max_drop
        if self.metric not in records.scoring.metrics:
            raise VcmError(f"metric: {metric!r} is not one of {', '.join(records.scoring.metrics)}")
        if not 0 <= self.max_drop <= 100:
            raise VcmError(f"max_drop: {max_drop} is not between 0 and 100 percentage points")
        self.title = TITLES[self.metric]
        self.points = records.points("test")
        references = self._settings([p for p in self.points if p.quality == PRISTINE])
        if not references:
            raise records.unfinished()
        self.pristine_score, self.reference = max(references, key=lambda setting: setting[0])

    def advice(self) -> str:
        try:
            return self.describe(self.choose())
        except NoSettingError as error:
            return str(error)

    def choose(self, **wanted: object) -> Point:
        """Among the points with these labels. Naming the quality takes it whatever it loses."""
        points = [point for point in self.points if point.quality != PRISTINE]
        wanted = {name: str(value) for name, value in wanted.items() if value is not None}
        for name, value in wanted.items():
            values = [str(self.records.labels(point)[name]) for point in points]
            if value not in values:
                held = ", ".join(dict.fromkeys(values))
                raise VcmError(f"{name}: the study has no result for {value}, only for {held}")
            points = [point for point, v in zip(points, values, strict=True) if v == value]
        settings = self._settings(points)
        if "quality" in wanted:
            return max(settings, key=lambda setting: setting[0])[1]
        self._require_enough_images()
        floor = self.pristine_score - self.max_drop / 100 - _ROUNDING
        if good := [(score, point) for score, point in settings if score >= floor]:
            return min(good, key=lambda s: (self._choosing(s[1]).bits.sum(), -s[0]))[1]
        score, nearest = max(settings, key=lambda setting: setting[0])
        raise NoSettingError(
            f"No tested setting is good enough: none keeps {self.title} within "
            f"{in_points(self.max_drop)} of pristine. The nearest, {self._name(nearest)}, loses "
            f"{100 * (self.pristine_score - score):.1f} on the images used for choosing. Try "
            "better qualities or fine-tuning, or allow a larger drop."
        )

    def quoted(self, point: Point) -> Outcome:
        """The point on test images that had no part in choosing it."""
        outcome = self.meter(point) or point.outcome("test")
        return outcome.only(np.setdiff1d(outcome.images, self.records.images["choosing"]))

    def describe(self, point: Point) -> str:
        outcome, pristine = self.quoted(point), self.quoted(self.reference)
        count, facts = len(outcome.images), self.records.images
        weights = resampling_weights(facts["groups"][outcome.images])
        score, reference = float(outcome.score(self.metric)), float(pristine.score(self.metric))
        resampled = outcome.score(self.metric, weights)
        low, high = interval_around(score, resampled)
        # Resampling cannot see errors that did not happen; the rule of three allows for them.
        unseen = 3 / len(np.unique(facts["groups"][outcome.images]))
        low, high = np.clip([min(low, score - unseen), max(high, score + unseen)], 0, 1)
        drop, drops = reference - score, pristine.score(self.metric, weights) - resampled
        worst_drop = min(reference, max(interval_around(drop, drops)[1], drop + unseen))
        sizes = outcome.bits / 8
        change = sizes.sum() / facts["file_bytes"][outcome.images].sum() - 1
        other = self.reference.procedure != point.procedure
        whose = f" for {self._model(self.reference)}" * other
        sentences = [
            f"Use {self._name(point)}, for {sent_size(self.records.manifest['data'])}.",
            f"On {count:,} test images, {self.title} is {percent(score)} (95% interval "
            f"{percent(low)} to {percent(high)}), against {percent(reference)}{whose} on "
            "pristine images.",
            f"An image takes {sizes.mean():,.0f} bytes on average and "
            f"{np.percentile(sizes, 95):,.0f} at the 95th percentile, {percent(abs(change))} "
            f"{'more' if change > 0 else 'less'} than the source files.",
            self._worst_class(outcome, pristine),
        ]
        if 100 * drop > self.max_drop + _ROUNDING:
            sentences.append(
                f"Take care: on the test images it loses {100 * drop:.1f} points, "
                f"more than the {self.max_drop:g} allowed."
            )
        elif 100 * worst_drop > self.max_drop:
            sentences.append(
                f"The test images leave room for a loss of up to {100 * worst_drop:.1f} points."
            )
        if self.meter(point) is None or self.meter(self.reference) is None:
            sentences.append(f"Measured in {self.records.manifest['settings']['precision']}.")
        return " ".join(sentences)

    def _choosing(self, point: Point) -> Outcome:
        half = self.records.images["choosing"]
        return (
            point.outcome("val")
            if point.record.outcomes("val")
            else point.outcome("test").only(half)
        )

    def _settings(self, points: list[Point]) -> list[tuple[float, Point]]:
        """For each setting: its mean over the seeds on validation data, and its best seed."""
        scored = defaultdict(list)
        for point in points:
            run = point.record.run
            score = float(np.nan_to_num(self._choosing(point).score(self.metric)))
            scored[point.procedure, run.codec, run.train_quality, point.quality].append(
                (score, point)
            )
        return [
            (float(np.mean([score for score, _ in seeds])), max(seeds, key=lambda s: s[0])[1])
            for seeds in scored.values()
        ]

    def _require_enough_images(self) -> None:
        count = len(self._choosing(self.reference).images)
        needed = math.ceil(100 / max(self.max_drop, 1))
        if count < needed:
            raise NoSettingError(
                f"There are too few images to tell: seeing a loss of {in_points(self.max_drop)} "
                f"takes at least {needed} images to choose on, and this study has {count}."
            )

    def _name(self, point: Point) -> str:
        return f"{self.records.sender_label(self.records.sender(point))} with {self._model(point)}"

    def _model(self, point: Point) -> str:
        run, model = point.record.run, f"the {point.procedure} model"
        if run.train_quality in (None, self.records.sender(point).quality):
            return model
        return f"{model} trained at {self.records.setting(run.codec, run.train_quality)}"

    def _worst_class(self, outcome: Outcome, pristine: Outcome) -> str:
        name, per_class = self.records.scoring.per_class
        before, after = per_class(pristine.counts()), per_class(outcome.counts())
        worst = int(np.nan_to_num(before - after).argmax())
        if not before[worst] > after[worst]:
            return "No class does worse than on pristine images."
        return (
            f"The class that suffers most is {outcome.classes[worst]}: its {name} falls "
            f"from {percent(before[worst])} to {percent(after[worst])}."
        )
