"""The sender and the receiver. They take the same path as the study's test, step for step."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.card import Card
from vcm_lightning.deploy.bundle import ONNX, SAFETENSORS, Bundle
from vcm_lightning.errors import VcmError, is_out_of_memory
from vcm_lightning.files import read_bytes
from vcm_lightning.images import Pixels, Received, read_image, resize, size_of
from vcm_lightning.sizes import is_among, shrinks_to

if TYPE_CHECKING:
    from vcm_lightning.networks.models import Model
    from vcm_lightning.networks.split import SplitDetector

STREAM_MEGABYTES = 500
"""23 bits for each pixel of the largest image."""


class Sender:
    """`codec_settings` names the programs of an encoder that the user built, such as VTM."""

    def __init__(self, bundle: str | PathLike[str], **codec_settings: str) -> None:
        self.bundle = Bundle.read(Path(bundle))
        self.codec = self.bundle.codec(codec_settings)
        if self.codec:
            self.codec.describe()  # A missing encoder is reported once, not for each image.
        if self.codec and self.bundle.card.bridge:
            self._model = cast("SplitDetector", _load_model(Path(bundle), self.bundle.card))
            self._coder = self._model.coder(self.codec)

    def encode(self, image: str | PathLike[str] | NDArray) -> bytes:
        """The file to send, from an image file or from an array of grey or RGB pixels."""
        source = Path(image) if isinstance(image, str | PathLike) else "the image"
        with _within_memory(source):
            values = read_image(source) if isinstance(source, Path) else np.asarray(image)
            try:
                return _within_limit(self._encode(_as_measured(self.bundle, values), source))
            except VcmError as error:
                raise VcmError(f"{source}: {error}") from error

    def _encode(self, pixels: Pixels, source: Path | str) -> bytes:
        if not (self.codec and self.bundle.rung):
            if not isinstance(source, Path):
                raise VcmError("this bundle passes source files on, so it needs a file")
            return read_bytes(source, STREAM_MEGABYTES)
        if not self.bundle.card.bridge:
            return self.codec.encode(pixels, self.bundle.rung.quality)
        maps = self._model.send(pixels)
        return self._coder.encode(maps, size_of(pixels), self.bundle.rung.quality)


class Receiver:
    """Runs the model on the CPU, in float32."""

    def __init__(self, bundle: str | PathLike[str]) -> None:
        self.bundle = Bundle.read(Path(bundle))
        self.codec, self.classes = self.bundle.codec(), self.bundle.card.classes
        self.model = _load_model(Path(bundle), self.bundle.card)
        if self.codec and self.bundle.card.bridge:
            self._coder = cast("SplitDetector", self.model).coder(self.codec)

    def labels(self, stream: bytes) -> NDArray:
        """A class index for the image or for each pixel, or a row for each detection.

        A row is (left, top, right, bottom, score, class index), in pixels of the image as sent.
        """
        with _within_memory("the image"):
            return self._labels(_within_limit(stream))

    def _labels(self, stream: bytes) -> NDArray:
        if self.bundle.card.bridge:
            maps, size = self._coder.decode(stream)
            self.bundle.check_size(size)
            [labels] = cast("SplitDetector", self.model).receive([maps], size)
        else:
            image = self._image(stream)
            labels, size = self.model.predict_one(image, self.bundle.rule.planes), size_of(image)
        return self.model.located(labels.numpy(), size)

    def _image(self, stream: bytes) -> Pixels:
        bundle = self.bundle
        if not (self.codec and bundle.rung):
            return _as_measured(bundle, read_image(Received(stream)))
        image = self.codec.decode(stream)
        self.codec.check_sender(stream, bundle.rung.quality, bundle.rule.planes)
        bundle.check_size(size_of(image))
        return image

    def predict(self, stream: bytes) -> Any:
        """The class's name, a mask of indices into `classes`, or a list of detections."""
        labels = self.labels(stream)
        if self.bundle.card.task == "segmentation":
            return labels
        return self.model.answer(labels, lambda suffix, content: "")


def _as_measured(bundle: Bundle, values: NDArray) -> Pixels:
    """An image as the study's entered the codec. One that cannot be made so is refused."""
    if not values.size or values.ndim not in (2, 3) or values.shape[2:] > (4,):
        raise VcmError(f"an array of shape {values.shape} is not height × width (× planes)")
    values = values[..., 0] if values.shape[2:] == (1,) else values
    bundle.rule.check(values)
    pixels = bundle.framing.apply(bundle.rule.apply(values))
    size, seen = size_of(pixels), bundle.sizes
    # A classifier sees one size in any case, but finer pixels would meet the codec otherwise.
    if bundle.card.task == "classification" and seen and not is_among(size, seen):
        pixels = resize(pixels, shrinks_to(size, seen) or size)
    bundle.check_size(size_of(pixels))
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


def _load_model(folder: Path, card: Card) -> Model:
    from vcm_lightning.networks.origin import MODELS, Origin
    from vcm_lightning.networks.weights import read_weights

    if card.task not in MODELS:
        raise VcmError(f"{folder}: its task, {card.task}, needs a newer vcm-lightning")
    weights = read_weights(folder / (SAFETENSORS if card.rebuildable else ONNX))
    model = Origin(card, trained=True, weights=weights).build()
    return model.eval().requires_grad_(False).fix_weights()
