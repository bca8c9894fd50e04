"""The sender and the receiver. They take the same path as the study's test, step for step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.deploy.bundle import ONNX, SAFETENSORS, TRANSFORMERS, Bundle
from vcm_lightning.errors import VcmError, is_out_of_memory
from vcm_lightning.features import Features
from vcm_lightning.imaging.images import Pixels, Received, read_image, resize, size_of
from vcm_lightning.imaging.sizes import is_among, shrinks_to
from vcm_lightning.predictors.answers import as_json
from vcm_lightning.predictors.base import Predictor
from vcm_lightning.predictors.spec import (
    ONNX_NETWORK,
    PREDICTOR_NETWORK,
    ModelSpec,
    is_transformers,
)
from vcm_lightning.system.files import is_file, read_bytes

STREAM_MEGABYTES = 500
"""23 bits for each pixel of the largest image."""


class Sender:
    """`codec_settings` names the programs of an encoder that the user built, such as VTM."""

    def __init__(self, bundle: str | PathLike[str], **codec_settings: str) -> None:
        self.bundle = Bundle.read(Path(bundle))
        model = partial(load_model, Path(bundle), self.bundle.spec)
        self.pipeline = self.bundle.pipeline(model, codec_settings)
        if self.pipeline:
            self.pipeline.codec.describe()  # A missing encoder is reported now, and once.

    def encode(self, image: str | PathLike[str] | NDArray) -> bytes:
        """The file to send, from an image file or from an array of grey or RGB pixels."""
        source = Path(image) if isinstance(image, str | PathLike) else "the image"
        with _within_memory(source):
            values = read_image(source) if isinstance(source, Path) else np.asarray(image)
            try:
                return _within_limit(self._encode(as_measured(self.bundle, values), source))
            except VcmError as error:
                raise VcmError(f"{source}: {error}") from error

    def _encode(self, pixels: Pixels, source: Path | str) -> bytes:
        if self.pipeline:
            return self.pipeline.encode([pixels])[0]
        if not isinstance(source, Path):
            raise VcmError("this bundle passes source files on, so it needs a file")
        return read_bytes(source, STREAM_MEGABYTES)


class Receiver:
    """Runs the model on the CPU, in float32.

    Args:
        predictor: If the study had one: that object again, or the path of its class.
    """

    def __init__(self, bundle: str | PathLike[str], predictor: Any = None) -> None:
        self.bundle = Bundle.read(Path(bundle))
        self.classes = self.bundle.spec.classes
        self.model = load_model(Path(bundle), self.bundle.spec, predictor)
        self.pipeline = self.bundle.pipeline(lambda: self.model)

    def labels(self, stream: bytes) -> NDArray:
        """As `Predictor.predict` gives them, in pixels of the image as it was sent."""
        with _within_memory("the image"):
            received = self._decode(_within_limit(stream))
            return self.model.predict([received])[0]

    def predict(self, stream: bytes) -> Any:
        """The class's name, a mask of indices into `classes`, or a list of detections."""
        labels, spec = self.labels(stream), self.bundle.spec
        return labels if spec.task == "segmentation" else as_json(spec, labels, lambda *_: "")

    def _decode(self, stream: bytes) -> Pixels | Features:
        if not self.pipeline:
            return as_measured(self.bundle, read_image(Received(stream)))
        received = self.pipeline.decode(stream)
        self.pipeline.check_sender(stream)
        size = received.size if isinstance(received, Features) else size_of(received)
        self.bundle.sender.check_size(size)
        return received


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


def load_model(
    folder: Path, spec: ModelSpec, predictor: Any = None, file: str | None = None
) -> Predictor:
    """From the bundle's own files alone, whatever its manifest names. `file` has other weights."""
    from vcm_lightning.models.adapters.predictor import load
    from vcm_lightning.models.initial import InitialModel
    from vcm_lightning.networks.weights.reader import read_weights

    if predictor is not None and spec.network != PREDICTOR_NETWORK:
        raise VcmError(f"predictor: {folder} holds its own model")
    if is_transformers(spec.network):
        if not is_file(folder / TRANSFORMERS / "config.json"):
            raise VcmError(f"{folder / TRANSFORMERS}: lacks config.json")
        spec = replace(spec, network=(folder / TRANSFORMERS).absolute().as_posix())
    elif spec.rebuildable:
        file = file or SAFETENSORS
    elif spec.network != PREDICTOR_NETWORK:
        spec, file = replace(spec, network=ONNX_NETWORK), ONNX
    weights = read_weights(folder / file, convert=False) if file else None
    predictor = load(predictor) if isinstance(predictor, str) else predictor
    model = InitialModel(spec, trained=True, weights=weights, predictor=predictor).build()
    return model.eval().requires_grad_(False).fix_weights()
