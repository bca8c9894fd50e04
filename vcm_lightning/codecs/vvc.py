"""VVC from VVenC inside ffmpeg, or from the user's own build of VTM."""

import re
import shutil
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from vcm_lightning.codecs import annexb
from vcm_lightning.codecs.base import QualityScale
from vcm_lightning.codecs.planes import NEUTRAL_CHROMA, SMALLEST_SIDE, Planes, raw_bytes
from vcm_lightning.codecs.programs import SOURCE, STREAM, run_encoder, time_limit
from vcm_lightning.codecs.video import VideoCodec
from vcm_lightning.errors import VcmError
from vcm_lightning.files import file_digest

_INSTALL = "pip install 'vcm-lightning[vvc]', or set IMAGEIO_FFMPEG_EXE to an ffmpeg that has it"
_BLANK: Planes = [np.zeros((SMALLEST_SIDE, SMALLEST_SIDE), np.uint16)]


class Vvc(VideoCodec):
    """H.266 Main 10 intra.

    Args:
        preset: VVenC's trade of speed against rate, from `faster` to `slower`.
        vtm: VTM's `EncoderApp`, to use instead of VVenC.
        vtm_config: VTM's configuration file, usually its `cfg/encoder_intra_vtm.cfg`.
    """

    name = "vvc"
    suffix = ".266"
    scale = QualityScale("QP", 0, 63, tested=(32, 35, 38, 41, 44, 47), high=17, mixed=(27, 47))
    slow = True
    syntax = annexb.VVC
    decoder = "vvc"
    presets = ("faster", "fast", "medium", "slow", "slower")

    def __init__(
        self, preset: str = "medium", vtm: str | None = None, vtm_config: str | None = None
    ) -> None:
        super().__init__(preset)
        if (vtm is None) != (vtm_config is None):
            raise VcmError("vtm and vtm_config: give both or neither")
        self.vtm = None if vtm is None else _program(vtm)
        self.vtm_config = None if vtm_config is None else str(Path(vtm_config).absolute())

    def settings(self) -> dict[str, Any]:
        return {"vtm": self.vtm, "vtm_config": self.vtm_config} if self.vtm else super().settings()

    def describe(self) -> str:
        if self.vtm and self.vtm_config:
            return _describe_vtm(self.vtm, self.vtm_config)
        return f"{_describe_vvenc(_ffmpeg())}, preset {self.preset}"

    def _encode_planes(self, planes: Planes, qp: int) -> bytes:
        self.describe()  # A missing encoder is reported with what to install.
        if self.vtm and self.vtm_config:
            return _run_vtm(self.vtm, self.vtm_config, planes, qp)[0]
        return _run_vvenc(_ffmpeg(), self.preset, planes, qp)[0]

    def _decode_planes(self, stream: bytes) -> Planes:
        # The decoder sizes its tables before it applies its own limit.
        for width, height in annexb.vvc_picture_sizes(stream):
            self._check_size(width, height)
        return super()._decode_planes(stream)


def _program(name: str) -> str:
    """An absolute path, because the encoder runs in another folder."""
    return str(Path(shutil.which(name) or name).absolute())


def _ffmpeg() -> str:
    try:
        import imageio_ffmpeg

        return _program(imageio_ffmpeg.get_ffmpeg_exe())
    except (ImportError, RuntimeError) as error:
        raise VcmError(f"vvc needs libvvenc: {_INSTALL}") from error


def _run_vvenc(
    ffmpeg: str, preset: str, planes: Planes, qp: int, log_level: str = "error"
) -> tuple[bytes, str]:
    height, width = planes[0].shape
    # `intraqpoffset` and `qpa` would both move the QP. No threads: they change the bytes.
    parameters = "intraperiod=1:gopsize=1:intraqpoffset=0:mctf=0:bim=0:threads=0"
    if len(planes) == 1:
        # The wrapper takes only 4:2:0, and ffmpeg's own conversion would squeeze the range.
        planes = planes + 2 * [np.full((height // 2, width // 2), NEUTRAL_CHROMA, np.uint16)]
        parameters += ":chromaformatidc=400"
    colour = ["-color_range", "pc", "-colorspace", "bt470bg"]
    command = [
        *(ffmpeg, "-nostdin", "-loglevel", log_level, "-filter_threads", "1"),
        *("-f", "rawvideo", "-pix_fmt", "yuv420p10le", "-s", f"{width}x{height}", "-r", "1"),
        *(*colour, "-i", SOURCE),
        *("-c:v", "libvvenc", "-threads", "1", "-preset", preset, "-qp", str(qp), "-qpa", "0"),
        *("-vvenc-params", parameters, "-f", "vvc", STREAM),
    ]
    return run_encoder(command, raw_bytes(planes), time_limit(width * height, 2_000))


@cache
def _describe_vvenc(ffmpeg: str) -> str:
    try:
        _, log = _run_vvenc(ffmpeg, "faster", _BLANK, 32, "verbose")
    except VcmError:
        try:  # Again without the chatter, which would bury the reason.
            _, log = _run_vvenc(ffmpeg, "faster", _BLANK, 32)
        except VcmError as error:
            raise VcmError(f"vvc needs a working libvvenc: {_INSTALL} ({error})") from error
    return f"VVenC {_version('libvvenc version:', log)} (ffmpeg {_version('ffmpeg version', log)})"


def _run_vtm(program: str, config: str, planes: Planes, qp: int) -> tuple[bytes, str]:
    height, width = planes[0].shape
    chroma = 400 if len(planes) == 1 else 420
    options = {
        "InputFile": SOURCE,
        "BitstreamFile": STREAM,
        "ReconFile": "",
        "SourceWidth": width,
        "SourceHeight": height,
        "ConformanceWindowMode": 1,
        "InputChromaFormat": chroma,
        "ChromaFormatIDC": chroma,
        "InputBitDepth": 10,
        "InternalBitDepth": 10,
        "FrameRate": 1,
        "FramesToBeEncoded": 1,
        "TemporalSubsampleRatio": 1,
        "Level": 15.5,  # The level with no limits.
        "QP": qp,
        "IntraQPOffset": 0,
        "VuiParametersPresent": 1,
        "ColourDescriptionPresent": 1,
        "MatrixCoefficients": 5,
        "VideoFullRange": 1,
    }
    command = [program, "-c", config, *(f"--{key}={value}" for key, value in options.items())]
    return run_encoder(command, raw_bytes(planes), time_limit(width * height, 20_000))


@cache
def _describe_vtm(program: str, config: str) -> str:
    for option, path in (("vtm", program), ("vtm_config", config)):
        if not Path(path).is_file():
            raise VcmError(f"{option}: {path} is not a file")
    version = _version("VTM Encoder Version", _run_vtm(program, config, _BLANK, 32)[1])
    # People patch VTM and edit its configuration, and neither changes the version.
    build, settings = (file_digest(Path(path))[:8] for path in (program, config))
    return f"VTM {version} (build {build}), {Path(config).name} ({settings})"


def _version(label: str, log: str) -> str:
    found = re.search(rf"{label} (\S+)", log)
    return found[1] if found else "of unknown version"
