"""The weights that a fit kept for single qualities."""

from typing import Any

from lightning.pytorch.utilities import rank_zero_warn

from vcm_lightning.codecs import Codec
from vcm_lightning.models.base import Model
from vcm_lightning.models.initial import InitialModel
from vcm_lightning.pipelines import OperatingPoint


def codec_stamp(codec: Codec) -> dict[str, Any]:
    """What a checkpoint records, since one number means another quality in each codec."""
    return {"name": codec.name, "best": codec.scale.best}


class KeptModels:
    def __init__(self, initial: InitialModel | None = None) -> None:
        kept = initial.specialists() if initial else {}
        self.models = {quality: own.build() for quality, own in kept.items()}
        self.codec = initial.weights.codec if initial and initial.weights else None

    def nearest(self, point: OperatingPoint, codec: Codec) -> Model | None:
        """Of two as near, the stronger distortion's. Pristine images get the best quality's."""
        qualities = [key for key in self.models if isinstance(key, int)]
        if not qualities:  # Then any are for searched points, best first.
            return self.models.get(point.id if point.codec else next(iter(self.models), ""))
        served = self.codec or codec_stamp(codec)
        if point.codec not in (None, served["name"]):
            rank_zero_warn(
                f"The weights for single qualities are for {served['name']}, "
                f"so {point.codec} meets the final weights"
            )
            return None
        best = served["best"]
        wanted = point.quality if point.codec else best
        return self.models[min(qualities, key=lambda q: (abs(q - wanted), -abs(q - best)))]
