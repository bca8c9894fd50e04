"""Images to bytes and back. Loaders, tests, reports and bundles all run these, without torch."""

from collections.abc import Callable
from typing import Any

from vcm_lightning.pipelines.base import Delivery, Pipeline, deliver
from vcm_lightning.pipelines.features import FeaturePipeline
from vcm_lightning.pipelines.pixels import PixelPipeline
from vcm_lightning.pipelines.point import PRISTINE, OperatingPoint
from vcm_lightning.pipelines.video import VideoPipeline
from vcm_lightning.predictors.spec import ModelSpec

__all__ = [
    "PRISTINE",
    "Delivery",
    "FeaturePipeline",
    "OperatingPoint",
    "Pipeline",
    "PixelPipeline",
    "VideoPipeline",
    "create_pipeline",
    "deliver",
]


def create_pipeline(
    point: OperatingPoint, spec: ModelSpec, planes: int, load_model: Callable[[], Any]
) -> Pipeline:
    """The model is loaded only if part of it runs at the sender."""
    if point.video:
        return VideoPipeline(point)
    return FeaturePipeline(point, load_model()) if spec.bridge else PixelPipeline(point, planes)
