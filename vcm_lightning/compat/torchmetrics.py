"""Lightning imports torchmetrics, which imports transformers for metrics of text."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec


@contextmanager
def without_text_models() -> Iterator[None]:
    """Imports in here find an empty transformers, which saves a fifth of a command's start."""
    if "transformers" in sys.modules or not (spec := find_spec("transformers")):
        yield
        return
    sys.modules["transformers"] = empty = module_from_spec(spec)
    vars(empty).update(AutoModel=None, AutoTokenizer=None)
    try:
        yield
    finally:
        del sys.modules["transformers"]
