"""The training procedures, as callbacks, and the record keepers."""

from vcm_lightning.callbacks.adaptive import AdaptiveDistortion
from vcm_lightning.callbacks.fit_record import FitRecord
from vcm_lightning.callbacks.learned import LearnCodec
from vcm_lightning.callbacks.long_epochs import SaveInLongEpochs
from vcm_lightning.callbacks.pictures import Pictures
from vcm_lightning.callbacks.plateau import StopOnPlateau
from vcm_lightning.callbacks.progressive import ProgressiveDistortion
from vcm_lightning.callbacks.stability import Stability
from vcm_lightning.callbacks.teacher import TeacherFeatures, TeacherKL
from vcm_lightning.callbacks.universal import Universal

__all__ = [
    "AdaptiveDistortion",
    "FitRecord",
    "LearnCodec",
    "Pictures",
    "ProgressiveDistortion",
    "SaveInLongEpochs",
    "Stability",
    "StopOnPlateau",
    "TeacherFeatures",
    "TeacherKL",
    "Universal",
]
