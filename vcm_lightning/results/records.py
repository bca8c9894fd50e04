"""A study's folder, as everything downstream reads it."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs import ALL_CODECS
from vcm_lightning.codecs.ladder import Rung
from vcm_lightning.errors import VcmError
from vcm_lightning.files import damage_named, read_json
from vcm_lightning.metrics.outcome_file import load_outcomes
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import SCORINGS, Floats, Scoring
from vcm_lightning.paths import exists, is_file, matching
from vcm_lightning.qualities import PRISTINE, quality_label
from vcm_lightning.results.front import dominated
from vcm_lightning.results.resampling import blocks_of
from vcm_lightning.results.runs import Point, Record, Run
from vcm_lightning.results.senders import sender_changes, sender_label
from vcm_lightning.sequences import sequences

MANIFEST_VERSION = 3
MANIFEST, IMAGE_FACTS = "study.json", "images.npz"
_MANIFEST_KEYS = {"settings", "procedures", "codecs", "anchor", "max_drop", "data"}
COSTS, FRAMES = "costs.json", "frames.png"
SHRINK, SCOUT, SEARCH, CAUSES = "shrink", "scout", "search", "causes"
"""The runs of a shrink study. Only the first is a procedure; the others serve it."""
COMPACT_ANCHOR = "t0_compact"
"""T0's own models, on the same pixels in compact JPEG files."""


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / MANIFEST, MANIFEST_VERSION)
    if lacking := _MANIFEST_KEYS - manifest.keys():
        raise VcmError(f"{folder / MANIFEST}: damaged (it lacks {min(lacking)!r})")
    if manifest["format_version"] < 3:
        manifest["settings"]["split"] = "independent"
    return manifest


def scoring_of(settings: dict[str, Any]) -> Scoring:
    """The task's, with the study's own metric if it has one."""
    scoring, metric = SCORINGS[settings["task"]], settings.get("metric")
    return scoring.by(metric) if metric else scoring


def coding_of(manifest: dict[str, Any], run: Run) -> dict[str, Any]:
    """The `settings` and the `encoder` of a run's codec. A procedure may have its own."""
    codec = manifest["codecs"][run.codec]
    return codec.get("exceptions", {}).get(run.procedure, codec)


class Records:
    """What the folder held when this was made."""

    def __init__(self, folder: Path) -> None:
        if not is_file(folder / MANIFEST):
            raise VcmError(f"{folder}: not a study's folder (it has no {MANIFEST})")
        self.folder = folder
        self.manifest = read_manifest(folder)
        self.scoring = scoring_of(self.manifest["settings"])
        self.procedures: list[str] = self.manifest["procedures"]
        self.codecs: list[str] = list(self.manifest["codecs"])
        self.all = [Record(path.parent) for path in matching(folder, "runs/*/*/run.json")]

    @cached_property
    def images(self) -> dict[str, NDArray]:
        """For each image: its `names`, `groups` and `file_bytes`. Also `choosing` and `leaked`."""
        path = self.folder / IMAGE_FACTS
        with damage_named(path, "run the study again"), np.load(path) as stored:
            return dict(stored)

    def blocks(self, images: NDArray[np.integer]) -> NDArray[np.integer]:
        return blocks_of(images, self.images["groups"], self._sequences)

    @cached_property
    def _sequences(self) -> list[list[int]]:
        return sequences(list(self.images.get("names", ())))

    def qualities(self, codec: str) -> list[int]:
        return self.manifest["codecs"][codec]["qualities"]

    def setting(self, codec: str, quality: int) -> str:
        return "pristine" if quality == PRISTINE else ALL_CODECS[codec].scale.label(quality)

    def coding(self, run: Run) -> dict[str, Any]:
        return coding_of(self.manifest, run)

    def sender(self, point: Point) -> Rung:
        run = point.record.run
        if run.rungs and point.quality != PRISTINE:
            return Rung(**run.rungs[point.quality])
        return Rung(run.codec, point.quality, self.coding(run)["settings"])

    def sender_label(self, sender: Rung) -> str:
        return sender_label(sender, self.manifest["codecs"][sender.codec]["settings"])

    def labels(self, point: Point) -> dict[str, Any]:
        """The point as result files name it."""
        run, sender = point.record.run, self.sender(point)
        coding = self.coding(replace(run, codec=sender.codec))
        changes = sender_changes(sender, coding["settings"]) if run.rungs else []
        return {
            "procedure": point.procedure,
            "codec": sender.codec,
            "seed": run.seed,
            "variant": "; ".join([run.variant, *changes]),
            "quality": quality_label(sender.quality),
            "encoder": coding["encoder"],
        }

    def heading(self, point: Point) -> str:
        """What tells the point from the others of its curve."""
        if point.record.run.rungs and point.quality != PRISTINE:
            return f"{point.outcome('test').bits.mean() / 8:,.0f} bytes"
        return self.setting(point.record.run.codec, point.quality)

    def first_seeds(self) -> dict[str, Record]:
        """For each procedure, the first of its runs that tested every quality."""
        found: dict[str, Record] = {}
        for point in self.points("test"):
            if point.record.run.train_quality is None:
                found.setdefault(point.procedure, point.record)
        return found

    def in_float32(self, point: Point) -> Outcome | None:
        """The point's test outcome in float32, if that has been measured."""
        if self.manifest["settings"]["precision"] == "32-true":
            return point.outcome("test")
        path = self.folder / point.float32_folder / "test.npz"
        return load_outcomes(path)[point.quality] if exists(path) else None

    @cached_property
    def chosen(self) -> list[Record]:
        """The runs of each procedure's best variant on validation data."""
        families = defaultdict(list)
        for record in self.all:
            families[record.run.procedure, record.run.codec].append(record)
        best = {key: self._best_variant(family) for key, family in families.items()}
        return [r for r in self.all if r.run.variant == best[r.run.procedure, r.run.codec]]

    def points(self, split: str, every_variant: bool = False) -> list[Point]:
        """In the order of the procedures, then of the codecs."""
        records = self.all if every_variant else self.chosen
        dropped = self._off_the_front if split == "test" else ()
        return [
            Point(procedure, record, quality)
            for procedure in self.procedures
            for record in sorted(records, key=self._order)
            for quality in record.run.listed.get(procedure, ())
            if quality in record.outcomes(split)
            and not (procedure == SHRINK and quality in dropped)
        ]

    def unfinished(self) -> VcmError:
        return VcmError(f"{self.folder}: has no results yet; run the study again to finish it")

    def tested(self, procedure: str, codec: str) -> list[Point]:
        wanted = procedure, codec
        return [p for p in self.points("test") if (p.procedure, p.record.run.codec) == wanted]

    def curves(self, procedure: str, codec: str) -> dict[int, list[Point]]:
        """For each seed that has tested every quality once: its points, best quality first."""
        return self._whole_curves(self.tested(procedure, codec), codec)

    @cached_property
    def _off_the_front(self) -> set[int]:
        seeds = [r.outcomes("val") for r in self.chosen if r.run.procedure == SHRINK]
        return dominated(list(filter(None, seeds)), [self.scoring.curve, self.scoring.guard])

    def _whole_curves(self, points: list[Point], codec: str) -> dict[int, list[Point]]:
        qualities, by_seed = self.qualities(codec), defaultdict(list)
        if points and points[0].record.run.rungs:
            qualities = sorted({point.quality for point in points} - {PRISTINE})
        for point in points:
            if point.quality != PRISTINE:
                by_seed[point.record.run.seed].append(point)
        return {
            seed: sorted(curve, key=lambda point: qualities.index(point.quality))
            for seed, curve in sorted(by_seed.items())
            if sorted(point.quality for point in curve) == sorted(qualities)
        }

    def _best_variant(self, family: list[Record]) -> str:
        """Over the seeds that all have: by BD-rate if their rates differ, else by mean score."""
        points: dict[str, list[Point]] = {record.run.variant: [] for record in family}
        if len(points) == 1:
            return family[0].run.variant
        for record in family:
            run = record.run
            done = [q for q in run.listed.get(run.procedure, ()) if q in record.outcomes("val")]
            points[run.variant] += [Point(run.procedure, record, quality) for quality in done]
        curves = {v: self._whole_curves(ours, family[0].run.codec) for v, ours in points.items()}
        curves = {variant: by_seed for variant, by_seed in curves.items() if by_seed}
        if not curves:
            return family[0].run.variant
        shared = set.intersection(*map(set, curves.values()))

        def mean_curve(variant: str) -> Floats:
            seeds = [
                [p.outcome("val") for p in curves[variant][s]] for s in shared or curves[variant]
            ]
            return np.mean(
                [[(o.bpp(), o.score(self.scoring.curve)) for o in c] for c in seeds], 0
            ).T

        means = {variant: mean_curve(variant) for variant in curves}
        best = max(means, key=lambda variant: means[variant][1].mean())
        if all(np.allclose(rates, means[best][0]) for rates, _ in means.values()):
            return best
        from vcm_lightning.metrics.bdrate import bd_rate_or_nan  # SciPy's part is slow to import.

        changes = {v: bd_rate_or_nan(tuple(means[best]), tuple(means[v])) for v in means}
        return min([best, *means], key=lambda variant: np.nan_to_num(changes[variant]))

    def _order(self, record: Record) -> tuple[int, str, int, int]:
        run = record.run
        rank = (
            -1 if run.train_quality is None else self.qualities(run.codec).index(run.train_quality)
        )
        return self.codecs.index(run.codec), run.variant, run.seed, rank
