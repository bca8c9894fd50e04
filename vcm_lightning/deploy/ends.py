"""The sender and the receiver. They take the same path as the study's test, step for step."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import NDArray

from vcm_lightning.card import Card
from vcm_lightning.deploy.bundle import ONNX, SAFETENSORS, Bundle
from vcm_lightning.errors import VcmError, is_out_of_memory
from vcm_lightning.images import size_of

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
        self.codec.describe()  # A missing encoder is reported once, not for each image.
        if self.bundle.card.bridge:
            self._model = cast("SplitDetector", _load_model(Path(bundle), self.bundle.card))
            self._coder = self._model.coder(self.codec)

    def encode(self, image: str | PathLike[str] | NDArray) -> bytes:
        """The file to send, from an image file or from an array of grey or RGB pixels."""
        rule = self.bundle.rule
        source = Path(image) if isinstance(image, str | PathLike) else "the image"
        with _within_memory(source):
            pixels = rule.read(source) if isinstance(source, Path) else rule.apply(cast(Any, image))
            try:
                return _within_limit(self._encode(pixels))
            except VcmError as error:
                raise VcmError(f"{source}: {error}") from error

    def _encode(self, pixels: NDArray) -> bytes:
        pixels = self.bundle.framing.apply(pixels)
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
        if self.bundle.card.bridge:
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
            [labels] = cast("SplitDetector", self.model).receive([maps], size)
        else:
            image = self.codec.decode(stream)
            labels, size = self.model.predict_one(image, self.bundle.rule.planes), size_of(image)
        return self.model.located(labels.numpy(), size)

    def predict(self, stream: bytes) -> Any:
        """The class's name, a mask of indices into `classes`, or a list of detections."""
        labels = self.labels(stream)
        if self.bundle.card.task == "segmentation":
            return labels
        return self.model.answer(labels, lambda suffix, content: "")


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
