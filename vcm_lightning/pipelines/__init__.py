"""Images to bytes and back. Loaders, tests, reports and bundles all run these, without torch."""

from vcm_lightning.pipelines.base import Delivery, Pipeline, deliver
from vcm_lightning.pipelines.factory import create_pipeline
from vcm_lightning.pipelines.features import FeaturePipeline
from vcm_lightning.pipelines.pixels import PixelPipeline
from vcm_lightning.pipelines.point import PRISTINE, OperatingPoint

__all__ = [
    "PRISTINE",
    "Delivery",
    "FeaturePipeline",
    "OperatingPoint",
    "Pipeline",
    "PixelPipeline",
    "create_pipeline",
    "deliver",
]
