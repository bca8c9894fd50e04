"""The training procedures, as callbacks that work alone or together, and the record keepers."""

from vcm_lightning.callbacks.adaptive import AdaptiveDistortion
from vcm_lightning.callbacks.fit_record import FitRecord
from vcm_lightning.callbacks.pictures import Pictures
from vcm_lightning.callbacks.plateau import StopOnPlateau
from vcm_lightning.callbacks.progressive import ProgressiveDistortion
from vcm_lightning.callbacks.stability import Stability
from vcm_lightning.callbacks.teacher import TeacherKL

__all__ = [
    "AdaptiveDistortion",
    "FitRecord",
    "Pictures",
    "ProgressiveDistortion",
    "Stability",
    "StopOnPlateau",
    "TeacherKL",
]
