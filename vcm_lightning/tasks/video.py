"""Any trained model on video. Every frame of the source is scored, sent or not."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched, islice, starmap
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec import Struct
from numpy.typing import NDArray

from vcm_lightning.datamodules.video import Stream, VideoData
from vcm_lightning.imaging.images import Pixels
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.metrics.agreement import boxes_near_threshold
from vcm_lightning.metrics.judge import Judge
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.over_time import every_frame
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.predictors.spec import TaskName
from vcm_lightning.system.files import exists, read_record, write_record
from vcm_lightning.system.hardware import batch_pixels, cores_each, read_ahead
from vcm_lightning.tasks.base import Task
from vcm_lightning.video.settings import VideoSettings

_MOST_FRAMES_AT_ONCE, _FORMAT_VERSION = 32, 1
_Packed = tuple[bytes, str, tuple[int, ...]]


class _Kept(Struct):
    answers: list[_Packed]


class Video(Task):
    """Validates and tests a frozen model on `VideoData`.

    Args:
        task: What the model does.
        kept_answers: A study's folder for the pristine answers, which all of its runs share.
    """

    data: VideoData

    def __init__(
        self, task: TaskName = "detection", kept_answers: str | None = None, **kwargs: Any
    ) -> None:
        self.task = task  # type: ignore[misc]
        super().__init__(**kwargs)
        self._found: dict[OperatingPoint, list[tuple[NDArray, ...]]] = defaultdict(list)
        self.kept_answers = kept_answers
        self._pristine: list[_Packed] = []

    def validation_step(self, batch: Stream) -> None:  # type: ignore[override]
        data, judge, rows = self.data.catalogue, self._judge(), []
        near = np.zeros(2, np.int64)
        frames = data.frames_of(batch.part)
        if data.unlabelled and not batch.point.codec:
            self._pristine = self._reference_for(batch)
            answers: Iterable[NDArray] = starmap(_unpacked, self._pristine)
        else:
            answers = islice(self.follow(batch), len(frames))
        for place, (index, answer) in enumerate(zip(frames, answers, strict=True)):
            pristine = _unpacked(*self._pristine[place]) if data.unlabelled else None
            rows.append(judge.rows(index, data.sizes[index], answer, pristine))
            if pristine is not None and self.task == "detection":
                near += boxes_near_threshold(pristine, answer, self.threshold)
        self._found[batch.point].append((frames, batch.bits, np.concatenate(rows), near))

    def follow(self, stream: Stream) -> Iterator[NDArray]:
        """The answer for each frame of the source, and perhaps a few beyond its end."""
        video = stream.point.video or VideoSettings()
        answers = self.answer(stream.frames, self.data.catalogue.surveys[stream.part.clip][2:4])
        return every_frame(answers, self.task == "detection", video.step, video.smooth)

    def answer(self, frames: Iterable[Pixels], size: tuple[int, int]) -> Iterator[NDArray]:
        model, crop = self.model, self.model.spec.resize_crop or ResizeCrop()
        seen = model.seen_size(model.spec.input_size or crop.size(size))
        budget = batch_pixels(on_cpu=self.device.type == "cpu")
        count = max(1, budget // math.prod(seen))
        if model.shares_out_images:
            count = max(count, min(4 * cores_each(), _MOST_FRAMES_AT_ONCE))
        inputs = (model.spec.receive(crop.apply(frame)) for frame in frames)
        for images in read_ahead(map(np.stack, batched(inputs, count, strict=False)), 3):
            for labels in model.labels(torch.from_numpy(images).to(self.device)).cpu().numpy():
                yield model.located(labels, size)

    def measured(self) -> list[Outcome]:
        found, self._found, self._pristine = dict(self._found), defaultdict(list), []
        if self.trainer.world_size > 1:
            ranks: list[Any] = [None] * self.trainer.world_size
            torch.distributed.all_gather_object(ranks, found)
            found = {point: parts for own in ranks for point, parts in own.items()}
        outcomes = []
        for point in self.data.evaluated:
            frames, bits, rows, near = zip(*found[point], strict=True)
            outcome = self._judge().outcome(
                point, np.concatenate(frames), np.concatenate(bits), rows
            )
            matched, boxes = np.sum(near, axis=0).tolist()
            outcomes.append(replace(outcome, loss=1 - matched / boxes) if boxes else outcome)
        return outcomes

    def _reference_for(self, stream: Stream) -> list[_Packed]:
        name = "-".join(map(str, [*stream.part, self.trainer.precision]))
        path = self.kept_answers and Path(self.kept_answers, f"{name}.json")
        if path and exists(path):
            return read_record(path, _Kept, _FORMAT_VERSION, lambda same: same, 10_000).answers
        answers = list(map(_packed, self.follow(stream)))
        if path:
            write_record(path, _Kept(answers), _FORMAT_VERSION)
        return answers

    def _judge(self) -> Judge:
        data = self.data.catalogue
        return Judge(data, self.model.spec, self.threshold, labels=not data.unlabelled)


def _packed(answer: NDArray) -> _Packed:
    """The masks of a long clip would not fit in memory as they are."""
    answer = answer.astype(np.int16) if answer.ndim == 2 and answer.dtype.kind == "i" else answer
    return zlib.compress(answer.tobytes(), 1), answer.dtype.str, answer.shape


def _unpacked(content: bytes, dtype: str, shape: tuple[int, ...]) -> NDArray:
    return np.frombuffer(zlib.decompress(content), dtype).reshape(shape)
