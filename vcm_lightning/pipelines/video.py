"""Sends a clip as a standard video stream: some of its frames, scaled, filtered and coded."""

import struct
from collections.abc import Iterator, Sequence
from io import SEEK_END, BytesIO
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from vcm_lightning.codecs import create_video_encoder
from vcm_lightning.codecs.inter import VideoEncoder
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Pixels, Received, Size
from vcm_lightning.pipelines.base import Pipeline
from vcm_lightning.pipelines.point import OperatingPoint
from vcm_lightning.video import coding
from vcm_lightning.video.clips import Clip, as_rgb, planes_of, read_video
from vcm_lightning.video.filters import filtered
from vcm_lightning.video.settings import DENOISER, VideoSettings

if TYPE_CHECKING:
    from av import Packet, VideoFrame

# An MP4 box that players skip: its length and type, our name and version, and a `Note`.
_NOTE = struct.Struct(">12sHHIH")
_NOTE_OPENING = _NOTE.size.to_bytes(4) + b"freevcm\x01"


class Note(NamedTuple):
    """What a file's own pictures do not tell about their source."""

    width: int
    height: int
    frames: int
    step: int

    @classmethod
    def read(cls, source: Path | Received) -> Note | None:
        with source.open("rb") as file:
            file.seek(max(0, file.seek(0, SEEK_END) - _NOTE.size))
            end = file.read()
        is_ours = len(end) == _NOTE.size and end.startswith(_NOTE_OPENING)
        return cls(*_NOTE.unpack(end)[1:]) if is_ours else None


def even_size(size: Size, scale: float) -> Size:
    """4:2:0 has no odd sides."""
    width, height = (2 * int(side * scale / 2 + 0.5) for side in size)
    return width, height


class VideoPipeline(Pipeline[Clip, Iterator[Pixels]]):
    """A stream is an MP4 file. The frames that were sent come back at the source's size."""

    codec: VideoEncoder

    def __init__(self, point: OperatingPoint) -> None:
        super().__init__(point, create_video_encoder(str(point.codec), **point.settings))
        if not 0 < point.scale <= 1:
            raise VcmError(f"scale: {point.scale} is not above 0 and up to 1")
        self.video, self.suffix = point.video or VideoSettings(), self.codec.suffix

    def filters(self) -> list[str]:
        """All that happens before the encoder, but for our own filter."""
        width, height = (f"2*floor({side}*{self.point.scale:g}/2+0.5)" for side in ("iw", "ih"))
        return [
            *[f"framestep={self.video.step}"] * (self.video.step > 1),
            f"scale={width}:{height}:out_range=tv",
            "format=yuv420p",
            *["hue=s=0"] * self.point.grey,
            *[DENOISER] * self.video.denoise,
        ]

    def options(self, fps: float) -> dict[str, str]:
        return self.codec.options(self.point.quality, self.video.limits(fps))

    def delay(self, fps: float) -> float:
        """The most seconds that an answer waits for later frames."""
        coded = self.codec.delay(self.video.limits(fps)) * self.video.step / fps
        return self.video.own_delay(fps) + coded

    def packets(self, clip: Clip) -> Iterator[Packet]:
        frames, fps = filtered(clip.frames, self.filters()), clip.fps / self.video.step
        if self.video.blur is not None:
            frames = _calmed(frames, self.video.blur, fps)
        return coding.encoded(frames, fps, self.codec, self.options(clip.fps))

    def write(self, clip: Clip, file: BinaryIO) -> list[int]:
        """Gives the bytes of each frame that was sent, in their order, and 0 for a key frame."""
        first, count, sizes = next(clip.frames), 0, {}

        def counted() -> Iterator[VideoFrame]:
            nonlocal count
            for frame in chain([first], clip.frames):
                count += 1
                yield frame

        def weighed() -> Iterator[Packet]:
            for packet in self.packets(Clip(counted(), clip.fps)):
                sizes[packet.pts or 0] = 0 if packet.is_keyframe else packet.size
                yield packet

        size, step = (first.width, first.height), self.video.step
        sent = even_size(size, self.point.scale)
        coding.write_mp4(weighed(), sent, clip.fps / step, self.codec, file)
        file.seek(0, SEEK_END)
        file.write(_NOTE.pack(_NOTE_OPENING, *size, count, step))
        return [sizes[time] for time in sorted(sizes)]

    def encode(self, inputs: Sequence[Clip], cache: bool = False) -> list[bytes]:
        files = [BytesIO() for _ in inputs]
        for clip, file in zip(inputs, files, strict=True):
            self.write(clip, file)
        return [file.getvalue() for file in files]

    def decode(self, stream: bytes) -> Iterator[Pixels]:
        note = Note.read(source := Received(stream))
        return as_rgb(read_video(source).frames, note and note[:2])


def _calmed(frames: Iterator[VideoFrame], blur: float, fps: float) -> Iterator[VideoFrame]:
    from vcm_lightning.video.background import BackgroundFilter  # SciPy is slow to import.

    calm = None
    for frame in frames:
        calm = calm or BackgroundFilter(blur * frame.width, fps)
        frame.make_writable()
        planes = planes_of(frame)
        for plane, values in zip(planes, calm(planes), strict=True):
            plane[:] = values
        yield frame
