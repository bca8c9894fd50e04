"""The sender and the receiver. They take the same path as the study's test, step for step."""

from os import PathLike
from pathlib import Path

from numpy.typing import NDArray

from vcm_lightning.deploy.bundle import ONNX, SAFETENSORS, Bundle
from vcm_lightning.errors import VcmError
from vcm_lightning.images import with_planes


class Sender:
    """`codec_settings` names the programs of an encoder that the user built, such as VTM."""

    def __init__(self, bundle: str | PathLike[str], **codec_settings: str) -> None:
        self.bundle = Bundle.read(Path(bundle))
        self.codec = self.bundle.codec(codec_settings)
        self.codec.describe()  # A missing encoder is reported once, not for each image.

    def encode(self, image: str | PathLike[str] | NDArray) -> bytes:
        """The file to send, from an image file or from an array of grey or RGB pixels."""
        rule = self.bundle.rule
        pixels = rule.read(Path(image)) if isinstance(image, str | PathLike) else rule.apply(image)
        return self.codec.encode(self.bundle.framing.apply(pixels), self.bundle.quality)


class Receiver:
    """Runs the model on the CPU, in float32."""

    def __init__(self, bundle: str | PathLike[str]) -> None:
        folder = Path(bundle)
        self.bundle = Bundle.read(folder)
        self.codec, self.classes = self.bundle.codec(), self.bundle.card.classes
        from vcm_lightning.networks.models import MODELS
        from vcm_lightning.networks.origin import Origin
        from vcm_lightning.networks.weights import read_weights

        card = self.bundle.card
        if card.task not in MODELS:
            raise VcmError(f"{folder}: its task, {card.task}, needs a newer vcm-lightning")
        weights = read_weights(folder / (SAFETENSORS if card.rebuildable else ONNX))
        self.model = Origin(card, trained=True, weights=weights).build().eval()

    def labels(self, stream: bytes) -> NDArray:
        """The predicted class index: one for the image, or one for each pixel."""
        import torch

        image = with_planes(self.codec.decode(stream), self.bundle.rule.planes)
        with torch.inference_mode():
            return self.model.predict(torch.tensor(self.bundle.card.receive(image))[None])[
                0
            ].numpy()

    def predict(self, stream: bytes) -> str | NDArray:
        """The class's name, or a mask of indices into `classes`."""
        labels = self.labels(stream)
        return labels if labels.ndim else self.classes[int(labels)]
