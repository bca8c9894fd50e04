"""Settings of the whole process, which a command may make but a library should not."""

import atexit
import ctypes
import gc
import os
import platform
import sys
import threading
from importlib import import_module
from io import TextIOWrapper
from types import ModuleType

from vcm_lightning.compat.torchmetrics import without_text_models
from vcm_lightning.errors import quieten_pillow
from vcm_lightning.system.stopping import stop_on_signals

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


def adapt_process() -> None:
    keep_freed_memory()
    stop_on_signals()
    print_utf8()
    quieten_threads()
    quieten_pillow()
    atexit.register(_close_standard_error)  # Registered first, it runs last.


def import_for_good(name: str) -> ModuleType:
    """Spares the collector the million objects of torch and Lightning: now, later and at exit."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        with without_text_models():
            return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def keep_freed_memory() -> None:
    """glibc unmaps large blocks, so a network would fault its activations in at every step.

    Gaps in the heap raise the peak. Users who tune the allocator themselves keep their settings.
    """
    tuned = any(name.startswith(("MALLOC_MMAP", "MALLOC_TRIM")) for name in os.environ)
    if tuned or "GLIBC_TUNABLES" in os.environ or not _has_glibc():
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)


def print_utf8() -> None:
    """Results are files, whatever the locale. Its own encoding may lack a class's letters."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


def quieten_threads() -> None:
    """TensorBoard's writer hands a full disk's error to the main thread, and also dies of it."""
    usual = threading.excepthook
    threading.excepthook = lambda end: None if issubclass(end.exc_type, OSError) else usual(end)


def _close_standard_error() -> None:
    """Libraries built with nanobind would list what `import_for_good` spared as leaks.

    Collecting it all instead adds a second to every command.
    """
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _has_glibc() -> bool:
    return sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
