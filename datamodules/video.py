"""The datamodule for footage. A batch is a part of a clip, coded as one stream."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from io import BytesIO
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from vcm_lightning.codecs.base import Encoder
from vcm_lightning.datamodules.coded import CodedDataModule
from vcm_lightning.datamodules.tasks import ClassificationData, DetectionData, SegmentationData
from vcm_lightning.datasets.listing import Split
from vcm_lightning.datasets.video.footage import Footage, build_footage
from vcm_lightning.datasets.video.parts import Part
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Pixels
from vcm_lightning.metrics.outcomes import Integers
from vcm_lightning.pipelines import PRISTINE, OperatingPoint, VideoPipeline
from vcm_lightning.predictors.spec import TaskName
from vcm_lightning.system.hardware import cores_each
from vcm_lightning.video.clips import Clip, as_rgb
from vcm_lightning.video.settings import USUAL_KEYFRAME_SECONDS

_STILLS = {kind.task: kind for kind in (ClassificationData, SegmentationData, DetectionData)}
_MOST_ENCODERS = 8


class Stream(NamedTuple):
    """`frames` are those that were sent, as received. `bits` has each source frame's share."""

    point: OperatingPoint
    part: Part
    frames: Iterator[Pixels]
    bits: Integers


class VideoData(CodedDataModule):
    """Validates and tests on clips, at `points` that have `video` settings.

    Args:
        task: What the model does.
        fps: Of numbered frames, and of raw streams that do not state theirs.
        keyframe_every: The validation part of a clip is a multiple of these seconds, if it can be.
    """

    catalogue: Footage

    def __init__(
        self,
        task: TaskName = "detection",
        fps: float | None = None,
        keyframe_every: float = USUAL_KEYFRAME_SECONDS,
        **kwargs: Any,
    ) -> None:
        stills = _STILLS[task]
        self.default_augmentation = stills.default_augmentation  # type: ignore[misc]
        self.default_batch_size = stills.default_batch_size  # type: ignore[misc]
        self.default_reader = stills.default_reader  # type: ignore[misc, method-assign]
        super().__init__(**kwargs)
        self.task, self.fps, self.keyframe_every = task, fps, keyframe_every  # type: ignore[misc]

    def setup(self, stage: str) -> None:
        if stage not in ("validate", "test") or any(
            p.codec and not p.video for p in self.evaluated
        ):
            raise VcmError("data: video can only be validated or tested, at points for video")
        super().setup(stage)

    def encoder_of(self, point: OperatingPoint) -> Encoder:
        coded = point if point.codec else self.evaluated[-1]
        return VideoPipeline(coded).codec if coded.codec else self.codec

    def parts(self, split: Split) -> list[Part]:
        """With `sample`: the starts of evenly spaced ones, of about so many frames in all."""
        parts = self.catalogue.parts[split]
        total = sum(part.stop - part.start for part in parts)
        if not self.sample or total <= self.sample:
            return parts
        key_frames = round(self.keyframe_every * self.catalogue.surveys[parts[0].clip].fps)
        length = min(key_frames, total // len(parts))
        chosen = np.array_split(range(len(parts)), min(len(parts), -(-self.sample // length)))
        length = max(1, self.sample // len(chosen) // key_frames) * key_frames
        kept = (parts[run[len(run) // 2]] for run in chosen)
        return [part._replace(stop=min(part.stop, part.start + length)) for part in kept]

    def val_dataloader(self) -> Any:
        return self._streams("val")

    def test_dataloader(self) -> Any:
        return self._streams("test")

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        return batch

    def stream(
        self, point: OperatingPoint, part: Part, ended: threading.Event | None = None
    ) -> Stream:
        """Key frames and the container are shared among all frames, as over a long stream."""
        count, clip = part.stop - part.start, self.catalogue.read(part)
        if not point.video:
            return Stream(point, part, as_rgb(clip.frames), np.zeros(count, np.int64))
        pipeline, file = VideoPipeline(point), BytesIO()
        frames = takewhile(lambda _: not (ended and ended.is_set()), clip.frames)
        sizes = pipeline.write(Clip(frames, clip.fps), file)
        own = np.repeat(sizes, step := point.video.step)[:count] / step
        shares = own + (file.tell() - own.sum()) / count
        bits = np.diff((8 * shares.cumsum()).round(), prepend=0).astype(np.int64)
        return Stream(point, part, _lazily(pipeline, file.getvalue()), bits)

    @cached_property
    def _divided(self) -> Footage:
        model = self.task, self.model_facts, self.reference
        footage = build_footage(self.root, self.reader, *model, self.fps, self.keyframe_every)
        if self.fingerprint not in (None, footage.fingerprint):
            raise VcmError(f"{self.root}: its frames or labels have changed since the study began")
        return footage

    def _streams(self, split: Split) -> Iterator[Stream]:
        """Ranks share the points. Without labels, each part's pristine frames come first."""
        trainer = self.trainer
        points = self.evaluated[trainer.global_rank :: trainer.world_size] or self.evaluated[:1]
        points = tuple(dict.fromkeys((PRISTINE,) * self.catalogue.unlabelled + points))
        jobs = [(point, part) for part in self.parts(split) for point in points]
        threads, ended = min(cores_each(trainer.num_devices), _MOST_ENCODERS), threading.Event()
        pool = ThreadPoolExecutor(threads)
        try:
            yield from pool.map(
                lambda job: self.stream(job[0], job[1], ended), jobs, buffersize=2 * threads
            )
        finally:
            ended.set()
            pool.shutdown(cancel_futures=True)


def _lazily(pipeline: VideoPipeline, stream: bytes) -> Iterator[Pixels]:
    """No decoder is opened for a stream that is still waiting."""
    yield from pipeline.decode(stream)
