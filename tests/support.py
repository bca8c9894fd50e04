"""What the tests share, and the plug-ins that they name by `class_path`."""

import csv
import json
import subprocess
import sys
import zlib
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import BytesIO, StringIO
from pathlib import Path

import numpy as np
import torch
from lightning import Callback, Trainer
from PIL import Image
from torch import nn

from vcm_lightning.cli.main import main
from vcm_lightning.codecs import Jpeg
from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.outcome_file import load_outcomes
from vcm_lightning.pipelines import PRISTINE, OperatingPoint

REPOSITORY = Path(__file__).parent.parent
ON_CPU = "--trainer.accelerator cpu --trainer.precision 32-true"


@dataclass
class Finished:
    code: int
    out: str
    err: str

    def succeeded(self):
        assert self.code == 0, self.err
        return self

    def refused(self, *words):
        """Failed with one line of ours, which holds each of the words."""
        lines = [line for line in self.err.splitlines() if line.startswith("vcm: ")]
        assert self.code != 0 and len(lines) == 1 and "Traceback" not in self.err, self.err
        for word in words:
            assert str(word) in lines[0], lines[0]

    def rows(self):
        return list(csv.DictReader(StringIO(self.succeeded().out)))

    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def vcm(*parts, process=False, on=ON_CPU):
    """Runs a command. Strings are split at spaces; paths stay whole."""
    args = [
        word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])
    ]
    if args[0] in ("study", "fit", "validate", "test", "predict"):
        start = 2 if args[0] == "study" else 1
        args[start:start] = on.split()
    if process:
        command = [sys.executable, "-m", "vcm_lightning", *args]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        return Finished(done.returncode, done.stdout, done.stderr)
    out, err = StringIO(), StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = main(args)
    return Finished(code, out.getvalue(), err.getvalue())


def quiet_trainer(folder, **options):
    defaults = {
        "accelerator": "cpu",
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    return Trainer(default_root_dir=folder, **defaults | options)


def results(study, **wanted):
    with (study / "results.csv").open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def summary(study):
    return json.loads((study / "summary.json").read_text())


def weights_in(path):
    return torch.load(path, weights_only=True, map_location="cpu")["state_dict"]


def pillow_jpeg(path, quality):
    """The independent reference: the decoded pixels and the bits of Pillow's own round trip."""
    stream = BytesIO()
    with Image.open(path) as image:
        image.save(stream, "JPEG", quality=quality)
    return np.asarray(Image.open(stream)), 8 * len(stream.getvalue())


class Witness(Callback):
    """Notes the size and the pixels of each image that reaches a training step."""

    def __init__(self, folder: str):
        self.folder = Path(folder)

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        samples = trainer.datamodule.catalogue.listing.samples
        with (self.folder / f"rank{trainer.global_rank}.jsonl").open("a") as file:
            for index, bits, image in zip(
                batch.indices, batch.bits[0], batch.images[0], strict=True
            ):
                pixels = zlib.crc32(image.cpu().numpy().tobytes())
                seen = [trainer.current_epoch, str(samples[index].path), int(bits), pixels]
                print(json.dumps(seen), file=file)


class Interrupt(Callback):
    """Ends a fit as a crash would, in the middle of an epoch."""

    def __init__(self, epoch: int, batch: int = 1):
        self.epoch, self.batch = epoch, batch

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        if (trainer.current_epoch, batch_idx) == (self.epoch, self.batch):
            raise VcmError("interrupted by the test")


class TinyNetwork(nn.Sequential):
    def __init__(self, classes: int = 4):
        pool = nn.AdaptiveAvgPool2d(2)
        super().__init__(nn.Conv2d(3, 4, 3), nn.Tanh(), pool, nn.Flatten(), nn.Linear(16, classes))


class FailingJpeg(Jpeg):
    def _encode(self, image, quality):
        raise VcmError("the encoder gave up")


class SpoilWeights(Callback):
    """After a step, as a gradient that is not finite would."""

    def __init__(self, step: int):
        self.step = step

    def on_before_optimizer_step(self, trainer, pl_module, optimizer):
        if trainer.global_step + 1 == self.step:
            next(pl_module.parameters()).grad.fill_(torch.nan)


class GreedyNetwork(TinyNetwork):
    def forward(self, images):
        return torch.empty(2**50)


def jpegs(*qualities):
    """Operating points of plain JPEG. -1 is pristine."""
    return tuple(OperatingPoint("jpeg", q) if q > 0 else PRISTINE for q in qualities)


def by_quality(path):
    return {point.quality: outcome for point, outcome in load_outcomes(path).items()}
