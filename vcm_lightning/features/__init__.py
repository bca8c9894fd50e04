"""A network's feature maps as a bitstream. Importing this does not load torch."""

from vcm_lightning.features.coder import FeatureCoder, Maps
from vcm_lightning.features.header import SUFFIX

__all__ = ["SUFFIX", "FeatureCoder", "Maps"]
