"""What the all-intra video codecs share: one picture in a stream, decoded by PyAV."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs.annexb import Syntax
from vcm_lightning.codecs.base import Codec
from vcm_lightning.codecs.planes import (
    SMALLEST_SIDE,
    Layout,
    Planes,
    Source,
    from_planes,
    to_planes,
)
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging import images

if TYPE_CHECKING:
    import av

PIXEL_FORMATS = {1: "gray10le", 3: "yuv420p10le"}
"""By the number of planes."""


class VideoCodec(Codec):
    """Images as full-range 4:2:0 or 4:0:0, and 10-bit frames as 4:0:0, all at 10 bits inside."""

    takes_frames = True
    syntax: ClassVar[Syntax]
    decoder: ClassVar[str]
    presets: ClassVar[tuple[str, ...]]

    def __init__(self, preset: str = "medium") -> None:
        if preset not in self.presets:
            raise VcmError(f"preset: {self.name} takes {', '.join(self.presets)}, not {preset!r}")
        self.preset = preset
        self.note_opening = self.syntax.own_unit

    def settings(self) -> dict[str, Any]:
        return {"preset": self.preset}

    def header_bits(self, stream: bytes) -> int:
        return 8 * sum(map(len, self.syntax.units(stream, self.syntax.parameter_sets)))

    @abstractmethod
    def _encode_planes(self, planes: Planes, qp: int) -> bytes:
        """One intra picture at exactly this QP, as an Annex B stream."""

    def _encode(self, image: NDArray, quality: int) -> bytes:
        planes, layout = to_planes(image)
        return self._finish(self._encode_planes(planes, quality), layout)

    def _finish(self, written: bytes, layout: Layout) -> bytes:
        """Our stream, from what the encoder wrote for one picture."""
        stream = self.syntax.essential(written)
        if not 0 < self.header_bits(stream) < 8 * len(stream):
            raise VcmError(f"the {self.name} encoder wrote no picture")
        return self.syntax.close(stream, layout)

    def decode(self, stream: bytes) -> NDArray:
        return self._decode_within(stream, images.MAX_PIXELS)

    def _decode_within(self, stream: bytes, pixels: int) -> NDArray:
        opened = self.syntax.open(stream)
        if opened is None:
            raise VcmError(f"not a whole {self.name} stream: it is cut short, or not from vcm")
        picture, layout = opened
        planes = self._decode_planes(picture, min(pixels, images.MAX_PIXELS))
        if layout.source is Source.RGB and len(planes) != 3:
            raise VcmError(f"damaged {self.name} stream (its colour planes are missing)")
        return from_planes(planes, layout)

    def _decode_planes(self, stream: bytes, limit: int) -> Planes:
        import av

        decoder = cast("av.VideoCodecContext", open_context(self.name, self.decoder, "r"))
        decoder.options = {
            "err_detect": "bitstream+buffer+explode",
            "max_pixels": str(limit),
        }
        try:
            frames = decoder.decode(av.Packet(stream)) + decoder.decode(None)
        except av.FFmpegError as error:
            self.check_size(decoder.coded_width, decoder.coded_height, limit)
            raise VcmError(f"damaged {self.name} stream ({error.strerror})") from error
        if len(frames) != 1 or frames[0].is_corrupt:
            raise VcmError(f"damaged {self.name} stream (it does not hold one whole picture)")
        [frame] = frames
        too_small = min(frame.width, frame.height) < SMALLEST_SIDE
        if too_small or frame.format.name not in PIXEL_FORMATS.values():
            raise VcmError(
                f"{self.name} stream not from vcm "
                f"(it is {frame.format.name}, {frame.width}×{frame.height})"
            )
        return [samples(plane).copy() for plane in frame.planes]


def open_context(codec: str, implementation: str, mode: Any) -> av.CodecContext:
    """A PyAV encoder ("w") or decoder ("r") on one thread: callers spread images over cores."""
    import av

    try:
        context = av.CodecContext.create(implementation, mode)
    except ValueError as error:
        raise VcmError(
            f"{codec} needs a PyAV built with {implementation}: "
            "pip install --force-reinstall --only-binary av av"
        ) from error
    context.thread_count = 1
    return context


def samples(plane: av.video.plane.VideoPlane) -> NDArray[np.uint16]:
    """A view of a frame's plane, without the padding at the end of each line."""
    lines = np.frombuffer(memoryview(plane), "<u2").reshape(plane.height, -1)
    return lines[:, : plane.width]
