import os
import platform
import subprocess
import sys

import pytest

CHURN = """
import resource
from vcm_lightning.cli.process import keep_freed_memory
keep_freed_memory()
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    b"x" * 2**26
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=os.environ | environment, text=True, timeout=60)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="glibc's allocator")
def test_a_large_block_is_faulted_in_once_unless_the_user_tunes_the_allocator():
    assert int(python(CHURN)) < 16 <= int(python(CHURN, MALLOC_TRIM_THRESHOLD_="131072"))


def test_the_collector_skips_what_was_imported_and_runs_again_even_after_a_failure():
    code = """
import contextlib, gc
from vcm_lightning.cli.process import import_for_good
kind = import_for_good("fractions").Fraction
with contextlib.suppress(ImportError):
    import_for_good("vcm_lightning.absent")
print(gc.isenabled(), any(tracked is kind for tracked in gc.get_objects()))
"""
    assert python(code).split() == ["True", "False"]


@pytest.mark.slow
def test_transformers_is_imported_only_for_a_model_that_needs_it():
    script = """
import sys
from vcm_lightning.cli.process import import_for_good
import_for_good("vcm_lightning.studies.engine.runner")
assert "torchmetrics" in sys.modules
assert not [m for m in sys.modules if m.startswith("transformers")]
import transformers
print(transformers.AutoModel.__name__)
"""
    assert python(script).split() == ["AutoModel"]
