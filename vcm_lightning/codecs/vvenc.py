"""VVenC, the fast VVC encoder, through the ffmpeg program that imageio-ffmpeg finds."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from vcm_lightning.codecs import vvc_headers
from vcm_lightning.codecs.planes import BLANK, NEUTRAL_CHROMA, Planes, raw_bytes
from vcm_lightning.codecs.programs import (
    SOURCE,
    STREAM,
    HungEncoder,
    locate,
    run_encoder,
    time_limit,
    version_in,
)
from vcm_lightning.errors import VcmError

_INSTALL = (
    "pip install imageio-ffmpeg (the vvc extra), or set IMAGEIO_FFMPEG_EXE to an ffmpeg that has it"
)
_PARAMETERS = (
    "intraperiod=1:gopsize=1:mctf=0:bim=0",  # One picture, with no filtering across time.
    "intraqpoffset=0",  # With `-qpa 0`, this keeps the QP that was asked for.
    "threads=0",  # Threads change the bytes.
    "range=full:hrdparameterspresent=0:aspectratioinfopresent=0:sar=0x0",
)
_BUFFER_FULL = "error in an external library"  # All that ffmpeg says about it.
_ALL_IDR = "decodingrefreshtype=idr_no_radl"  # Every picture is then coded as a first one is.
_RUN_PIXELS = 2_000_000  # This bounds memory and temporary files; longer runs gain nothing.


def find_ffmpeg() -> str:
    try:
        import imageio_ffmpeg

        return locate(imageio_ffmpeg.get_ffmpeg_exe())
    except (ImportError, RuntimeError) as error:
        raise VcmError(f"vvc needs libvvenc: {_INSTALL}") from error


def encode(ffmpeg: str, preset: str, planes: Planes, qp: int) -> bytes:
    try:
        return _run(ffmpeg, preset, [planes], qp)[0]
    except VcmError as error:
        if _BUFFER_FULL not in str(error):
            raise
    # ffmpeg gives the encoder one byte for each pixel, which a low QP can exceed. So code a
    # taller picture, whose cheap extra rows the stream tells every decoder to crop.
    height, width = planes[0].shape
    rows, columns = 3 * height + -4 * height % 8, -width % 8
    taller = [
        np.pad(plane, [(0, rows // step), (0, columns // step)], mode="edge")
        for plane, step in zip(planes, (1, 2, 2), strict=False)
    ]
    crop = f"conformancewindowmode=3:confwinbottom={rows}:confwinright={columns}"
    return _run(ffmpeg, preset, [taller], qp, crop)[0]


def most_pictures(pixels: int) -> int:
    """How many pictures of this size `encode_many` takes."""
    return max(1, min(_RUN_PIXELS // pixels, vvc_headers.MOST_PICTURES))


def encode_many(ffmpeg: str, preset: str, pictures: Sequence[Planes], qp: int) -> list[bytes]:
    """What `encode` gives for each of these pictures of one shape, from one run if possible."""
    if len(pictures) > 1:
        try:
            streams = vvc_headers.separate(_run(ffmpeg, preset, pictures, qp, _ALL_IDR)[0])
            if len(streams) == len(pictures):
                return streams
        except HungEncoder:
            raise
        except VcmError:
            pass  # Alone, a picture can recover from a full buffer, or gives its own error.
    return [encode(ffmpeg, preset, planes, qp) for planes in pictures]


@cache
def describe(ffmpeg: str) -> str:
    try:
        _, log = _run(ffmpeg, "faster", [BLANK], 32, log_level="verbose")
    except VcmError:
        try:  # Again without the chatter, which buries the reason.
            _, log = _run(ffmpeg, "faster", [BLANK], 32)
        except VcmError as error:
            raise VcmError(f"vvc needs a working libvvenc: {_INSTALL} ({error})") from error
    library, program = version_in("libvvenc version:", log), version_in("ffmpeg version", log)
    return f"VVenC {library} (ffmpeg {program})"


def _run(
    ffmpeg: str,
    preset: str,
    pictures: Sequence[Planes],
    qp: int,
    *extra: str,
    log_level: str = "error",
) -> tuple[bytes, str]:
    height, width = pictures[0][0].shape
    parameters = ":".join(_PARAMETERS + extra)
    if len(pictures[0]) == 1:
        # The wrapper takes only 4:2:0, and ffmpeg's own conversion would squeeze the range.
        chroma = 2 * [np.full((height // 2, width // 2), NEUTRAL_CHROMA, np.uint16)]
        pictures = [planes + chroma for planes in pictures]
        parameters += ":chromaformatidc=400"
    command = [
        *(ffmpeg, "-nostdin", "-loglevel", log_level, "-filter_threads", "1"),
        *("-f", "rawvideo", "-pix_fmt", "yuv420p10le", "-s", f"{width}x{height}", "-r", "1"),
        *("-color_range", "pc", "-colorspace", "bt470bg", "-i", SOURCE),
        *("-c:v", "libvvenc", "-threads", "1", "-preset", preset, "-qp", str(qp), "-qpa", "0"),
        *("-vvenc-params", parameters, "-f", "vvc", STREAM),
    ]
    source = b"".join(map(raw_bytes, pictures))
    return run_encoder(command, source, time_limit(width * height, 2_000, len(pictures)))
