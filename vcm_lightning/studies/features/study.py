"""The E-MSFC paper's procedures and ours, on one frozen detector."""

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

from msgspec.structs import replace

from vcm_lightning.codecs import CODECS, Uniform, codec_class, create_codec
from vcm_lightning.errors import VcmError
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.manifest import Coding
from vcm_lightning.studies.engine.config import Config, arguments, merged, procedure_config
from vcm_lightning.studies.engine.options import several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.studies.features.report import FeaturesReport

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker

QPS = [22, 27, 32, 37, 42, 47]
ANCHORS = "image_anchor", "feature_anchor"
FEATURE_ANCHOR_PRESET = "faster"
"""Its frames hold 5 to 30 samples for each pixel, which takes other presets days."""


class Features(Study):
    name = "features"
    question = "Is it cheaper to send a detector's features than the image?"
    procedures = *ANCHORS, "msfc", "emsfc", "emsfc_bottom_up", "emsfc_rate_aware"
    anchor = "image_anchor"
    references = ("image_anchor",)
    own_options = "channels", "feature_loss"
    usual_task, usual_codec, split = "detection", "vvc", "random"
    reference = "labels"
    report = FeaturesReport

    @property
    def trains(self) -> bool:
        return not self.asked <= set(ANCHORS)

    def usual_config(self) -> Config:
        if self.task != "detection":
            raise VcmError(
                f"task: the features study splits a detector, so it cannot do {self.task}"
            )
        return arguments(precision="32-true")  # As it tests in any case, so the record is true.

    def codings(self) -> dict[str, Coding]:
        offered, codings = [name for name, kind in CODECS.items() if kind.takes_frames], {}
        for name in self.codecs:
            if not codec_class(name).takes_frames:
                raise VcmError(
                    f"codec: {name!r} is not one of {', '.join(offered)}, nor has it `takes_frames`"
                )
            codings[name] = self.coding(name, QPS)
            if name in CODECS and name not in self.options.codec_settings:
                quick = create_codec(name, preset=FEATURE_ANCHOR_PRESET)
                codings[name].exceptions["feature_anchor"] = Coding(
                    quick.settings(), quick.describe()
                )
        if "msfc" in self.asked:
            codings[Uniform.name] = Coding({}, Uniform().describe(), list(Uniform.scale.tested))
        return codings

    def plan(self, planner: Planner) -> list[list[Job]]:
        self.planner = planner
        return planner.stages(dict.fromkeys(self.wanted, self._jobs), self.codecs)

    def gather_evidence(self, study: StudyFolder, worker: Worker) -> None:
        from vcm_lightning.studies.features.evidence import gather_costs

        gather_costs(study, worker.setup.catalogue, worker.steps)

    def _jobs(self, name: str, codec: str, seed: int) -> Iterator[Job]:
        planner, options, config = self.planner, self.options, procedure_config(name)
        codec, start = Uniform.name if name == "msfc" else codec, planner.start(seed)
        if name in ANCHORS:
            yield Job(
                replace(planner.run(name, codec, seed, {}), weights=start, model=config["model"])
            )
            return
        usual = config["model"]["init_args"]
        epochs = options.max_epochs or config["trainer"]["max_epochs"]
        batch_size = options.batch_size or config["data"]["init_args"]["batch_size"]
        fit = arguments(data={"batch_size": batch_size} | options.datamodule, max_epochs=epochs)
        for channels, loss, rate in product(
            several(options.channels) or [usual["channels"]],
            several(options.feature_loss) or [usual["loss"]],
            several(options.learning_rate) or [usual["learning_rate"]],
        ):
            run = planner.run(
                name, codec, seed, {"channels": str(channels), "loss": loss, "lr": rate}
            )
            chosen = {"channels": channels, "loss": loss, "learning_rate": rate}
            model = merged(config["model"], {"init_args": options.model | chosen})
            yield Job(replace(run, model=model), fit, start, epochs)
