"""The LightningDataModule that every task shares."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader, DistributedSampler

from vcm_lightning.batch import Batch, Request, run_seed
from vcm_lightning.card import Card
from vcm_lightning.codecs import Codec, create_codec
from vcm_lightning.datamodules.augmentation import Augmentation
from vcm_lightning.datamodules.dataset import CodedDataset
from vcm_lightning.datamodules.parcels import ship
from vcm_lightning.datamodules.samplers import EvaluationSampler, TrainingSampler
from vcm_lightning.datamodules.sources import Sources
from vcm_lightning.datasets.catalogue import Catalogue, build_catalogue
from vcm_lightning.datasets.imagenet import are_wordnet_ids
from vcm_lightning.datasets.listing import IGNORE, Listing, Reader, Sample
from vcm_lightning.datasets.splits import Indices
from vcm_lightning.errors import VcmError
from vcm_lightning.framing import IMAGENET_FRAMING
from vcm_lightning.hardware import cores_each
from vcm_lightning.qualities import PRISTINE, tested_qualities, training_qualities
from vcm_lightning.stopping import end_with_parent

MOST_WORKERS = 16
MOST_WAITING_BYTES = 2 * 10**9  # Of the batches that one loader's workers have ready.
LEAST_PIXELS_FOR_THREADS = 100_000  # Below it, threads mostly wait for the interpreter.
# Pixels in an evaluation batch. A CPU is fastest when the activations stay in its cache.
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 8 * 224 * 224, 64 * 224 * 224


class CodedDataModule(LightningDataModule):
    """Sends every image through a real codec, and reports the size of each stream.

    Args:
        root: The data's folder.
        codec: A codec's name, or a `Codec` of your own.
        quality: What to train at: a number, a list or a range like 5..70 to draw from, or
            pristine, high, mixed or tested. A single quality is also the one to predict at.
        qualities: What to validate and test at. By default, the codec's own six.
        test_pristine: Also validate and test on the uncoded images.
        repeat_qualities: Show each image at every training quality in each epoch.
        augmentation: Changes to the training images. By default, the task's own.
        batch_size: Images in a training step, over all devices together.
        workers: Loader processes for each device. By default, chosen for the hardware.
        reader: Lists the folder. By default, the task's own.
        send_size: The sender shrinks images to fit this side, or (width, height).
        group_by: A regular expression. Paths that share its match stay in one split.
        grey: Code one plane. By default, only if every image is grey.
        white: The value that stands for white in images deeper than 8 bits.
        fingerprint: Refuse data that does not have this one. Studies set it.
    """

    task: ClassVar[str]
    default_reader: ClassVar[Callable[[], Reader]]
    default_augmentation: ClassVar[Augmentation]
    default_batch_size: ClassVar[int]
    trainer: Trainer

    def __init__(
        self,
        root: Path,
        codec: str | Codec = "jpeg",
        quality: int | list[int] | str = "pristine",
        qualities: list[int] | None = None,
        test_pristine: bool = True,
        repeat_qualities: bool = False,
        augmentation: Augmentation | None = None,
        batch_size: int | None = None,
        workers: int | None = None,
        reader: Reader | None = None,
        send_size: int | tuple[int, int] | None = None,
        group_by: str | None = None,
        grey: bool | None = None,
        white: int | None = None,
        fingerprint: str | None = None,
    ) -> None:
        super().__init__()
        self.root = Path(root)
        self.codec = create_codec(codec)
        self.tested = tested_qualities(qualities, self.codec)
        self.evaluated = (PRISTINE,) * test_pristine + self.tested
        self.trained = training_qualities(quality, self.codec, self.tested)
        self.repeats = len(self.trained) if repeat_qualities else 1
        self.augmentation = augmentation or self.default_augmentation
        self.batch_size = self.default_batch_size if batch_size is None else batch_size
        self.workers = workers
        self.reader = reader or type(self).default_reader()
        self.send_size = (send_size, send_size) if isinstance(send_size, int) else send_size
        self.group_by, self.grey, self.white = group_by, grey, white
        self.fingerprint = fingerprint
        if self.batch_size < 1 or (workers or 0) < 0 or not self.evaluated:
            raise VcmError("batch_size must be positive, workers not negative, qualities not empty")
        self.schedule: Callable[[int], int] | None = None
        """Set by a callback: gives the quality of each epoch, in place of `quality`."""
        self.with_pristine = False
        """Set by a callback that needs the pristine view in training batches."""
        self.one_quality_a_batch = False
        """Set by a callback. Otherwise each image draws its own."""
        self.codes_images = True
        """Cleared by a task that applies the codec itself, to its features."""
        self._predicting = False

    def setup(self, stage: str) -> None:
        self.codec.describe()  # A missing encoder is reported now, not from a worker.
        self._predicting = stage == "predict"
        if not self._predicting:
            needed = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}[stage]
            for split in needed:
                self.catalogue.require(split)  # type: ignore[arg-type]

    @property
    def catalogue(self) -> Catalogue:
        return self._unlabelled if self._predicting else self._labelled

    def qualities_at(self, epoch: int) -> tuple[int, ...]:
        """The qualities that training draws from in this epoch."""
        return (self.schedule(epoch),) if self.schedule else self.trained

    def dataset(self, card: Card, threads: int = 1) -> CodedDataset:
        data = self.catalogue
        if self._predicting and are_wordnet_ids(card.classes):  # No labels here to say so.
            data = replace(data, framing=replace(IMAGENET_FRAMING, send_size=self.send_size))
        sources = Sources(data, replace(data.rule, white=card.white or data.rule.white))
        return CodedDataset(
            sources, self.codec, card, self.augmentation, threads, self.codes_images
        )

    def train_dataloader(self) -> DataLoader[Batch]:
        ranks = self.trainer.world_size
        size = math.ceil(self.batch_size / ranks)
        sampler = TrainingSampler(
            self.catalogue.splits["train"],
            lambda: (self._epoch(), self.qualities_at(self._epoch()), size * self._batches_done()),
            self.repeats,
            self.with_pristine,
            run_seed(),
            ranks,
            self.trainer.global_rank,
            size * ranks if self.one_quality_a_batch else 1,
        )
        # BatchNorm cannot learn from a last batch of one image.
        drop_last = len(sampler) > 1 and len(sampler) % size == 1
        image = self._image_bytes(self.augmentation.crop)
        return self._loader(sampler, size, size * (1 + self.with_pristine) * image, drop_last)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._evaluation_loader(self.catalogue.splits["val"], self._validated)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._evaluation_loader(self.catalogue.splits["test"], lambda: self.evaluated)

    def predict_dataloader(self) -> DataLoader[Batch]:
        qualities = self.trained if len(self.trained) == 1 else (PRISTINE,)
        return self._evaluation_loader(np.arange(len(self.catalogue.names)), lambda: qualities)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, VcmError):
            raise batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    @cached_property
    def _labelled(self) -> Catalogue:
        listing = self.reader.read(self.root)
        catalogue = build_catalogue(
            self.root, listing, self.group_by, self.send_size, self.grey, self.white
        )
        if self.fingerprint not in (None, catalogue.fingerprint):
            raise VcmError(f"{self.root}: its images or labels have changed since the study began")
        return catalogue

    @cached_property
    def _unlabelled(self) -> Catalogue:
        listing = Listing((), [Sample(path, IGNORE) for path in self.reader.inputs(self.root)])
        return build_catalogue(self.root, listing, None, self.send_size, self.grey, self.white)

    def _epoch(self) -> int:
        # `current_epoch` can be one behind while a resumed fit builds its loader.
        return self.trainer.fit_loop.epoch_progress.current.processed  # type: ignore[attr-defined]

    def _batches_done(self) -> int:
        """Of an interrupted epoch. Lightning goes on counting, but would load from the start."""
        loop = self.trainer.fit_loop
        epochs, batches = loop.epoch_progress.current, loop.epoch_loop.batch_progress
        midway = epochs.started > self._epoch() and not batches.is_last_batch  # type: ignore[attr-defined]
        return batches.current.processed if midway else 0  # type: ignore[attr-defined]

    def _validated(self) -> tuple[int, ...]:
        """During a fit, validation follows the training quality where there is just one."""
        if self.trainer.state.fn != "fit":
            return self.evaluated
        qualities = self.qualities_at(self._epoch())
        return qualities if len(qualities) == 1 else self.tested or self.evaluated

    def _card(self) -> Card:
        return self.trainer.lightning_module.get_submodule("model").card  # type: ignore[return-value]

    def _on_cpu(self) -> bool:
        return self.trainer.strategy.root_device.type == "cpu"

    def _evaluation_loader(
        self, images: Indices, qualities: Callable[[], tuple[int, ...]]
    ) -> DataLoader[Batch]:
        sampler = EvaluationSampler(
            images, qualities, self.trainer.world_size, self.trainer.global_rank
        )
        # Networks that keep an image's size can only share a batch between equal sizes.
        input_size = self._card().input_size
        sizes = {input_size or self.catalogue.sizes[index] for index in images}
        budget = CPU_BATCH_PIXELS if self._on_cpu() else GPU_BATCH_PIXELS
        size = max(1, budget // math.prod(sizes.pop())) if len(sizes) == 1 else 1
        if not self.codes_images and self._on_cpu():  # Senders of features take a core each.
            size = max(size, min(cores_each(self.trainer.num_devices), MOST_WORKERS))
        return self._loader(sampler, size, size * len(qualities()) * self._image_bytes())

    def _image_bytes(self, crop: tuple[int, int] | None = None) -> int:
        """Of the largest image in a batch."""
        size = self._card().input_size or crop or self.catalogue.sent_sizes()[-1]
        return math.prod(size) * self.catalogue.rule.planes

    def _loader(
        self,
        sampler: DistributedSampler[Request],
        batch_size: int,
        batch_bytes: int,
        drop_last: bool = False,
    ) -> DataLoader[Batch]:
        cores = cores_each(self.trainer.num_devices)
        workers = self.workers
        if workers is None:
            # On a CPU the network already uses every core, so threads take turns with it.
            workers = 0 if self._on_cpu() else min(cores - 1, MOST_WORKERS)
            fitting = max(1, MOST_WAITING_BYTES // (2 * batch_bytes))  # Each keeps two ready.
            workers = min(workers, len(sampler) // (2 * batch_size), fitting)
        large = np.prod(self.catalogue.sizes, axis=1).mean() > LEAST_PIXELS_FOR_THREADS
        threaded = self.codec.slow or (large and not workers)
        return DataLoader(
            self.dataset(self._card(), max(1, cores // max(workers, 1)) if threaded else 1),
            batch_size=batch_size,
            sampler=sampler,
            num_workers=workers,
            collate_fn=ship,
            worker_init_fn=end_with_parent,
            pin_memory=self.trainer.strategy.root_device.type == "cuda",
            drop_last=drop_last,
            persistent_workers=workers > 0 and self.trainer.state.fn == "fit",
        )


def data_of(trainer: Trainer) -> CodedDataModule:
    data = trainer.datamodule  # type: ignore[attr-defined]
    if not isinstance(data, CodedDataModule):
        raise VcmError("data: vcm's tasks and callbacks need a CodedDataModule")
    return data
