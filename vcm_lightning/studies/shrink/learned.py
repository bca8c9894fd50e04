"""The shrink study's runs with a learned codec: one fit for each budget."""

from typing import TYPE_CHECKING

import numpy as np

from vcm_lightning.codecs import Learned
from vcm_lightning.errors import VcmError
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.studies.engine.config import Config, procedure_config
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.shrink.descent import descent

if TYPE_CHECKING:
    from vcm_lightning.datasets.catalogue import Catalogue

BITS_A_PIXEL = 0.4, 0.2, 0.1, 0.05, 0.025
LATER_EPOCHS = 8


def learned_budgets(chosen: list[int], spec: ModelSpec, data: Catalogue) -> list[int]:
    """Largest first. By default, they follow from the pixels that the network sees."""
    least = Learned.scale.worst
    if chosen and min(chosen) < least:
        raise VcmError(f"budgets: {min(chosen)} bytes is less than a learned stream's {least}")
    sizes = [spec.input_size] if spec.input_size else list(map(data.resize_crop.size, data.sizes))
    pixels = np.prod(sizes, axis=1).mean()
    usual = (round(least + rate * pixels / 8) for rate in BITS_A_PIXEL)
    return sorted(set(chosen or usual), reverse=True)


def learned_stages(planner: Planner) -> list[list[Job]]:
    points = planner.manifest.points(Learned.name)
    return descent(planner, Learned.name, points, _config, LATER_EPOCHS, searched=False)


def _config(point: OperatingPoint) -> Config:
    config = procedure_config("learned")
    config["trainer"]["callbacks"][0]["init_args"]["budget"] = point.quality
    return config
