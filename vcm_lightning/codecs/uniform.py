"""The original MSFC's coding of features: a uniform quantiser, and no entropy coder."""

import struct

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs.base import FRAME_WHITE, Codec, QualityScale
from vcm_lightning.errors import VcmError

_HEADER = struct.Struct(">BII")  # The bits in a sample, the width and the height.


class Uniform(Codec):
    """10-bit frames at n bits a sample: 2ⁿ even levels, of which the outer two are 0 and 1023."""

    name = "uniform"
    suffix = ".bits"
    scale = QualityScale("bits", best=8, worst=2, tested=(8, 4, 2), high=8, mixed=(2, 8))
    takes_frames = True

    def _encode(self, image: NDArray, quality: int) -> bytes:
        if image.dtype != np.uint16:
            raise VcmError("uniform cannot code images, only 10-bit frames of features")
        levels = np.rint(image * ((2**quality - 1) / FRAME_WHITE)).astype(np.uint8)
        bits = np.unpackbits(levels.reshape(-1, 1), axis=1)[:, -quality:]
        return _HEADER.pack(quality, *image.shape[::-1]) + np.packbits(bits).tobytes()

    def decode(self, stream: bytes) -> NDArray:
        if len(stream) < _HEADER.size:
            raise VcmError("not a whole uniform stream: it is cut short")
        depth, width, height = _HEADER.unpack_from(stream)
        self.check_size(width, height)
        count = depth * width * height
        excess = len(stream) - _HEADER.size - (count + 7) // 8
        if not self.scale.worst <= depth <= self.scale.best or count == 0 or excess > 0:
            raise VcmError("damaged uniform stream (its header does not fit its samples)")
        if excess < 0:
            raise VcmError("not a whole uniform stream: it is cut short")
        bits = np.unpackbits(np.frombuffer(stream, np.uint8, offset=_HEADER.size), count=count)
        levels = np.packbits(bits.reshape(height, width, depth), axis=2)[..., 0] >> (8 - depth)
        return np.rint(levels * (FRAME_WHITE / (2**depth - 1))).astype(np.uint16)

    def describe(self) -> str:
        return "uniform quantisation, without entropy coding"
