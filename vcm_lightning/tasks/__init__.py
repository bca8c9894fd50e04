"""The LightningModules. They do not know which callbacks are on."""

from vcm_lightning.tasks.base import Task
from vcm_lightning.tasks.classification import Classification
from vcm_lightning.tasks.detection import Detection
from vcm_lightning.tasks.features import FeatureCoding
from vcm_lightning.tasks.segmentation import Segmentation
from vcm_lightning.tasks.terms import LossTerm
from vcm_lightning.tasks.video import Video

__all__ = [
    "Classification",
    "Detection",
    "FeatureCoding",
    "LossTerm",
    "Segmentation",
    "Task",
    "Video",
]
