"""What the engine asks of a study. Importing a study does not load torch."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from vcm_lightning.codecs import CODECS, Learned, create_codec, load_codec
from vcm_lightning.codecs.own import OwnCodec, check_round_trip, is_yaml
from vcm_lightning.errors import VcmError
from vcm_lightning.pipelines.qualities import tested_qualities
from vcm_lightning.predictors.spec import TaskName
from vcm_lightning.reports.report import Report
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.manifest import Coding
from vcm_lightning.studies.engine.config import Config
from vcm_lightning.studies.engine.options import StudyOptions, several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.progress import Step

if TYPE_CHECKING:
    from vcm_lightning.datasets.catalogue import Catalogue
    from vcm_lightning.datasets.listing import Reference
    from vcm_lightning.datasets.splits import SplitRule
    from vcm_lightning.models.initial import InitialModel
    from vcm_lightning.studies.engine.worker import Worker


class Study(ABC):
    """The engine checks the input, runs the plan so that it can resume, and writes the report.

    Attributes:
        question: What it answers, for the help.
        procedures: In the order of the report.
        anchor: The procedure that BD-rates are against.
        references: Procedures that always run, since they only test the starting weights.
        own_options: Those of `StudyOptions` that no other study takes.
        split: Its rule for data without splits, in place of the one that suits the data.
        holds_out_all: Whether no images are kept for training.
        reference: What counts as right, if it takes only one kind.
    """

    name: ClassVar[str]
    question: ClassVar[str] = ""
    procedures: ClassVar[tuple[str, ...]]
    anchor: str
    references: ClassVar[tuple[str, ...]] = ("baseline",)
    own_options: ClassVar[tuple[str, ...]] = ()
    usual_task: ClassVar[TaskName] = "classification"
    usual_codec: ClassVar[str] = "jpeg"
    split: ClassVar[SplitRule | None] = None
    holds_out_all = False
    reference: ClassVar[Reference | None] = None
    report: ClassVar[type[Report]] = Report

    def __init__(self, options: StudyOptions) -> None:
        self.options, self.task = options, options.task or self.usual_task
        given = several(options.codec) or [self.usual_codec]
        self.sources = {load_codec(source): source for source in given}
        self.codecs: list[str] = list(self.sources)
        if len(self.codecs) < len(given):
            raise VcmError("codec: two of them have the same name")
        if unknown := [name for name in several(options.procedures) if name not in self.procedures]:
            raise VcmError(f"procedures: {unknown[0]!r} is not one of {', '.join(self.procedures)}")
        if self.reference and options.reference not in (None, self.reference):
            raise VcmError(f"reference: the {self.name} study takes only {self.reference}")
        if isinstance(options.qualities, list) and len(self.codecs) > 1:
            raise VcmError(
                "qualities: each codec has its own scale; give {jpeg: [...], hevc: [...]}"
            )
        for name in ("qualities", "codec_settings"):
            by_codec = getattr(options, name)
            if isinstance(by_codec, dict) and (others := by_codec.keys() - self.codecs):
                raise VcmError(f"{name}: {min(others)!r} is not among the study's codecs")
        self.asked = {*(several(options.procedures) or self.procedures), *self.references}

    @property
    def wanted(self) -> list[str]:
        return [name for name in self.procedures if name in self.asked]

    @property
    def trains(self) -> bool:
        """Whether it needs training data even for a model that knows its classes."""
        return not self.asked <= set(self.references)

    def meet(self, model: InitialModel, data: Catalogue) -> None:
        """Settles what depends on them, before it is asked for its codings and its plan."""
        self.holds_out_all = not (data.listing.annotated or self.trains)

    def usual_config(self) -> Config:
        """For every step, unless the user says otherwise."""
        return {}

    def modules(self) -> Config:
        """Its own LightningModule and LightningDataModule, in place of the task's."""
        return {}

    def fixed_options(self) -> dict[str, Any]:
        """What a later command cannot change, beyond what it never can."""
        return {}

    def codings(self) -> dict[str, Coding]:
        return {name: self.coding(name) for name in self.codecs}

    def coding(self, name: str, usual_qualities: list[int] | None = None) -> Coding:
        source, own = self.sources[name], None
        if name == Learned.name:
            raise VcmError("codec: learned is only for the shrink study of images")
        if name not in CODECS and source == name:
            raise VcmError(
                f"codec: {name!r} is not one of {', '.join(CODECS)}, a class or a YAML file"
            )
        codec = create_codec(name, **self.options.codec_settings.get(name, {}))
        if name not in CODECS:
            check_round_trip(codec)
            source = str(Path(source).absolute()) if is_yaml(source) else source
            own = OwnCodec(source, codec.scale, codec.suffix, codec.local_settings)
            usual_qualities = None  # Only its author knows a useful range.
        qualities = tested_qualities(self.chosen_qualities(name) or usual_qualities, codec)
        return Coding(codec.settings(), codec.describe(), qualities, own=own)

    def chosen_qualities(self, codec: str) -> list[int]:
        chosen = self.options.qualities
        return several(chosen.get(codec) if isinstance(chosen, dict) else chosen)

    @abstractmethod
    def plan(self, planner: Planner) -> list[list[Job]]:
        """In stages. The jobs of a stage are independent, and need only those of earlier ones."""

    def follow_up(self, worker: Worker) -> None:
        """Does the runs that depend on what the planned ones found."""
        return

    def foresee(self) -> list[Job | Step]:
        """About what `follow_up` will do, in order, for the count of steps and the time left."""
        return []

    def describe_follow_up(self) -> str | None:
        return None

    def gather_evidence(self, study: StudyFolder, worker: Worker) -> None:
        """Stores what its report needs from the images or the models, which it never reads."""
        return
