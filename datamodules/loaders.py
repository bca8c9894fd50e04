"""Batch sizes, workers and threads that suit the hardware and the images."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from lightning import Trainer
from torch.utils.data import DataLoader, DistributedSampler

from vcm_lightning.datamodules.dataset import CodedDataset
from vcm_lightning.datamodules.shared_memory import through_shared_memory
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.lookalikes import Indices
from vcm_lightning.errors import quieten_pillow
from vcm_lightning.imaging.images import Size
from vcm_lightning.models.batch import Batch, Request
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.system.hardware import START_METHOD, batch_pixels, cores_each
from vcm_lightning.system.stopping import end_with_parent

MOST_WORKERS = 16
MOST_WAITING_BYTES = 2 * 10**9  # Of the batches that one loader's workers have ready.
LEAST_PIXELS_FOR_THREADS = 100_000  # Below it, threads mostly wait for the interpreter.


@dataclass(frozen=True)
class Loaders:
    """`dataset` takes the spec and a number of threads. `workers` is the user's choice, if any."""

    trainer: Trainer
    catalogue: Catalogue
    spec: ModelSpec
    dataset: Callable[[ModelSpec, int], CodedDataset]
    slow_codec: bool
    workers: int | None

    @property
    def on_cpu(self) -> bool:
        return self.trainer.strategy.root_device.type == "cpu"

    @property
    def cores(self) -> int:
        return cores_each(self.trainer.num_devices)

    def evaluation_batch_size(self, images: Indices, seen_size: Callable[[Size], Size]) -> int:
        """`seen_size` gives the size at which the network works on an image of a given size."""
        # Networks that keep an image's size can only share a batch between equal sizes.
        sizes = {self.spec.input_size or self.catalogue.sizes[index] for index in images}
        budget = batch_pixels(self.on_cpu)
        size = 1
        if len(sizes) == 1:
            [own] = sizes  # Masks are scored at this size, whatever is sent.
            seen = seen_size(self.spec.input_size or self.catalogue.resize_crop.size(own))
            size = max(1, budget // max(math.prod(own), math.prod(seen)))
        if self.spec.bridge and self.on_cpu:  # Senders of features take a core each.
            size = max(size, min(self.cores, MOST_WORKERS))
        return size

    def make(
        self,
        sampler: DistributedSampler[Request],
        batch_size: int,
        versions: int,
        crop: Size | None = None,
        drop_last: bool = False,
    ) -> DataLoader[Batch]:
        workers = self.workers
        if workers is None:
            # On a CPU the network already uses every core, so threads take turns with it.
            workers = 0 if self.on_cpu else min(self.cores - 1, MOST_WORKERS)
            largest = self.spec.input_size or crop or self.catalogue.sent_sizes()[-1]
            batch_bytes = batch_size * versions * math.prod(largest) * self.catalogue.rule.planes
            fitting = max(1, MOST_WAITING_BYTES // (2 * batch_bytes))  # Each keeps two ready.
            workers = min(workers, len(sampler) // (2 * batch_size), fitting)
        large = np.prod(self.catalogue.sizes, axis=1).mean() > LEAST_PIXELS_FOR_THREADS
        threaded = self.slow_codec or (large and not workers)
        return DataLoader(
            self.dataset(self.spec, max(1, self.cores // max(workers, 1)) if threaded else 1),
            batch_size=batch_size,
            sampler=sampler,
            num_workers=workers,
            collate_fn=through_shared_memory,
            multiprocessing_context=START_METHOD if workers else None,
            worker_init_fn=_start_worker,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
            drop_last=drop_last,
            persistent_workers=workers > 0 and self.trainer.state.fn == "fit",
        )


def _start_worker(number: int) -> None:
    """A spawned worker inherits none of its parent's settings."""
    quieten_pillow()
    end_with_parent()
