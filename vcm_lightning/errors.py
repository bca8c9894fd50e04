"""The error that the command line shows as one line, without a traceback."""

import sys
import warnings


class VcmError(Exception):
    """Bad input or a missing tool. The message is one line that names the file or option."""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def is_out_of_memory(error: BaseException) -> bool:
    """Torch raises a `RuntimeError`, in one wording for a CPU and another for a GPU."""
    torchs = any(words in str(error) for words in ("allocate memory", "out of memory"))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and torchs)


def report(problem: object) -> None:
    print(f"vcm: {' '.join(str(problem).splitlines())}", file=sys.stderr)


def quieten_pillow() -> None:
    """For a process that is ours. Pillow warns of images that are within our own limit."""
    warnings.filterwarnings("ignore", "Image size .* decompression bomb", module="PIL")
