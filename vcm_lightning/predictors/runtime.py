"""ONNX Runtime, which is an optional extra."""

from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from vcm_lightning.errors import VcmError, first_line


def open_session(file: Path | bytes, threads: int = 0) -> Any:
    """On the CPU. No `threads` means one for each core."""
    runtime = require("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    # Idle threads would take the cores from the codec.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return runtime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class.
        name = file if isinstance(file, Path) else "the exported model"
        raise VcmError(f"{name}: not an ONNX file that runs ({first_line(error)})") from error


def require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise VcmError(f"ONNX needs {module}: install vcm-lightning with its onnx extra") from error
