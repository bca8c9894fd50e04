"""The benchmark's scripts reach inside the product, so they can fall behind it. No time counts."""

import pytest

from tests.benchmarks import jobs
from tests.benchmarks.run import IMAGES


@pytest.mark.slow
@pytest.mark.parametrize("name", IMAGES)
def test_a_job_runs_to_its_rows(name, tmp_path):
    """A job exits if a command fails, or if bits that it compares differ."""
    assert list(getattr(jobs, name)(jobs.Bench(tmp_path, images=12, repeats=1, epochs=2)))
