"""What has to be known about a network, besides its weights, to use it."""

from dataclasses import asdict, dataclass
from typing import Any

from vcm_lightning.errors import VcmError
from vcm_lightning.images import Pixels, resize, with_planes

ONNX_NETWORK, CUSTOM_NETWORK = "onnx", "custom"


@dataclass(frozen=True)
class Card:
    """Stored in checkpoints and bundles.

    Attributes:
        classes: The name of each output, in order.
        input_size: The (width, height) that the receiver resizes to, or None to keep the size.
        mean: Subtracted from each plane on a scale of 0 to 1. One value makes the input grey.
        std: Each plane is then divided by this.
        white: The value that stood for white in training images deeper than 8 bits.
    """

    task: str
    network: str
    classes: tuple[str, ...]
    input_size: tuple[int, int] | None
    mean: tuple[float, ...]
    std: tuple[float, ...]
    white: int | None = None

    def __post_init__(self) -> None:
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean) or min(self.std) <= 0:
            raise VcmError("mean and std: give one value each for grey or three for RGB; std > 0")
        if len(set(self.classes)) != len(self.classes):
            raise VcmError("classes: a name is given twice")
        if self.input_size is not None and min(self.input_size) < 1:
            raise VcmError(f"input_size: {list(self.input_size)} is not a size in pixels")

    @property
    def planes(self) -> int:
        return len(self.mean)

    @property
    def rebuildable(self) -> bool:
        """Whether `network` is a name that the architecture can be built from."""
        return self.network not in (ONNX_NETWORK, CUSTOM_NETWORK)

    def receive(self, image: Pixels) -> Pixels:
        """A decoded image as height × width × planes. Grey stays one plane until the device."""
        if self.planes == 1:
            image = with_planes(image, 1)
        if self.input_size is not None:
            image = resize(image, self.input_size)
        return image.reshape(*image.shape[:2], -1)

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Card":
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in content.items()
        }
        return cls(**fields)
