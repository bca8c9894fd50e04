"""The learned codec as it is deployed: NumPy and an entropy coder, without torch."""

from vcm_lightning.codecs.learned.codec import Learned

__all__ = ["Learned"]
