"""The steel paper's fits, with its settings."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.manifest import Coding
from vcm_lightning.studies.engine.config import Config, arguments
from vcm_lightning.studies.engine.options import StudyOptions, several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.studies.steel.evidence import gather_fidelity
from vcm_lightning.studies.steel.report import SteelReport

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker

JPEG_QUALITIES = [5, 10, 20, 30, 40, 50, 60]
FROM_SCRATCH = {"label_smoothing": 0.1}  # Fewer errors in cross-validation on NEU.
GEOMETRIC = {"flip": True, "flip_vertical": True, "rotate": 20.0, "zoom": [1.0, 1.2], "sharp": 0.5}
UNCHANGED = {"flip": False, "flip_vertical": False, "rotate": 0.0, "zoom": [1.0, 1.0], "crop": None}


class Steel(Study):
    name = "steel"
    question = "How does a model trained at one quality do at the others?"
    procedures = "matched", "cross", "augmented"
    anchor = "matched"
    references = ()
    split, reference = "random", "labels"
    report = SteelReport

    def __init__(self, options: StudyOptions) -> None:
        super().__init__(options)
        if "cross" in self.asked:  # It tests the same weights.
            self.asked.add("matched")

    def usual_config(self) -> Config:
        untrained = self.task == "classification" and not (
            self.options.weights or self.options.predictor
        )
        return arguments({"network": "cnn3"} if untrained else {}, {"batch_size": 30})

    def codings(self) -> dict[str, Coding]:
        return {
            name: self.coding(name, JPEG_QUALITIES if name == "jpeg" else None)
            for name in self.codecs
        }

    def plan(self, planner: Planner) -> list[list[Job]]:
        cases = [(codec, seed) for seed in planner.seeds for codec in self.codecs]
        return [[job for codec, seed in cases for job in self._fits(planner, codec, seed)]]

    def gather_evidence(self, study: StudyFolder, worker: Worker) -> None:
        gather_fidelity(study, worker.setup.catalogue)

    def _fits(self, planner: Planner, codec: str, seed: int) -> Iterator[Job]:
        points, start = planner.manifest.points(codec), planner.manifest.start
        epochs = planner.epochs
        geometric = self.options.datamodule.get("augmentation", GEOMETRIC)
        usual = (FROM_SCRATCH if planner.setup.initial.from_scratch else {}) | planner.first_fit
        for rate in several(self.options.learning_rate) or [planner.first_rate]:
            model = usual | {"learning_rate": rate}
            # The model trained on pristine images is the reference for recommendations.
            for point in [PRISTINE, *points] if "matched" in self.asked else ():
                trained = point.quality if point.codec else None
                run = planner.run("matched", codec, seed, {"lr": rate}, train_quality=trained)
                listed = {"matched": [point.id], "cross": [p.id for p in points if point.codec]}
                data = {"quality": point.quality if point.codec else "pristine"}
                fit = arguments(model, data | {"augmentation": geometric}, max_epochs=epochs)
                yield Job(replace(run, listed=listed), fit, start, epochs)
            if "augmented" in self.asked:
                every = {"quality": "tested", "repeat_qualities": True, "augmentation": UNCHANGED}
                run = planner.run("augmented", codec, seed, {"lr": rate})
                yield Job(
                    run, arguments(model, every, max_epochs=epochs), start, len(points) * epochs
                )
