"""The shrink study with a learned codec: one fit for each budget, and no search."""

from typing import TYPE_CHECKING

import numpy as np

from vcm_lightning.codecs import Learned
from vcm_lightning.errors import VcmError
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.manifest import Coding
from vcm_lightning.studies.engine.config import Config, procedure_config
from vcm_lightning.studies.engine.options import several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.shrink.descent import descent
from vcm_lightning.studies.shrink.study import Shrink

if TYPE_CHECKING:
    from vcm_lightning.datasets.catalogue import Catalogue
    from vcm_lightning.models.initial import InitialModel
    from vcm_lightning.studies.engine.worker import Worker

BITS_A_PIXEL = 0.4, 0.2, 0.1, 0.05, 0.025
LATER_EPOCHS = 8
_FEATURES = "vcm_lightning.callbacks.TeacherFeatures"


class LearnedShrink(Shrink):
    """The codecs before the last are standard ones, for the anchors."""

    budgets: tuple[int, ...] = ()

    def ordered(self, codecs: list[str]) -> list[str]:
        standard = [name for name in codecs if name != Learned.name] or [self.usual_codec]
        self.sources.setdefault(standard[0], standard[0])
        return [*standard, Learned.name]

    def meet(self, model: InitialModel, data: Catalogue) -> None:
        """By default, the budgets follow from the pixels that the network sees."""
        from vcm_lightning.models.learned import check_learnable, coded_sizes

        chosen, least = several(self.options.budgets), Learned.scale.worst
        if self.options.frozen:
            raise VcmError("frozen: the codec learned trains the model too")
        if isinstance(self.options.qualities, dict) and Learned.name in self.options.qualities:
            raise VcmError("qualities: the codec learned takes --budgets instead")
        if chosen and min(chosen) < least:
            raise VcmError(f"budgets: {min(chosen)} bytes is less than a learned stream's {least}")
        check_learnable(model.spec)
        pixels = np.prod(coded_sizes(model.spec, data, range(len(data.sizes))), axis=1).mean()
        usual = (round(least + rate * pixels / 8) for rate in BITS_A_PIXEL)
        self.budgets = tuple(sorted(set(chosen or usual), reverse=True))

    def codings(self) -> dict[str, Coding]:
        learned = Coding({}, Learned().describe(), list(self.budgets))
        return {name: self.coding(name) for name in self.codecs[:-1]} | {Learned.name: learned}

    def plan(self, planner: Planner) -> list[list[Job]]:
        self.planner, points = planner, planner.manifest.points(Learned.name)
        stages = descent(planner, planner.seeds, points, self._config, LATER_EPOCHS)
        epochs = sum(stage[0].epochs for stage in stages)
        return self.with_anchors(stages, procedure_config("dedicated"), epochs, self.codecs[:-1])

    def gather_evidence(self, study: StudyFolder, worker: Worker) -> None:
        from vcm_lightning.studies.shrink.costs import gather_costs

        gather_costs(study, worker.setup.catalogue, worker.steps)

    def _config(self, point: OperatingPoint) -> Config:
        config = procedure_config("learned")
        config["trainer"]["callbacks"][0]["init_args"]["budget"] = point.quality
        if self.planner.manifest.spec.has_our_backbone:
            config["trainer"]["callbacks"].append({"class_path": _FEATURES, "init_args": {}})
        return config
