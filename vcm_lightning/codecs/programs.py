"""Running an encoder that is a program of its own."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, TimeoutExpired
from tempfile import TemporaryDirectory
from typing import Any

from vcm_lightning.errors import VcmError
from vcm_lightning.system.stopping import running

SOURCE, STREAM = "source.yuv", "stream.bin"
"""The names of an encoder's input and output, in its working folder."""


class HungEncoder(VcmError):
    """Unlike other failures, it is too slow to try again in another way."""


def locate(name: str) -> str:
    """An absolute path, because the encoder runs in another folder."""
    return str(Path(shutil.which(name) or name).absolute())


def version_in(label: str, log: str) -> str:
    found = re.search(rf"{label} (\S+)", log)
    return found[1] if found else "of unknown version"


def time_limit(pixels: int, seconds_per_megapixel: float, pictures: int = 1) -> float:
    """The seconds after which an encoder of so many pictures of this size counts as hung."""
    setting = os.environ.get("VCM_ENCODER_TIMEOUT")
    if not setting:
        return 60 + seconds_per_megapixel * pictures * pixels / 1e6
    try:
        seconds = float(setting)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= 1e6:
        raise VcmError(f"VCM_ENCODER_TIMEOUT={setting}: not between 0 and a million seconds")
    return min(seconds * pictures, 1e6)  # A longer wait overflows the system's timer.


def run_encoder(command: Sequence[str], source: bytes, seconds: float) -> tuple[bytes, str]:
    """Runs a command that reads `SOURCE` and writes `STREAM`; gives the stream and the log."""
    return run_program(lambda *_: command, source, seconds, (SOURCE, STREAM))


def run_program(
    command_for: Callable[[Path, Path], Sequence[str]],
    content: bytes,
    seconds: float,
    names: tuple[str, str],
    folder: Path | None = None,
) -> tuple[bytes, str]:
    """With temporary files of these `names`, because programs print warnings to standard output.

    It runs in `folder`, or else beside those files.
    """
    program = command_for(*map(Path, names))[0]
    try:
        with TemporaryDirectory(prefix="vcm-") as name:
            source, target = (Path(name, own) for own in names)
            source.write_bytes(content)
            streams: Any = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE}
            with running(command_for(source, target), cwd=folder or name, **streams) as encoder:
                out, err = encoder.communicate(timeout=seconds)
            stream = target.read_bytes() if target.exists() else b""
    except TimeoutExpired:
        raise HungEncoder(
            f"{program}: no result after {seconds:.4g} s; VCM_ENCODER_TIMEOUT sets this limit"
        ) from None
    except OSError as error:
        raise VcmError(f"{program}: cannot be run ({error.strerror})") from error
    if encoder.returncode != 0 or not stream:
        outcome = f"failed with status {encoder.returncode}"
        raise VcmError(
            f"{program} {outcome if encoder.returncode else 'wrote nothing'}: "
            f"{_complaint(err.strip() or out)}"
        )
    return stream, (out + err).decode(errors="replace")


def _complaint(log: bytes) -> str:
    """The log as one line. The cause usually comes first, and its consequences after."""
    text = log.decode(errors="replace")
    text = text.splitlines()[-1] if "Traceback (most recent" in text else text  # Python's is last.
    return " ".join(text.split())[:400] or "it gave no reason"
