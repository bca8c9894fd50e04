"""VTM, the reference encoder for VVC, from the user's own build."""

from functools import cache
from pathlib import Path

from vcm_lightning.codecs.planes import BLANK, Planes, raw_bytes
from vcm_lightning.codecs.programs import SOURCE, STREAM, run_encoder, time_limit, version_in
from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import file_digest, is_file


def encode(program: str, config: str, planes: Planes, qp: int) -> tuple[bytes, str]:
    """The stream and the log. The options here override those in `config`."""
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
def describe(program: str, config: str) -> str:
    for option, path in (("vtm", program), ("vtm_config", config)):
        if not is_file(Path(path)):
            raise VcmError(f"{option}: {path} is not a file")
    version = version_in("VTM Encoder Version", encode(program, config, BLANK, 32)[1])
    # People patch VTM and edit its configuration, and neither changes the version.
    build, settings = (file_digest(Path(path))[:8] for path in (program, config))
    return f"VTM {version} (build {build}), {Path(config).name} ({settings})"
