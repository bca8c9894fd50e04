"""`make bench`: ours against plain PyTorch, as whole processes in turn, each with a cold cache.

The photographs are generated and the weights random, which changes no step's cost.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

from vcm_lightning.card import Card
from vcm_lightning.datasets.imagenet import wordnet_ids
from vcm_lightning.hardware import usable_cores
from vcm_lightning.networks.weights import NETWORK_PREFIX, stamp
from vcm_lightning.networks.zoo import Preprocessing

HERE = Path(__file__).parent
CLASSES = wordnet_ids()[:10]
GPU = torch.cuda.is_available()
JOBS = {
    "sweep": ("ResNet50 at six qualities", "resnet50", 1),
    "fit": ("ResNet18 with the teacher, four epochs", "resnet18", 4),
    "feed": ("The training loader, ten epochs", "resnet18", 10),
}


def write_photograph(path):
    """Noise at three scales: 500×375 and about 100 kB, like one of ImageNet's."""
    random, total = np.random.default_rng([int(path.stem), len(path.parts[-3])]), 0
    for side, share in ((8, 0.6), (60, 0.25), (300, 0.15)):
        noise = Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8))
        total = total + np.float32(share) * np.asarray(noise.resize((500, 375), Image.BILINEAR))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(total.astype(np.uint8)).save(path, quality=96)


def commands(job, folder):
    _, network, epochs = JOBS[job]
    data, weights = folder / ("tested" if job == "sweep" else "trained"), folder / f"{network}.pt"
    model, checkpoint = timm.create_model(network), weights.with_suffix(".ckpt")
    torch.save(model.state_dict(), weights)
    card = Card("classification", network, wordnet_ids(), **vars(Preprocessing((224, 224))))
    torch.save(
        {"state_dict": model.state_dict(prefix=NETWORK_PREFIX), "vcm": stamp(card)}, checkpoint
    )
    plain = [HERE / "plain.py", job, data, weights, network, epochs]
    if job == "feed":
        return plain, [HERE / "feed.py", data, epochs]
    if job == "sweep":
        ours = ["study", "sweep", "--data", data, "--out", "study", "--weights", checkpoint]
    else:
        ours = ["fit", "--data.root", data, "--data.quality=30", "--trainer.callbacks+=TeacherKL"]
        ours += [f"--trainer.max_epochs={epochs}", "--model.weights", checkpoint]
    return plain, ["-m", "vcm_lightning", *ours]


def timed(command):
    """Seconds, and the peak memory of the largest process in GB."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        environment = os.environ | {"VCM_CACHE_DIR": f"{scratch}/cache"}
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, command)],
            cwd=scratch,
            env=environment,
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            log.seek(0)
            sys.exit(log.read())
    return seconds, usage.ru_maxrss / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--images", type=int, default=10_000 if GPU else 200)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print(f"{torch.cuda.get_device_name() if GPU else 'No GPU'}, {usable_cores()} cores, "
          f"torch {torch.__version__}, {args.images:,} images\n")  # fmt: skip
    print(
        "| Work | Plain | Ours | Ratio (range) | Peak GB, plain and ours |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        splits = {"trained/train": args.images, "trained/val": 10, "trained/test": 10}
        paths = [
            folder / s / CLASSES[n % 10] / f"{n}.jpg" for s, c in splits.items() for n in range(c)
        ]
        with ProcessPoolExecutor(usable_cores()) as pool:
            list(pool.map(write_photograph, paths, chunksize=20))
        (folder / "tested").mkdir()
        (folder / "tested" / "test").symlink_to(folder / "trained" / "train")
        for job in args.jobs:
            pair = commands(job, folder)
            runs = np.array([[timed(command) for command in pair] for _ in range(args.repeats)])
            ratios, (plain, ours) = runs[:, 0, 0] / runs[:, 1, 0], np.median(runs, axis=0)
            print(
                f"| {JOBS[job][0]} | {plain[0]:.1f} s | {ours[0]:.1f} s "
                f"| {statistics.median(ratios):.2f}× ({ratios.min():.2f}–{ratios.max():.2f}) "
                f"| {plain[1]:.1f}, {ours[1]:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
