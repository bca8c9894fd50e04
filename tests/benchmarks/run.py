"""`make bench`: ours against plain PyTorch, as whole processes in turn, each with an empty cache.

The data is generated in the temporary folder, which TMPDIR names.
"""

import argparse
import platform
import re
import tempfile
from pathlib import Path

import torch

from tests.benchmarks import jobs
from tests.benchmarks.limits import GPU, NUMBERS, matmul_rate
from tests.benchmarks.table import HEADER, RULE
from vcm_lightning.system.hardware import cores_each

# Each job's images on a CPU, and with a GPU.
IMAGES = {
    "sweep": (160, 10_000),
    "fit": (256, 10_000),
    "memory": (128, 10_000),
    "feed": (2_000, 10_000),
    "crops": (80, 500),
    "features": (48, 200),
    "decode": (1_800, 1_800),
    "detr": (8, 200),
    "yolo": (300, 300),
    "video": (300, 600),
    "studies": (100, 1_000),
    "light": (200, 200),
    "scaling": (500, 10_000),
    "growth": (200, 200),
}
LEGEND = """
Peak GB is of the largest process: the baseline's, then ours. The limit of a network is its
operations at the rate above. That of a loader is one decoding of each file and a bare JPEG round
trip in each epoch, on every core. Features have the first kind, plus the encoder on every core."""


def hardware() -> str:
    facts = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", facts.read_text() if facts.exists() else "")
    cores = f"{cores_each()} cores of {model[1] if model else platform.machine()}"
    return f"{torch.cuda.get_device_name()} and {cores}" if GPU else cores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = [name for name in IMAGES if GPU or name != "memory"]
    parser.add_argument("--jobs", nargs="+", choices=IMAGES, default=usual)
    parser.add_argument("--images", type=int, help="For every chosen job, instead of its own.")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=10, help="Of the loaders.")
    parser.add_argument("--gpu", action="store_true", help="Fail if there is no CUDA device.")
    args = parser.parse_args()
    if args.gpu and not GPU:
        parser.error("torch finds no CUDA device")
    if args.repeats < 1 or args.epochs < 2 or (args.images is not None and args.images < 2):
        parser.error("it takes at least one repeat, two epochs and two images")
    print(
        f"{hardware()}; torch {torch.__version__}; {NUMBERS} matrix products at "
        f"{matmul_rate() / 1e9:,.0f} GFLOP/s; repeats: {args.repeats}\n\n{HEADER}\n{RULE}",
        flush=True,
    )
    for name in args.jobs:
        with tempfile.TemporaryDirectory() as folder:
            images = args.images or IMAGES[name][GPU]
            for row in getattr(jobs, name)(
                jobs.Bench(Path(folder), images, args.repeats, args.epochs)
            ):
                print(row, flush=True)
    print(LEGEND)


if __name__ == "__main__":
    main()
