"""The path of an image: source, augmentation, codec, receiver's resize."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from vcm_lightning.codecs import Codec, load_codec
from vcm_lightning.datamodules.augmentation import Augmentation
from vcm_lightning.datamodules.targets import BoxTarget, ClassTarget, MaskTarget
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.frames import Frames
from vcm_lightning.datasets.listing import IGNORE, Boxes, Mask
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Pixels, size_of
from vcm_lightning.models.batch import FRESH_VIEW, Batch, Request
from vcm_lightning.pipelines import Delivery, OperatingPoint, PixelPipeline, deliver
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.system.hardware import in_threads

MOST_PIXELS_AT_ONCE = 4_000_000
"""A thread codes its images in runs of about this size. A whole batch may not fit in memory."""


class _View(NamedTuple):
    """`images` has one for each point."""

    points: tuple[OperatingPoint, ...]
    images: list[Pixels]
    target: NDArray
    number: int


class _Item(NamedTuple):
    versions: list[Delivery]
    target: NDArray
    view: int
    pixels: int


@dataclass
class CodedDataset(Dataset[Batch]):
    """Turns a list of requests into a whole batch, reading each image once for all points.

    A split model codes its own features, so its images stay pristine.
    """

    data: Catalogue
    codec: Codec
    spec: ModelSpec
    augmentation: Augmentation
    threads: int = 1
    own_codecs: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        data, rule = self.data, self.data.rule_for(self.spec)
        self.frames = Frames(data.listing, data.stamp, data.sizes, rule, data.resize_crop)
        order = self.spec.outputs_for(data.listing.classes)
        count = len(self.spec.classes)
        # The model may order its classes otherwise than the data. IGNORE, -1, picks the last.
        self.relabel = np.array([*order, IGNORE], np.int16 if count < 2**15 else np.int32)
        self._pipelines: dict[OperatingPoint, PixelPipeline] = {}

    def __getitem__(self, request: Request) -> Batch:
        return self.load([request])

    def __getitems__(self, requests: list[Request]) -> Batch | VcmError:
        try:
            return self.load(requests)
        except VcmError as error:
            return error  # Raised in a worker, it would come back wrapped in a traceback.

    def load(self, requests: Sequence[Request]) -> Batch:
        items = in_threads(self._items, requests, self.threads)
        versions = list(zip(*(item.versions for item in items), strict=True))
        images = _stack([version.received for row in versions for version in row], fill=128)
        return Batch(
            images=images.unflatten(0, (len(versions), len(items))),
            bits=torch.tensor([[version.bits for version in row] for row in versions]),
            header_bits=torch.tensor(
                [[version.header_bits for version in row] for row in versions]
            ),
            targets=_stack([item.target for item in items], fill=IGNORE),
            sizes=torch.tensor([size_of(version.received) for version in versions[0]]),
            indices=torch.tensor([request.image for request in requests]),
            views=torch.tensor([item.view for item in items]),
            pixels=torch.tensor([item.pixels for item in items]),
            counted=torch.tensor([request.counted for request in requests]),
            points=tuple(zip(*(request.points for request in requests), strict=True)),
        )

    def _items(self, requests: Sequence[Request]) -> list[_Item]:
        items: list[_Item] = []
        views, pixels = [], 0
        for count, request in enumerate(requests, 1):
            views.append(self._view(request))
            pixels += math.prod(size_of(views[-1].images[0]))
            if pixels >= MOST_PIXELS_AT_ONCE or count == len(requests):
                items += self._coded(views)
                views, pixels = [], 0
        return items

    def _coded(self, views: list[_View]) -> Iterator[_Item]:
        """All at once, since an encoder that is a program of its own is slow to start."""
        jobs = [
            job for v in views for job in zip(map(self._pipeline, v.points), v.images, strict=True)
        ]
        delivered = iter(deliver(jobs, cache=views[0].number != FRESH_VIEW))
        for points, images, target, number in views:
            arrived = islice(delivered, len(points))
            versions = [d._replace(received=self.spec.receive(d.received)) for d in arrived]
            yield _Item(versions, target, number, math.prod(size_of(images[0])))

    def _pipeline(self, point: OperatingPoint) -> PixelPipeline | None:
        if point.codec and not self.spec.bridge and point not in self._pipelines:
            load_codec(self.own_codecs.get(point.codec, point.codec))  # A spawned worker has none.
            planes = min(self.frames.rule.planes, self.spec.planes)
            codec, size = point.codec_or(self.codec), self.spec.input_size
            self._pipelines[point] = PixelPipeline(point, planes, codec, size)
        return self._pipelines.get(point)

    def _view(self, request: Request) -> _View:
        source, target = self.frames.image(request.image), self._target(request.image)
        if request.seed is None:
            image, number = np.asarray(source), 0
        else:
            image, number = self.augmentation.apply(source, target, request.seed)
        target.relabel(self.relabel)
        images = [image] * len(request.points)
        # A class holds for the whole image, and a teacher errs more on a changed one.
        if self.data.unlabelled and self.spec.task == "classification" and len(images) > 1:
            images[-1] = np.asarray(source)
        return _View(request.points, images, target.values, number)

    def _target(self, index: int) -> ClassTarget:
        """A mask has the size of the source."""
        label = IGNORE if self.data.unlabelled else self.data.listing.samples[index].label
        if isinstance(label, Mask):
            return MaskTarget(self.frames.mask(index))
        return BoxTarget(label) if isinstance(label, Boxes) else ClassTarget(np.array(label))


def _stack(arrays: list[NDArray], fill: int) -> Tensor:
    """Pads to the largest. That comes after the codec, so padding is never part of a rate."""
    shapes = {array.shape for array in arrays}
    if len(shapes) == 1:
        return torch.from_numpy(np.stack(arrays))
    stacked = np.full((len(arrays), *np.max(list(shapes), axis=0)), fill, arrays[0].dtype)
    for place, array in zip(stacked, arrays, strict=True):
        place[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stacked)
