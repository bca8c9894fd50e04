"""The weights that a fit kept for single qualities."""

from typing import Any

from lightning.pytorch.utilities import rank_zero_warn

from vcm_lightning.codecs import Codec
from vcm_lightning.networks.models import Model
from vcm_lightning.networks.origin import Origin
from vcm_lightning.qualities import PRISTINE


def codec_stamp(codec: Codec) -> dict[str, Any]:
    """What a checkpoint records, since one number means another quality in each codec."""
    return {"name": codec.name, "best": codec.scale.best}


class KeptModels:
    def __init__(self, origin: Origin | None = None) -> None:
        kept = origin.specialists() if origin else {}
        self.models = {quality: own.build() for quality, own in kept.items()}
        self.codec = origin.weights.codec if origin and origin.weights else None

    def nearest(self, quality: int, codec: Codec) -> Model | None:
        """Of two as near, the stronger distortion's. Pristine images get the best quality's."""
        if not self.models:
            return None
        served = self.codec or codec_stamp(codec)
        if quality != PRISTINE and served["name"] != codec.name:
            rank_zero_warn(
                f"The weights for single qualities are for {served['name']}, "
                f"so {codec.name} meets the final weights"
            )
            return None
        best = served["best"]
        wanted = best if quality == PRISTINE else quality
        return self.models[min(self.models, key=lambda q: (abs(q - wanted), -abs(q - best)))]
