"""The LightningDataModule that every task shares."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np
from lightning import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from vcm_lightning.codecs import Codec, Learned, create_codec, load_codec
from vcm_lightning.codecs.base import Encoder
from vcm_lightning.compat.lightning import position_in_fit
from vcm_lightning.datamodules.augmentation import Augmentation
from vcm_lightning.datamodules.dataset import CodedDataset
from vcm_lightning.datamodules.loaders import Loaders
from vcm_lightning.datamodules.samplers import EvaluationSampler, Points, TrainingSampler
from vcm_lightning.datasets.catalogue import Catalogue, build_catalogue
from vcm_lightning.datasets.listing import IGNORE, Listing, Reader, Reference, Sample
from vcm_lightning.datasets.lookalikes import Indices
from vcm_lightning.datasets.sequences import evenly_spaced
from vcm_lightning.datasets.splits import SplitRule
from vcm_lightning.datasets.unlabelled import ModelFacts, list_images
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.models.batch import Batch, run_seed
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.pipelines.qualities import tested_qualities, training_qualities
from vcm_lightning.predictors.spec import ModelSpec, TaskName


class CodedDataModule(LightningDataModule):
    """Sends every image through a real codec, and reports the size of each stream.

    Args:
        root: The data's folder.
        codec: A codec's name, a `Codec` of your own, or a YAML file of commands.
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
        points: Operating points to validate and test at, in place of `qualities`: for each, the
            `codec`, `quality`, `settings`, `scale` and `grey`.
        reference: What counts as right: the `labels`, or the model's answers on `pristine` images.
            By default the labels, unless a trained model meets data that has none.
        resize_crop: The sender's first step. By default, the model's own.
        trains: False keeps no images for training, where the data does not set any apart.
        sample: Validate and test on at most this many evenly spaced images.
        own_codecs: The classes or YAML files of further codecs that `points` name.
        fingerprint: Refuse data that does not have this one. Studies set it.
    """

    task: ClassVar[TaskName]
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
        points: list[dict[str, Any]] | None = None,
        reference: Reference | None = None,
        resize_crop: dict[str, Any] | None = None,
        trains: bool = True,
        sample: int | None = None,
        own_codecs: list[str] | None = None,
    ) -> None:
        super().__init__()
        self.root = Path(root)
        self.own_codecs = {load_codec(source): source for source in own_codecs or ()}
        self.codec = create_codec(load_codec(codec) if isinstance(codec, str) else codec)
        self.qualities = [] if points else tested_qualities(qualities, self.codec)
        try:
            given = msgspec.convert(points or [], tuple[OperatingPoint, ...])
            self.resize_crop = msgspec.convert(resize_crop, ResizeCrop | None)
        except msgspec.ValidationError as error:
            raise VcmError(f"points or resize_crop: {error}") from None
        self.reference, self.trains, self.sample = reference, trains, sample
        self.model_facts = ModelFacts()
        self.usual_split: SplitRule | None = None
        """Set by a study, for data that neither the user nor the weights have a rule for."""
        self.tested = given or tuple(map(self.point_at, self.qualities))
        self.evaluated = (PRISTINE,) * test_pristine + tuple(dict.fromkeys(self.tested))
        self.trained = {"pristine": (PRISTINE,), "tested": self.tested}.get(str(quality)) or tuple(
            map(self.point_at, training_qualities(quality, self.codec))
        )
        self.repeats = len(self.trained) if repeat_qualities else 1
        self.augmentation = augmentation or self.default_augmentation
        self.batch_size = self.default_batch_size if batch_size is None else batch_size
        self.workers = workers
        self.reader = reader or self.default_reader()  # type: ignore[misc]
        self.send_size = (send_size, send_size) if isinstance(send_size, int) else send_size
        self.group_by, self.grey, self.levels = group_by, grey, (white, black)
        self.fingerprint, self.split, self.most_evaluated = fingerprint, split, batch_size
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
        self._predicting = False

    def setup(self, stage: str) -> None:
        for point in self.evaluated:  # A missing encoder is reported now, not from a worker.
            self.encoder_of(point).describe()
        self._predicting = stage == "predict"
        if self.trainer and self.trainer.lightning_module:
            self.follow(self.trainer.lightning_module)
        if not self._predicting:
            needed = {"fit": ("train", "val"), "validate": ("val",), "test": ("test",)}[stage]
            for split in needed:
                self.catalogue.require(split)  # type: ignore[arg-type]

    def encoder_of(self, point: OperatingPoint) -> Encoder:
        return point.codec_or(self.codec)

    def follow(self, task: Any) -> None:
        """Takes the model's crop, classes and learned codec, and the splits of its training."""
        self.model_facts = task.options.facts
        if isinstance(self.codec, Learned) and (content := task.options.learned_codec):
            self.use_learned(Learned.from_file(content, task.options.weights))

    def use_learned(self, codec: Learned) -> None:
        """Unless qualities were named, it is tested at the one that it was trained for."""
        self.codec = codec
        if not self.tested:
            self.tested = (self.point_at(codec.weights.facts.budget),)
            self.evaluated += self.tested

    def hold_out_all(self) -> None:
        self.trains = False
        vars(self).pop("_divided", None)

    @property
    def catalogue(self) -> Catalogue:
        return self._to_predict if self._predicting else self._divided

    def point_at(self, quality: int) -> OperatingPoint:
        """Of `codec`, or pristine for -1."""
        plain = OperatingPoint(self.codec.name, int(quality), self.codec.settings())
        return PRISTINE if quality == PRISTINE.quality else plain

    def points_at(self, epoch: int) -> Points:
        """What training draws from in this epoch."""
        return (self.point_at(self.schedule(epoch)),) if self.schedule else self.trained

    def dataset(self, spec: ModelSpec, threads: int = 1) -> CodedDataset:
        return CodedDataset(
            self.catalogue, self.codec, spec, self.augmentation, threads, self.own_codecs
        )

    def train_dataloader(self) -> DataLoader[Batch]:
        ranks = self.trainer.world_size
        size = math.ceil(self.batch_size / ranks)

        def now() -> tuple[int, Points, int]:
            epoch, batches = position_in_fit(self.trainer)
            return epoch, self.points_at(epoch), size * batches

        sampler = TrainingSampler(
            self.catalogue.splits["train"],
            now,
            self.repeats,
            with_pristine := self.with_pristine or self.catalogue.unlabelled,
            run_seed(),
            ranks,
            self.trainer.global_rank,
            size * ranks if self.one_quality_a_batch else 1,
        )
        # BatchNorm cannot learn from a last batch of one image.
        drop_last = len(sampler) > 1 and len(sampler) % size == 1
        versions, crop = 1 + with_pristine, self.augmentation.crop
        return self._loaders().make(sampler, size, versions, crop, drop_last)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._evaluation_loader(self.catalogue.splits["val"], self._validated)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._evaluation_loader(self.catalogue.splits["test"], lambda: self.evaluated)

    def predict_dataloader(self) -> DataLoader[Batch]:
        points = self.trained if len(self.trained) == 1 else (PRISTINE,)
        return self._evaluation_loader(np.arange(len(self.catalogue.names)), lambda: points)

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        if isinstance(batch, VcmError):
            raise batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    @cached_property
    def _divided(self) -> Catalogue:
        listing = list_images(self.root, self.reader, self.model_facts, self.reference)
        listing = replace(listing, resize_crop=self.resize_crop or listing.resize_crop)
        # Images without labels are not those that the weights were trained on.
        followed = self.model_facts.split_rule if listing.annotated else None
        split = self.split or followed or self.usual_split
        rules = self.group_by, self.send_size, self.grey, *self.levels, split, self.trains
        catalogue = build_catalogue(self.root, listing, *rules)
        if self.fingerprint not in (None, catalogue.fingerprint):
            raise VcmError(f"{self.root}: its images or labels have changed since the study began")
        return catalogue

    @cached_property
    def _to_predict(self) -> Catalogue:
        samples = [Sample(path, IGNORE) for path in self.reader.inputs(self.root)]
        crop = self.resize_crop or self.model_facts.resize_crop or ResizeCrop()
        listing = Listing((), samples, resize_crop=crop)
        return build_catalogue(self.root, listing, None, self.send_size, self.grey, *self.levels)

    def _validated(self) -> Points:
        """During a fit, validation follows the training point where there is just one."""
        if self.trainer.state.fn != "fit":
            return self.evaluated
        points = self.points_at(position_in_fit(self.trainer)[0])
        return points if len(points) == 1 else self.tested or self.evaluated

    def _model(self) -> Any:
        return self.trainer.lightning_module.get_submodule("model")

    def _loaders(self) -> Loaders:
        spec, slow = self._model().spec, any(p.codec_or(self.codec).slow for p in self.evaluated)
        return Loaders(self.trainer, self.catalogue, spec, self.dataset, slow, self.workers)

    def _evaluation_loader(
        self, images: Indices, points: Callable[[], Points]
    ) -> DataLoader[Batch]:
        trainer = self.trainer

        def versions() -> Points:
            """Without labels, the first is the reference."""
            return tuple(dict.fromkeys((PRISTINE,) * self.catalogue.unlabelled + points()))

        if self.sample:
            images = np.array(evenly_spaced(images, self.sample))
        sampler = EvaluationSampler(images, versions, trainer.world_size, trainer.global_rank)
        loaders = self._loaders()
        size = loaders.evaluation_batch_size(images, self._model().seen_size)
        if self.most_evaluated:
            size = min(size, math.ceil(self.most_evaluated / self.trainer.world_size))
        return loaders.make(sampler, size, len(versions()))


def data_of(trainer: Trainer) -> CodedDataModule:
    data = trainer.datamodule  # type: ignore[attr-defined]
    if not isinstance(data, CodedDataModule):
        raise VcmError("data: vcm's tasks and callbacks need a CodedDataModule")
    return data
