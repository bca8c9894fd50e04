"""The time to a recommendation, against a grid search. It needs real images and the model hub.

python -m tests.benchmarks.advice FOLDER [MAX_DROP]
"""

import sys
import tempfile
from pathlib import Path

from tests.benchmarks.timing import timed

NETWORK = "resnet18.tv_in1k"


def main(folder, max_drop=10):
    data = Path(folder).absolute()
    study = "study", "shrink", "--network", NETWORK, "--data", data, "--max_drop", max_drop
    with tempfile.TemporaryDirectory() as scratch:
        ours = timed(("-m", "vcm_lightning", *study, "--out", "study"), Path(scratch))
        print(f"Ours, {ours.seconds:.0f} s: {ours.err.splitlines()[-1]}", flush=True)
        plain = timed(("-m", "tests.benchmarks.plain_grid", data, NETWORK, max_drop), Path(scratch))
    print(f"The grid, {plain.seconds:.0f} s: {plain.out}Ratio: {plain.seconds / ours.seconds:.2f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
