"""The LightningDataModule that every task shares."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from vcm_lightning.batch import Batch, run_seed
from vcm_lightning.card import Card
from vcm_lightning.codecs import Codec, create_codec
from vcm_lightning.datamodules.augmentation import Augmentation
from vcm_lightning.datamodules.dataset import CodedDataset
from vcm_lightning.datamodules.loaders import Loaders
from vcm_lightning.datamodules.samplers import EvaluationSampler, TrainingSampler
from vcm_lightning.datamodules.sources import Sources
from vcm_lightning.datasets.catalogue import Catalogue, build_catalogue
from vcm_lightning.datasets.imagenet import are_wordnet_ids
from vcm_lightning.datasets.listing import IGNORE, Listing, Reader, Sample
from vcm_lightning.datasets.lookalikes import Indices
from vcm_lightning.datasets.splits import SplitRule
from vcm_lightning.errors import VcmError
from vcm_lightning.framing import IMAGENET_FRAMING
from vcm_lightning.qualities import PRISTINE, tested_qualities, training_qualities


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
        batch_size: Images in a training step, over all devices together. If set, it also caps
            those of a test.
        workers: Loader processes for each device. By default, chosen for the hardware.
        reader: Lists the folder. By default, the task's own.
        send_size: The sender shrinks images to fit this side, or (width, height).
        group_by: A regular expression. Paths that share its match stay in one split.
        grey: Code one plane. By default, only if every image is grey.
        white: The value that stands for white in images deeper than 8 bits.
        black: With `white`: the value that stands for black.
        split: How data without splits is divided. By default, as it was for the model's weights;
            else ordered where the names give an order.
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
        white: int | float | None = None,
        fingerprint: str | None = None,
        black: int | float = 0,
        split: SplitRule | None = None,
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
        self.group_by, self.grey, self.levels = group_by, grey, (white, black)
        self.fingerprint = fingerprint
        # Only the configs of studies from before 0.4 have a fingerprint and no rule.
        self.split = split or ("independent" if fingerprint else None)
        self.most_evaluated = batch_size
        if black and white is None:
            raise VcmError("black: needs `white` too")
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
        if self.trainer and self.trainer.lightning_module:
            self.follow(self.trainer.lightning_module)
        if not self._predicting:
            needed = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}[stage]
            for split in needed:
                self.catalogue.require(split)  # type: ignore[arg-type]

    def follow(self, task: Any) -> None:
        """Divides the data as it was for the task's weights, whose training images stay unseen."""
        if self.split is None and "_labelled" not in vars(self):
            self.split = task.options.split_rule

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
        sources = Sources(data, data.rule_for(card))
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
        versions, crop = 1 + self.with_pristine, self.augmentation.crop
        return self._loaders().make(sampler, size, versions, crop, drop_last)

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
            self.root, listing, self.group_by, self.send_size, self.grey, *self.levels, self.split
        )
        if self.fingerprint not in (None, catalogue.fingerprint):
            raise VcmError(f"{self.root}: its images or labels have changed since the study began")
        return catalogue

    @cached_property
    def _unlabelled(self) -> Catalogue:
        listing = Listing((), [Sample(path, IGNORE) for path in self.reader.inputs(self.root)])
        return build_catalogue(self.root, listing, None, self.send_size, self.grey, *self.levels)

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

    def _model(self) -> Any:
        return self.trainer.lightning_module.get_submodule("model")

    def _loaders(self) -> Loaders:
        card, slow = self._model().card, self.codec.slow
        return Loaders(self.trainer, self.catalogue, card, self.dataset, slow, self.workers)

    def _evaluation_loader(
        self, images: Indices, qualities: Callable[[], tuple[int, ...]]
    ) -> DataLoader[Batch]:
        sampler = EvaluationSampler(
            images, qualities, self.trainer.world_size, self.trainer.global_rank
        )
        loaders = self._loaders()
        size = loaders.evaluation_batch_size(images, self._model().seen_size, not self.codes_images)
        if self.most_evaluated:
            size = min(size, math.ceil(self.most_evaluated / self.trainer.world_size))
        return loaders.make(sampler, size, len(qualities()))


def data_of(trainer: Trainer) -> CodedDataModule:
    data = trainer.datamodule  # type: ignore[attr-defined]
    if not isinstance(data, CodedDataModule):
        raise VcmError("data: vcm's tasks and callbacks need a CodedDataModule")
    return data
