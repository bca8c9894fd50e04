"""AVC and HEVC from x264 and x265, inside this process."""

import re
from abc import abstractmethod
from fractions import Fraction
from functools import cache
from typing import ClassVar, cast

from vcm_lightning.codecs import annexb
from vcm_lightning.codecs.base import QualityScale
from vcm_lightning.codecs.planes import BLANK, Planes
from vcm_lightning.codecs.video import PIXEL_FORMATS, VideoCodec, open_context, samples
from vcm_lightning.errors import VcmError

# Without `ipratio=1`, an intra picture is coded three QPs below the one asked for.
_INTRA = "keyint=1:ipratio=1"


class X26xCodec(VideoCodec):
    presets = (
        *("ultrafast", "superfast", "veryfast", "faster", "fast"),
        *("medium", "slow", "slower", "veryslow"),
    )
    encoder: ClassVar[str]
    version_pattern: ClassVar[bytes]
    """Finds the version in the text that the encoder writes, and that we leave out."""

    @abstractmethod
    def _options(self, qp: int) -> dict[str, str]:
        """The encoder's own options."""

    def _encode_planes(self, planes: Planes, qp: int) -> bytes:
        import av

        height, width = planes[0].shape
        frame = av.VideoFrame(width, height, PIXEL_FORMATS[len(planes)])
        for target, plane in zip(frame.planes, planes, strict=True):
            samples(target)[:] = plane
        encoder = cast(av.VideoCodecContext, open_context(self.name, f"lib{self.encoder}", "w"))
        encoder.width, encoder.height, encoder.pix_fmt = width, height, frame.format.name
        encoder.time_base = Fraction(1)
        encoder.options = {
            "preset": self.preset,
            "tune": "psnr",  # As the reference encoders: no tuning for the human eye.
            "color_range": "pc",
            **({"colorspace": "bt470bg"} if len(planes) == 3 else {}),
            **self._options(qp),
        }
        try:
            return b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None)))
        except av.FFmpegError as error:
            raise VcmError(
                f"{self.encoder} failed on a {width}×{height} picture ({error.strerror})"
            ) from error

    def describe(self) -> str:
        return f"{library_version(type(self))}, preset {self.preset}"


@cache
def library_version(kind: type[X26xCodec]) -> str:
    import av

    stream = kind()._encode_planes(BLANK, 32)
    found = re.search(kind.version_pattern, stream)
    version = found[1].decode() if found else "of unknown version"
    return f"{kind.encoder} {version} (PyAV {av.__version__})"


class Avc(X26xCodec):
    """H.264 High 10 Intra.

    Args:
        preset: x264's trade of speed against rate, from `ultrafast` to `veryslow`.
    """

    name = "avc"
    suffix = ".264"
    scale = QualityScale("QP", 0, 51, tested=(32, 36, 40, 43, 46, 49), high=17, mixed=(27, 49))
    syntax = annexb.AVC
    decoder = "h264"
    encoder = "x264"
    version_pattern = rb"x264 - (core \d+(?: r\w+ \w+)?)"

    def _options(self, qp: int) -> dict[str, str]:
        # x264 counts from the lowest QP of the bit depth, which is -12 at 10 bits.
        return {"qp": str(qp + 12), "x264-params": _INTRA}


class Hevc(X26xCodec):
    """H.265 intra at 10 bits, the coding inside BPG and HEIC.

    Args:
        preset: x265's trade of speed against rate, from `ultrafast` to `veryslow`.
    """

    name = "hevc"
    suffix = ".265"
    scale = QualityScale("QP", 0, 51, tested=(32, 36, 40, 43, 46, 49), high=17, mixed=(27, 49))
    slow = True
    syntax = annexb.HEVC
    decoder = "hevc"
    encoder = "x265"
    version_pattern = rb"x265 \(build \d+\) - ([\w.+-]+)"

    def _options(self, qp: int) -> dict[str, str]:
        one_thread = "pools=none:frame-threads=1:wpp=0"
        quiet = "log-level=error:vui-timing-info=0"
        return {"qp": str(qp), "x265-params": f"{_INTRA}:{one_thread}:{quiet}"}
