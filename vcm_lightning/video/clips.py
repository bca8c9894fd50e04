"""Video files and numbered frames, read a frame at a time and upright."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule, Received, Size, read_image
from vcm_lightning.video.filters import filtered

if TYPE_CHECKING:
    from av import VideoFrame

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".y4m"}
    | {".264", ".h264", ".avc", ".265", ".h265", ".hevc", ".266", ".h266", ".vvc", ".ivf", ".obu"}
)
TICKS = 90_000
"""A second's, in which the frames of a clip have their `pts`."""
MOST_PIXELS, LEAST_SIDE, MOST_FPS = 8192 * 4352, 32, 1000
# Naming the formats keeps FFmpeg from following a playlist to other files or hosts.
_RAW = "h264", "hevc", "vvc", "obu"
_FORMATS = ",".join(["mov", "matroska", "avi", "mpegts", "yuv4mpegpipe", "ivf", *_RAW])
_ROUNDING = 0.002  # Seconds. Matroska stores whole milliseconds.
_MOST_SECONDS_MISSING = 1


class Clip(NamedTuple):
    """Frames of one size, which can be gone through once. `fps` is their mean rate."""

    frames: Iterator[VideoFrame]
    fps: float


def read_video(source: Path | Received, fps: float | None = None) -> Clip:
    """`fps` serves a raw stream that does not state its own."""
    reading = _read(source, fps)
    return Clip(reading, next(reading))


def stated_length(path: Path) -> int:
    """About how many frames a file has, or 0 if only decoding it would tell."""
    with _opened(path) as (container, stream):
        return int((container.duration or 0) / 1e6 * (stream.average_rate or 0))


def read_frames(paths: Sequence[Path], fps: float) -> Clip:
    def pixels(path: Path) -> NDArray:
        image = read_image(path)
        if image.dtype != np.uint8:
            raise VcmError(f"{path}: is deeper than the 8 bits of video; convert the frames")
        return image

    return from_arrays(map(pixels, paths), fps, paths[0].parent)


def from_arrays(images: Iterable[NDArray], fps: float, name: object = "the video") -> Clip:
    """Of 8-bit grey or RGB pixels."""
    import av

    def frame(image: NDArray) -> VideoFrame:
        if image.dtype != np.uint8 or image.ndim not in (2, 3) or image.shape[2:] > (4,):
            raise VcmError(f"{name}: a {image.dtype} array of shape {image.shape} is not a frame")
        rgb = PixelRule().apply(image[..., 0] if image.shape[2:] == (1,) else image)
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")

    return Clip(_timed((frame(np.asarray(image)) for image in images), fps, name), fps)


def planes_of(frame: VideoFrame) -> list[NDArray[np.uint8]]:
    """Views of an 8-bit frame's planes, without the padding at the end of each line."""
    return [np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in frame.planes]


def as_rgb(frames: Iterable[VideoFrame], size: Size | None = None) -> Iterator[NDArray]:
    """By each frame's own matrix and range."""
    import av

    convert = av.video.reformatter.VideoReformatter().reformat  # Slow to set up.
    for frame in frames:
        width, height = size or (frame.width, frame.height)
        yield convert(
            frame, width, height, "rgb24", interpolation="BICUBIC", threads=1
        ).to_ndarray()


@contextmanager
def damage_of(source: object) -> Iterator[None]:
    import av

    try:
        yield
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "damaged, or not a video"
        raise VcmError(f"{source}: {cause}") from error


@contextmanager
def _opened(source: Path | Received) -> Iterator[tuple[Any, Any]]:
    import av

    file: Any = f"file:{source}" if isinstance(source, Path) else source.open("rb")
    safe: Any = {
        "format_whitelist": _FORMATS,
        "protocol_whitelist": "file",
        "max_pixels": MOST_PIXELS,
    }
    with damage_of(source), av.open(file, "r", options=safe) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise VcmError(f"{source}: holds no video that can be decoded")
        yield container, stream


def _read(source: Path | Received, fps: float | None) -> Iterator[Any]:
    """The rate, and then the frames. So the file closes whenever the generator does."""
    with _opened(source) as (container, stream):
        is_raw, decoder = container.format.name in _RAW, stream.codec_context
        rate = decoder.framerate if is_raw else stream.average_rate or stream.guessed_rate
        if is_raw and not decoder.width:
            raise VcmError(f"{source}: damaged, or not a video")
        if not 0 < (fps := float(rate or fps or 0)) <= MOST_FPS:
            raise VcmError(f"{source}: does not state its frame rate; give --fps")
        decoder.options = {"err_detect": "crccheck+explode", "max_pixels": str(MOST_PIXELS)}
        decoder.thread_count = 1  # Callers spread clips over the cores.
        yield fps
        frames = _decoded(container, stream, source)
        if (first := next(frames, None)) is None:
            raise VcmError(f"{source}: damaged (it holds no whole frame)")
        timed = _timed(chain([first], frames), fps, source, keep_times=not is_raw)
        yield from filtered(timed, turns) if (turns := _turns(first)) else timed


def _decoded(container: Any, stream: Any, source: object) -> Iterator[VideoFrame]:
    count, end, last_byte, begun = 0, 0.0, 0, False
    for packet in container.demux(stream):
        count += packet.size > 0
        last_byte = max(last_byte, (packet.pos or 0) + packet.size)
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * stream.time_base))
        begun = begun or packet.is_keyframe  # A capture can start between two key frames.
        frames = packet.decode() if begun else []
        if packet.is_corrupt or any(f.is_corrupt or f.decode_error_flags for f in frames):
            raise VcmError(f"{source}: damaged, near frame {count}")
        yield from frames
    # A decoder takes a file that is cut short between two frames for a whole one.
    stated = float(stream.frames * stream.time_base) * (container.format.name == "avi")
    if clock := stream.metadata.get("DURATION", "").partition(",")[0]:
        stated = sum(float(part) * 60**n for n, part in enumerate(clock.split(":")[::-1]))
    counted = container.format.name.startswith("mov") and count < len(stream.index_entries)
    if container.format.name == "yuv4mpegpipe":
        counted = last_byte < container.size
    if counted or stated > end + _MOST_SECONDS_MISSING:
        raise VcmError(f"{source}: damaged (it is cut short after {count} frames)")


def _timed(
    frames: Iterable[VideoFrame], fps: float, name: object, keep_times: bool = False
) -> Iterator[VideoFrame]:
    """From zero and rising. Also checks their size."""
    start, last, size = None, -1, None
    for number, frame in enumerate(frames):
        size = size or (frame.width, frame.height)
        if (frame.width, frame.height) != size:
            raise VcmError(f"{name}: the size changes at frame {number}; cut the video there")
        if min(size) < LEAST_SIDE or size[0] * size[1] > MOST_PIXELS:
            raise VcmError(
                f"{name}: is {size[0]}×{size[1]}, but video can be from {LEAST_SIDE} pixels a side "
                f"to {MOST_PIXELS:,} in all"
            )
        time = number / fps
        if keep_times and frame.time is not None:
            start = frame.time - time if start is None else start
            time = time if abs(frame.time - start - time) < _ROUNDING else frame.time - start
        frame.pts = last = max(last + 1, round(time * TICKS))
        frame.time_base = Fraction(1, TICKS)
        yield frame


def _turns(frame: VideoFrame) -> list[str]:
    """The filters that show it as a player does."""
    if not (matrix := frame.side_data.get("DISPLAYMATRIX")):
        return []
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    swapped = abs(b) > abs(a)
    across, down = (c, b) if swapped else (a, d)
    return ["transpose=cclock_flip"] * swapped + ["hflip"] * (across < 0) + ["vflip"] * (down < 0)
