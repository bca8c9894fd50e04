"""`study.json`: what a folder's results depend on."""

from pathlib import Path
from typing import Any

from msgspec import Struct, field

from vcm_lightning import upgrades
from vcm_lightning.codecs import declare_codec
from vcm_lightning.codecs.own import OwnCodec
from vcm_lightning.datasets.facts import DataFacts
from vcm_lightning.metrics.scores import Scoring, scoring_of
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.predictors.spec import ModelSpec, TaskName
from vcm_lightning.system.files import read_record

MANIFEST, MANIFEST_VERSION = "study.json", 4


class Settings(Struct):
    """What every run in the folder shares. `data` and `weights` are fingerprints."""

    study: str
    task: TaskName
    network: str
    precision: str
    split: str
    data: str
    weights: str | None = None
    max_epochs: int | None = None
    metric: str | None = None
    options: dict[str, Any] = {}
    reference: str = "labels"

    @property
    def scoring(self) -> Scoring:
        usual = scoring_of(self.task, self.reference)
        return usual.by(self.metric) if self.metric else usual


class Coding(Struct, omit_defaults=True):
    """A codec as the study uses it. `exceptions` are for procedures that set it otherwise."""

    settings: dict[str, Any]
    encoder: str
    qualities: list[int] = []
    exceptions: dict[str, Coding] = {}
    own: OwnCodec | None = None


class Manifest(Struct):
    """`start` is the folder's copy of the user's weights, and `config` that of every step."""

    settings: Settings
    codecs: dict[str, Coding]
    procedures: list[str]
    anchor: str
    data: DataFacts
    spec: ModelSpec = field(name="card")
    max_drop: float | None = None
    start: str | None = None
    dry_run: bool = False
    config: dict[str, Any] = {}
    versions: dict[str, str] = {}
    hardware: str = ""

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        manifest = read_record(folder / MANIFEST, cls, MANIFEST_VERSION, upgrades.manifest, 100)
        for name, coding in manifest.codecs.items():
            if coding.own:
                declare_codec(name, coding.own)
        return manifest

    def coding(self, codec: str, procedure: str = "") -> Coding:
        return self.codecs[codec].exceptions.get(procedure, self.codecs[codec])

    def points(self, codec: str, procedure: str = "") -> list[OperatingPoint]:
        """The codec at each tested quality, best first."""
        settings = self.coding(codec, procedure).settings
        return [OperatingPoint(codec, q, settings) for q in self.codecs[codec].qualities]
