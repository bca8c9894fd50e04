"""A study's folder, as everything downstream reads it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs import Learned
from vcm_lightning.datasets.sequences import sequences
from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.outcome_file import load_outcomes
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.precision import Floats
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.results.manifest import MANIFEST, Manifest
from vcm_lightning.results.resampling import blocks_of, stretches_of
from vcm_lightning.results.runs import EVIDENCE_VERSION, Result, Run, StoredRun
from vcm_lightning.results.selection import best_variant, dominated, whole_curves
from vcm_lightning.system.files import damage_named, exists, is_file, matching, read_json

IMAGE_FACTS, FIDELITY = "images.npz", "evidence/points.json"


class StudyFolder:
    """What the folder held when this was made."""

    def __init__(self, folder: Path) -> None:
        if not is_file(folder / MANIFEST):
            raise VcmError(f"{folder}: not a study's folder (it has no {MANIFEST})")
        self.folder, self.manifest = folder, Manifest.read(folder)
        self.settings, self.scoring = self.manifest.settings, self.manifest.settings.scoring
        self.procedures, self.codecs = self.manifest.procedures, list(self.manifest.codecs)
        self._stretches: dict[bytes, NDArray[np.integer]] = {}
        labels = matching(folder, "runs/*/*/run.json")
        self.all = sorted((StoredRun(p.parent, self.manifest) for p in labels), key=self._order)

    @cached_property
    def images(self) -> dict[str, NDArray]:
        """For each image: its `names`, `groups` and `file_bytes`. Also `choosing` and `leaked`."""
        path = self.folder / IMAGE_FACTS
        with damage_named(path, "run the study again"), np.load(path) as stored:
            return dict(stored)

    @cached_property
    def fidelity(self) -> dict[str, dict[str, float]]:
        """`psnr` and `ms_ssim` by the id of a point, where they have been measured."""
        path = self.folder / FIDELITY
        with damage_named(path, "delete it to measure again"):
            return dict(read_json(path, EVIDENCE_VERSION)["points"]) if exists(path) else {}

    def blocks(self, images: NDArray[np.integer]) -> NDArray[np.integer]:
        if not self.manifest.data.video:
            return blocks_of(images, self.images["groups"], self._sequences)
        if (key := images.tobytes()) not in self._stretches:
            self._stretches[key] = stretches_of(self.images["timeline"][images], self._loss(images))
        return self._stretches[key]

    def _loss(self, images: NDArray[np.integer]) -> Callable[[Floats], Floats] | None:
        """Of a middling setting on these frames, for any weighting of them."""
        for split, record in product(("test", "val"), self.all):
            outcomes = (
                list(record.outcomes(split).values())
                if record.run.procedure == self.manifest.anchor
                else []
            )
            if outcomes and np.array_equal(outcomes[0].images, images):
                break
        else:
            return None
        metric, pristine, middle = self.scoring.guard, outcomes[0], outcomes[len(outcomes) // 2]
        return lambda weights: pristine.score(metric, weights) - middle.score(metric, weights)

    def describe(self, point: OperatingPoint) -> str:
        """Such as "jpeg at Q 30", with whatever else sets it apart."""
        if point.codec == Learned.name:
            return f"the learned codec for {point.setting}"
        changes = ", ".join(point.changes(self.manifest.coding(str(point.codec)).settings))
        return f"{point.codec} at {point.setting}" + f" ({changes})" * bool(changes)

    def labels(self, result: Result) -> dict[str, Any]:
        """As result files name it."""
        run, point = result.run, result.point
        coding = self.manifest.coding(point.codec or run.codec, run.procedure)
        return {
            "procedure": result.procedure,
            "codec": point.codec or run.codec,
            "seed": run.seed,
            "variant": "; ".join([run.variant, *point.changes(coding.settings) * run.searched]),
            "quality": point.quality_label,
            "encoder": coding.encoder,
            "point": point.id,
        }

    def first_seeds(self) -> dict[str, StoredRun]:
        """For each procedure, the first of its runs that tested every quality."""
        found: dict[str, StoredRun] = {}
        for result in self.results("test"):
            if result.run.train_quality is None:
                found.setdefault(result.procedure, result.record)
        return found

    def in_float32(self, result: Result) -> Outcome | None:
        """The test outcome in float32, if that has been measured."""
        if self.settings.precision == "32-true":
            return result.outcome("test")
        path = self.folder / result.float32_folder / "test.npz"
        return load_outcomes(path, [result.point])[result.point] if exists(path) else None

    @cached_property
    def chosen(self) -> list[StoredRun]:
        """The runs of each procedure's best variant on validation data."""
        families = defaultdict(list)
        for record in self.all:
            families[record.run.procedure, record.run.codec].append(record)
        best = {key: best_variant(family, self.manifest) for key, family in families.items()}
        return [r for r in self.all if r.run.variant == best[r.run.procedure, r.run.codec]]

    def results(self, split: str, every_variant: bool = False) -> list[Result]:
        """In the order of the procedures, then of the codecs."""
        return [
            Result(procedure, record, point)
            for procedure in self.procedures
            for record in (self.all if every_variant else self.chosen)
            for point in record.run.points_for(procedure)
            if point in record.outcomes(split)
            and not (split == "test" and point in self._off_the_front.get(procedure, ()))
        ]

    def runs_to_test(self) -> list[Run]:
        """Those of the chosen ones that have a point to report."""
        return [
            run
            for run in (record.run for record in self.chosen)
            if run.procedure in self.procedures
            and set(run.points) - self._off_the_front.get(run.procedure, set())
        ]

    def unfinished(self) -> VcmError:
        return VcmError(f"{self.folder}: has no results yet; run the study again to finish it")

    def tested(self, procedure: str, codec: str) -> list[Result]:
        return [r for r in self.results("test") if (r.procedure, r.run.codec) == (procedure, codec)]

    def curves(self, procedure: str, codec: str) -> dict[int, list[Result]]:
        return whole_curves(self.tested(procedure, codec), self.manifest)

    @cached_property
    def _sequences(self) -> list[list[int]]:
        return sequences(list(self.images.get("names", ())))

    @cached_property
    def _off_the_front(self) -> dict[str, set[OperatingPoint]]:
        """Of the points that a search found, only the best are reported."""
        seeds: dict[str, dict[int, dict[OperatingPoint, Outcome]]] = defaultdict(dict)
        for record in self.chosen if not self.manifest.data.video else ():
            run = record.run
            if run.searched and (PRISTINE in run.points or run.place) and record.outcomes("val"):
                seeds[run.procedure].setdefault(run.seed, {}).update(record.outcomes("val"))
        metrics = [self.scoring.curve, self.scoring.guard]
        return {name: dominated([*ours.values()], metrics) for name, ours in seeds.items()}

    def _order(self, record: StoredRun) -> tuple[int, str, int, int]:
        run = record.run
        rank = [None, *self.manifest.codecs[run.codec].qualities].index(run.train_quality)
        return self.codecs.index(run.codec), run.variant, run.seed, run.place or rank
