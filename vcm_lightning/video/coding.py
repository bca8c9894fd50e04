"""Frames to packets, and packets to frames or to an MP4 file."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, BinaryIO

from vcm_lightning.codecs import vvenc
from vcm_lightning.codecs.inter import VideoEncoder, VvencVideo
from vcm_lightning.codecs.video import open_context
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.imaging.images import Size
from vcm_lightning.system.stopping import running
from vcm_lightning.video.clips import MOST_PIXELS, TICKS, damage_of

if TYPE_CHECKING:
    from av import Packet, VideoFrame


def as_fraction(fps: float) -> Fraction:
    return Fraction(fps).limit_denominator(30_000)


def as_arguments(options: dict[str, str]) -> list[str]:
    return [word for name, value in options.items() for word in (f"-{name}", value)]


def encoded(
    frames: Iterator[VideoFrame], fps: float, encoder: VideoEncoder, options: dict[str, str]
) -> Iterator[Packet]:
    """A packet for each frame, as soon as the encoder gives it."""
    import av

    if (first := next(frames, None)) is None:
        return
    encoder.describe()
    if isinstance(encoder, VvencVideo):
        yield from _from_the_program(first, frames, fps, encoder, options)
        return
    context: Any = open_context(encoder.name, encoder.library, "w")
    context.time_base, context.framerate = Fraction(1, TICKS), as_fraction(fps)
    context.pix_fmt, context.options = first.format.name, options
    for name in ("width", "height", "colorspace", "color_range", "color_primaries", "color_trc"):
        setattr(context, name, getattr(first, name))
    for frame in chain([first], frames, [None]):
        if frame:
            frame.pict_type = av.video.frame.PictureType.NONE  # Else it follows the source's.
        try:
            if not context.is_open:
                with _same_priority():
                    context.open()
            yield from context.encode(frame)
        except av.FFmpegError as error:
            size = f"{first.width}×{first.height}"
            raise VcmError(f"{encoder.library} failed at {size} ({error.strerror})") from error


def decoded(packets: Iterable[bytes], encoder: VideoEncoder) -> Iterator[VideoFrame]:
    import av

    decoder: Any = open_context(encoder.name, encoder.decoder, "r")
    decoder.options = {"err_detect": "explode", "max_pixels": str(MOST_PIXELS)}
    for packet in chain(map(av.Packet, filter(None, packets)), [None]):
        with damage_of("the stream"):
            yield from decoder.decode(packet)


def write_mp4(
    packets: Iterable[Packet], size: Size, fps: float, encoder: VideoEncoder, file: BinaryIO
) -> None:
    import av

    with av.open(file, "w", "mp4", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_mux_stream(
            encoder.stream, as_fraction(fps), width=size[0], height=size[1]
        )
        stream.time_base = Fraction(1, TICKS)
        for packet in packets:
            packet.stream, packet.duration = stream, round(TICKS / fps)
            container.mux(packet)


@contextmanager
def _same_priority() -> Iterator[None]:
    """Run as root, SVT-AV1 gives its caller real-time priority, which starves all else."""
    if sys.platform != "linux":
        yield
        return
    policy, priority = os.sched_getscheduler(0), os.sched_getparam(0)
    try:
        yield
    finally:
        if os.sched_getscheduler(0) != policy:
            os.sched_setscheduler(0, policy, priority)


def _from_the_program(
    first: VideoFrame,
    others: Iterator[VideoFrame],
    fps: float,
    encoder: VideoEncoder,
    options: dict[str, str],
) -> Iterator[Packet]:
    """At a constant rate, and only once the clip has ended."""
    import av

    source = f"-f rawvideo -pix_fmt yuv420p -s {first.width}x{first.height} -r {as_fraction(fps)}"
    command = [vvenc.find_ffmpeg(), "-v", "error", *source.split()]
    command += ["-colorspace", str(int(first.colorspace)), "-i", "-", "-c:v", encoder.library]
    command += [*as_arguments(options), "-video_track_timescale", str(TICKS), "out.mp4"]
    with TemporaryDirectory(prefix="vcm-") as name, Path(name, "log").open("w+b") as log:
        with running(
            command, cwd=name, stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0
        ) as program:
            assert program.stdin is not None
            with suppress(BrokenPipeError), program.stdin:
                for frame in chain([first], others):
                    program.stdin.write(frame.to_ndarray().tobytes())
            failed = program.wait()
        if failed:
            reason = Path(name, "log").read_text(errors="replace")
            raise VcmError(f"{encoder.library} failed ({first_line(Exception(reason))})")
        with av.open(Path(name, "out.mp4")) as container:
            stream = container.streams.video[0]
            in_band = av.BitStreamFilterContext("vvc_mp4toannexb", stream)
            for packet in container.demux(stream):
                yield from in_band.filter(packet if packet.size else None)
