"""The LightningModules. They do not know which callbacks are on."""

from vcm_lightning.tasks.base import Task
from vcm_lightning.tasks.classification import Classification
from vcm_lightning.tasks.segmentation import Segmentation
from vcm_lightning.tasks.terms import LossTerm

__all__ = ["Classification", "LossTerm", "Segmentation", "Task"]
