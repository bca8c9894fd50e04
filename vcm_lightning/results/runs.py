"""One run of a study: its labels, and what it has finished."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from vcm_lightning.files import damage_named, read_json, write_json
from vcm_lightning.metrics.outcome_file import load_outcomes
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.paths import exists
from vcm_lightning.qualities import quality_label

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Run:
    """One set of weights, or one progressive fit, and what it is tested at.

    Attributes:
        folder: Below the study's folder, as `weights` is.
        weights: The file to test, or None for the network's published weights.
        listed: For each procedure that the run serves, the qualities that count as its results.
        model: What its LightningModule has beyond the study's: a `class_path` and `init_args`.
        rungs: The senders of a shrink study's run. Its qualities are positions in this list.
    """

    folder: str
    procedure: str
    codec: str
    seed: int
    variant: str
    train_quality: int | None
    weights: str | None
    qualities: list[int]
    listed: dict[str, list[int]]
    model: dict[str, Any] = field(default_factory=dict)
    rungs: list[dict[str, Any]] = field(default_factory=list)

    def write(self, study: Path) -> None:
        write_json(
            study / self.folder / "run.json", {"format_version": FORMAT_VERSION} | asdict(self)
        )


class Record:
    """A run, with whatever it has finished."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        labels = read_json(folder / "run.json", FORMAT_VERSION)
        with damage_named(folder / "run.json", "delete it, and run the study again"):
            self.run = Run(**{k: v for k, v in labels.items() if k in Run.__dataclass_fields__})
        self._outcomes: dict[str, dict[int, Outcome]] = {}

    def outcomes(self, split: str) -> dict[int, Outcome]:
        if split not in self._outcomes:
            path = self.folder / f"{split}.npz"
            self._outcomes[split] = load_outcomes(path) if exists(path) else {}
        return self._outcomes[split]

    @cached_property
    def fit(self) -> dict[str, Any] | None:
        path = self.folder / "fit.json"
        return read_json(path, FORMAT_VERSION) if exists(path) else None


class Point(NamedTuple):
    procedure: str
    record: Record
    quality: int

    def outcome(self, split: str) -> Outcome:
        return self.record.outcomes(split)[self.quality]

    @property
    def float32_folder(self) -> str:
        return f"{self.record.run.folder}/float32-{quality_label(self.quality)}"
