"""VVenC, the fast VVC encoder, through the ffmpeg program that imageio-ffmpeg finds."""

from functools import cache

import numpy as np

from vcm_lightning.codecs.planes import BLANK, NEUTRAL_CHROMA, Planes, raw_bytes
from vcm_lightning.codecs.programs import (
    SOURCE,
    STREAM,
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


def find_ffmpeg() -> str:
    try:
        import imageio_ffmpeg

        return locate(imageio_ffmpeg.get_ffmpeg_exe())
    except (ImportError, RuntimeError) as error:
        raise VcmError(f"vvc needs libvvenc: {_INSTALL}") from error


def encode(ffmpeg: str, preset: str, planes: Planes, qp: int) -> bytes:
    try:
        return _run(ffmpeg, preset, planes, qp)[0]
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
    return _run(ffmpeg, preset, taller, qp, crop)[0]


@cache
def describe(ffmpeg: str) -> str:
    try:
        _, log = _run(ffmpeg, "faster", BLANK, 32, log_level="verbose")
    except VcmError:
        try:  # Again without the chatter, which buries the reason.
            _, log = _run(ffmpeg, "faster", BLANK, 32)
        except VcmError as error:
            raise VcmError(f"vvc needs a working libvvenc: {_INSTALL} ({error})") from error
    library, program = version_in("libvvenc version:", log), version_in("ffmpeg version", log)
    return f"VVenC {library} (ffmpeg {program})"


def _run(
    ffmpeg: str, preset: str, planes: Planes, qp: int, *extra: str, log_level: str = "error"
) -> tuple[bytes, str]:
    height, width = planes[0].shape
    parameters = ":".join(_PARAMETERS + extra)
    if len(planes) == 1:
        # The wrapper takes only 4:2:0, and ffmpeg's own conversion would squeeze the range.
        planes = planes + 2 * [np.full((height // 2, width // 2), NEUTRAL_CHROMA, np.uint16)]
        parameters += ":chromaformatidc=400"
    command = [
        *(ffmpeg, "-nostdin", "-loglevel", log_level, "-filter_threads", "1"),
        *("-f", "rawvideo", "-pix_fmt", "yuv420p10le", "-s", f"{width}x{height}", "-r", "1"),
        *("-color_range", "pc", "-colorspace", "bt470bg", "-i", SOURCE),
        *("-c:v", "libvvenc", "-threads", "1", "-preset", preset, "-qp", str(qp), "-qpa", "0"),
        *("-vvenc-params", parameters, "-f", "vvc", STREAM),
    ]
    return run_encoder(command, raw_bytes(planes), time_limit(width * height, 2_000))
