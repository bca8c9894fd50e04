"""The sender and the receiver. They take the same path as the study's test, step for step."""

import math
import shutil
from collections.abc import Buffer, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO
from itertools import batched, islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs import Learned
from vcm_lightning.datasets.video.sources import Source
from vcm_lightning.deploy import clips
from vcm_lightning.deploy.bundle import Bundle, SenderSpec
from vcm_lightning.deploy.loading import load_model, load_receiver
from vcm_lightning.errors import VcmError, is_out_of_memory
from vcm_lightning.features import Features
from vcm_lightning.imaging.images import Pixels, Received, read_image, resize, size_of
from vcm_lightning.imaging.sizes import is_among, shrinks_to
from vcm_lightning.pipelines import VideoPipeline
from vcm_lightning.predictors.answers import as_json
from vcm_lightning.system.files import read_bytes
from vcm_lightning.system.hardware import batch_pixels, read_ahead
from vcm_lightning.video.clips import from_arrays

STREAM_MEGABYTES = 500
"""23 bits for each pixel of the largest image."""
Video = str | PathLike[str] | bytes | Iterable[bytes]


class Sender:
    """Codes images or video as the study did.

    Args:
        codec: If the study had one of the user's own: its class, its path or its YAML file.
        codec_settings: The programs of an encoder that the user built, such as VTM.
    """

    def __init__(
        self, bundle: str | PathLike[str], codec: Any = None, **codec_settings: str
    ) -> None:
        self.bundle = Bundle.read(Path(bundle))
        self.bundle.sender.load_codec(codec)
        model = partial(load_model, Path(bundle), self.bundle.spec)
        self.pipeline = self.bundle.pipeline(Path(bundle), model, codec_settings)
        if self.pipeline:
            self.pipeline.codec.describe()  # A missing encoder is reported now, and once.

    def encode(self, image: str | PathLike[str] | NDArray) -> bytes:
        """The file to send, from an image file or from an array of grey or RGB pixels.

        A sender of video takes a video file.
        """
        if self.bundle.sender.video:
            if not isinstance(image, str | PathLike):
                raise VcmError("this bundle sends video: give `send` the frames")
            self.write(image, file := BytesIO())
            return file.getvalue()
        source = Path(image) if isinstance(image, str | PathLike) else "the image"
        with _within_memory(source):
            values = read_image(source) if isinstance(source, Path) else np.asarray(image)
            try:
                return _within_limit(self._encode(as_measured(self.bundle, values), source))
            except VcmError as error:
                raise VcmError(f"{source}: {error}") from error

    def write(self, video: str | PathLike[str] | Source, file: BinaryIO) -> None:
        """Codes a video file into an MP4 file, a frame at a time."""
        rates = _video_of(self.bundle).frame_rates
        source = video if isinstance(video, Source) else Source(Path(video), fps=rates[0])
        clip = clips.as_measured(self.bundle.sender, source.read(), source.path)
        if isinstance(self.pipeline, VideoPipeline):
            self.pipeline.write(clip, file)
        elif source.frames:
            raise VcmError(f"{source.path}: this bundle passes video files on, so it needs one")
        else:
            with source.path.open("rb") as original:
                shutil.copyfileobj(original, file)

    def send(self, frames: Iterable[NDArray], fps: float | None = None) -> Iterator[bytes]:
        """Takes 8-bit grey or RGB frames as they come, and gives each packet once it is ready.

        Joined, the packets are a raw stream. By default, `fps` is that of the study's footage.
        """
        clip = from_arrays(frames, fps or _video_of(self.bundle).frame_rates[0])
        if not isinstance(self.pipeline, VideoPipeline):
            raise VcmError("this bundle does not code video, so it needs a file")
        clip = clips.as_measured(self.bundle.sender, clip, "the video")
        yield from map(bytes, self.pipeline.packets(clip))

    def _encode(self, pixels: Pixels, source: Path | str) -> bytes:
        if self.pipeline:
            return self.pipeline.encode([pixels])[0]
        if not isinstance(source, Path):
            raise VcmError("this bundle passes source files on, so it needs a file")
        return read_bytes(source, STREAM_MEGABYTES)


class Receiver:
    """Runs the model in float32.

    Args:
        predictor: If the study had one: that object again, or the path of its class.
        codec: As for `Sender`.
        device: As torch names it, such as cuda.
    """

    def __init__(
        self,
        bundle: str | PathLike[str],
        predictor: Any = None,
        codec: Any = None,
        device: str = "cpu",
    ) -> None:
        self.bundle = Bundle.read(Path(bundle))
        self.bundle.sender.load_codec(codec)
        self.classes = self.bundle.spec.classes
        self.model = load_receiver(Path(bundle), self.bundle.spec, predictor, device)
        self.pipeline = self.bundle.pipeline(Path(bundle), lambda: self.model)
        self.batch_size = _batch_size(self.bundle, device)

    def labels(self, stream: bytes) -> NDArray:
        """As `Predictor.predict` gives them, in pixels of the image as it was sent."""
        return self.labels_of([self.decode(stream)])[0]

    def labels_of(self, decoded: Sequence[Pixels | Features]) -> list[NDArray]:
        with _within_memory("the image"):
            return self.model.predict(decoded)

    def predict(self, streams: bytes | Iterable[bytes]) -> Any:
        """The class's name, a mask of indices into `classes`, or a list of detections.

        For several streams it gives a list of those, and runs the model on batches.
        """
        if isinstance(streams, Buffer):
            return self._prediction(self.labels(bytes(streams)))
        batches = batched(map(self.decode, streams), self.batch_size, strict=False)
        return [self._prediction(labels) for batch in batches for labels in self.labels_of(batch)]

    def decode(self, stream: bytes) -> Pixels | Features:
        """What the model is given. A stream that this bundle's sender did not write is refused."""
        if self.bundle.sender.video:
            raise VcmError("this bundle receives video: use `receive`")
        with _within_memory("the image"):
            return self._decode(_within_limit(stream))

    def receive(self, video: Video) -> Iterator[Any]:
        """The prediction for each frame of the source, as soon as it can be known.

        Args:
            video: A file's path or content, or whole packets as `Sender.send` gives them.
        """
        return map(self._prediction, self.labels_of_frames(video))

    def labels_of_frames(self, video: Video) -> Iterator[NDArray]:
        from vcm_lightning.metrics.over_time import every_frame

        sender, boxes = _video_of(self.bundle), self.bundle.spec.task == "detection"
        if isinstance(video, str | PathLike | bytes):
            source = Received(video) if isinstance(video, bytes) else Path(video)
            frames, step, length = clips.from_file(sender, source)
            frames = read_ahead(frames, 2)
        else:
            frames, step, length = clips.from_packets(sender, video)
        answers = (self.model.predict([sender.resize_crop.apply(frame)])[0] for frame in frames)
        smooth = bool(sender.video and sender.video.smooth)
        yield from islice(every_frame(answers, boxes, step, smooth), length)

    def _prediction(self, labels: NDArray) -> Any:
        spec = self.bundle.spec
        return labels if spec.task == "segmentation" else as_json(spec, labels, lambda *_: "")

    def _decode(self, stream: bytes) -> Pixels | Features:
        if not self.pipeline:
            return as_measured(self.bundle, read_image(Received(stream)))
        received = self.pipeline.decode(stream)
        self.pipeline.check_sender(stream)
        size = received.size if isinstance(received, Features) else size_of(received)
        if self.bundle.sender.codec != Learned.name:  # Only this bundle's sender writes those.
            self.bundle.sender.check_size(size)
        return received


def _batch_size(bundle: Bundle, device: str) -> int:
    """A detector may enlarge its images, so its cost cannot be told from their size."""
    if not bundle.sender.sizes or bundle.spec.task == "detection":
        return 1
    largest = max(map(math.prod, [*bundle.sender.sizes, bundle.spec.input_size or (1, 1)]))
    return max(1, batch_pixels(on_cpu=device == "cpu") // largest)


def _video_of(bundle: Bundle) -> SenderSpec:
    if not bundle.sender.video:
        raise VcmError("this bundle is for single images; run the study on video")
    return bundle.sender


def as_measured(bundle: Bundle, values: NDArray) -> Pixels:
    """An image as the study's entered the codec. One that cannot be made so is refused."""
    if not values.size or values.ndim not in (2, 3) or values.shape[2:] > (4,):
        raise VcmError(f"an array of shape {values.shape} is not height × width (× planes)")
    values = values[..., 0] if values.shape[2:] == (1,) else values
    bundle.sender.pixels.check(values)
    pixels = bundle.sender.resize_crop.apply(bundle.sender.pixels.apply(values))
    size, seen = size_of(pixels), bundle.sender.sizes
    # A classifier sees one size in any case, but finer pixels would meet the codec otherwise.
    if bundle.spec.task == "classification" and seen and not is_among(size, seen):
        pixels = resize(pixels, shrinks_to(size, seen) or size)
    bundle.sender.check_size(size_of(pixels))
    return pixels


def _within_limit(stream: bytes) -> bytes:
    if len(stream) > STREAM_MEGABYTES * 10**6:
        raise VcmError(f"the stream is larger than the limit of {STREAM_MEGABYTES} MB")
    return stream


@contextmanager
def _within_memory(source: object) -> Iterator[None]:
    """An image within the limit can still be too much for a network that runs at its size."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise VcmError(f"{source} is too large for the memory that there is") from None
