"""One run of a study: its labels, and what it has finished."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from vcm_lightning import upgrades
from vcm_lightning.codecs import Learned
from vcm_lightning.metrics.outcome_file import load_outcomes
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.results.manifest import Manifest
from vcm_lightning.system.files import exists, read_json, read_record, write_record

RUN_VERSION, EVIDENCE_VERSION = 3, 1


class Run(Struct, frozen=True):
    """One set of weights, or one progressive fit, and what it is tested at.

    Attributes:
        folder: Below the study's folder, as `weights` is.
        weights: The file to test, or None for the network's published weights.
        listed: For each procedure that the run serves, the ids of the points that count for it.
        model: What its LightningModule has beyond the study's: a `class_path` and `init_args`.
        searched: Whether its points are others than the codec's tested qualities.
        sample: The most images that it is measured on.
        place: Its number among a search's fits for single points, from the most bits down.
    """

    folder: str
    procedure: str
    codec: str
    seed: int
    variant: str
    train_quality: int | None
    weights: str | None
    points: list[OperatingPoint]
    listed: dict[str, list[str]]
    model: dict[str, Any] = {}
    searched: bool = False
    sample: int | None = None
    place: int | None = None

    def points_for(self, procedure: str) -> list[OperatingPoint]:
        by_id = {point.id: point for point in self.points}
        return [by_id[name] for name in self.listed.get(procedure, ())]

    def write(self, study: Path) -> None:
        write_record(study / self.folder / "run.json", self, RUN_VERSION)


class StoredRun:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        upgrade = partial(upgrades.run, codecs=manifest.codecs)
        self.folder = folder
        self.run = read_record(folder / "run.json", Run, RUN_VERSION, upgrade, 100)
        self._outcomes: dict[str, dict[OperatingPoint, Outcome]] = {}

    def outcomes(self, split: str) -> dict[OperatingPoint, Outcome]:
        """None yet if the run has not measured the split."""
        if split not in self._outcomes:
            path = self.folder / f"{split}.npz"
            self._outcomes[split] = load_outcomes(path, self.run.points) if exists(path) else {}
        return self._outcomes[split]

    @cached_property
    def fit(self) -> dict[str, Any] | None:
        path = self.folder / "fit.json"
        return read_json(path, EVIDENCE_VERSION) if exists(path) else None


class Result(NamedTuple):
    """One point of one procedure's curve, for one seed."""

    procedure: str
    record: StoredRun
    point: OperatingPoint

    @property
    def run(self) -> Run:
        return self.record.run

    @property
    def is_split(self) -> bool:
        """Whether its model sends features."""
        return "bridge" in self.run.model.get("init_args", {})

    @property
    def sends_pixels(self) -> bool:
        """In a file that any decoder of its codec opens."""
        return self.point.codec not in (None, Learned.name) and not self.is_split

    def outcome(self, split: str) -> Outcome:
        return self.record.outcomes(split)[self.point]

    @property
    def float32_folder(self) -> str:
        name = self.point.id if self.run.searched else self.point.quality_label
        return f"{self.run.folder}/float32-{name}"
