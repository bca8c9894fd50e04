"""A network's feature maps as a bitstream. Importing this does not load torch."""

from typing import Literal

from vcm_lightning.features.coder import FeatureCoder, Features, Maps
from vcm_lightning.features.header import SUFFIX

FeatureLoss = Literal["detection", "reconstruction", "both"]
"""What a bridge can learn from."""

__all__ = ["SUFFIX", "FeatureCoder", "FeatureLoss", "Features", "Maps"]
