"""What every codec offers to training, testing and the deployed sender."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging import images

FRAME_WHITE = 1023
"""The highest value in a 10-bit frame."""


@dataclass(frozen=True)
class QualityScale:
    """A codec's integer settings, and the defaults that procedures take from it.

    Attributes:
        unit: What a setting is called, such as "Q" or "QP".
        best: The setting with the least distortion, where a progressive schedule starts.
        worst: The setting with the most, towards which the schedule moves.
        tested: The default test points, best first.
        high: A nearly invisible setting, for baseline*.
        mixed: The lowest and highest setting that data augmentation draws from.
    """

    unit: str
    best: int
    worst: int
    tested: tuple[int, ...]
    high: int
    mixed: tuple[int, int]

    def distortion_rank(self, quality: int) -> int:
        """A sort key that puts the best setting first."""
        return abs(quality - self.best)

    def label(self, quality: int) -> str:
        """Such as "QP 22", "Q 30" or "4 bits"."""
        return (
            f"{quality} {self.unit}" if self.unit in ("bits", "bytes") else f"{self.unit} {quality}"
        )


class Encoder(ABC):
    """What codecs of images and encoders of video share."""

    name: str
    suffix: str
    scale: QualityScale
    local_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that name programs or files on this machine. A bundle never supplies them."""

    def check_quality(self, quality: int) -> int:
        low, high = sorted((self.scale.best, self.scale.worst))
        if not low <= quality <= high:
            raise VcmError(
                f"quality {quality} is out of range: {self.name} takes "
                f"{self.scale.unit} {low} to {high}"
            )
        return operator.index(quality)

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments that rebuild this codec, as JSON values."""
        return {}

    @abstractmethod
    def describe(self) -> str:
        """The encoder, its version and its preset. Raises `VcmError` if it is not installed."""


class Codec(Encoder):
    """Images to complete bitstreams and back.

    An image is a uint8 array, height × width for grey or height × width × 3 for RGB. A codec
    is picklable, safe to share between threads, and gives the same bytes for the same input.
    """

    slow: bool = False
    """Whether encoding costs enough for its streams to be cached."""
    takes_frames: ClassVar[bool] = False
    """Whether it also codes 10-bit single-plane frames: uint16, height × width."""

    note_opening: bytes = b"size"
    """Put at `note_place`, it makes other decoders skip the two bytes that follow."""

    def note_place(self, stream: bytes) -> int:
        """Where a note goes in a stream without one, and where it ends in a stream with one."""
        return len(stream)

    def encode(self, image: NDArray, quality: int) -> bytes:
        """The whole file that a sender would write. Its length is the rate."""
        self._check_image(image)
        return self._encode(image, self.check_quality(quality))

    def encode_many(self, jobs: Sequence[tuple[NDArray, int]]) -> Iterator[tuple[int, bytes]]:
        """The index of each (image, quality) with what `encode` gives for it, in any order.

        A codec overrides this if images cost less together.
        """
        return enumerate(self.encode(image, quality) for image, quality in jobs)

    def at(self, quality: int) -> Self:
        """The codec for streams of this quality, if its decoder has to be told that."""
        return self

    def decode_resized(self, stream: bytes, planes: int, size: tuple[int, int]) -> NDArray:
        """The image as grey (1) or RGB (3), at this (width, height)."""
        return images.resize(images.with_planes(self.decode(stream), planes), size)

    def decode_frame(self, stream: bytes, shape: tuple[int, int]) -> NDArray[np.uint16]:
        """A 10-bit frame whose height and width are known. Any other picture is refused."""
        height, width = shape
        self.check_size(width, height)
        # Encoders pad, VVenC to as much as four times the height, and decoders align lines.
        frame = self._decode_within(stream, 4 * (height + 64) * (width + 64))
        if (frame.dtype, frame.shape) != (np.uint16, shape):
            raise VcmError(f"damaged {self.name} stream (it is not a frame of {width}×{height})")
        return frame

    def _decode_within(self, stream: bytes, pixels: int) -> NDArray:
        """`decode`. A codec whose few bytes can claim much memory refuses more pixels first."""
        return self.decode(stream)

    def check_sender(self, stream: bytes, quality: int, planes: int) -> None:
        """Refuses a stream whose header shows that it was coded with other settings."""
        return

    def header_bits(self, stream: bytes) -> int | None:
        """The part of the stream that is parameter sets, for codecs that have them."""
        return None

    def _check_image(self, image: NDArray) -> None:
        is_image = image.dtype == np.uint8 and (image.ndim == 2 or image.shape[2:] == (3,))
        is_frame = self.takes_frames and image.dtype == np.uint16 and image.ndim == 2
        if not (is_image or is_frame) or image.size == 0:
            raise VcmError(f"{self.name} cannot code a {image.dtype} array of shape {image.shape}")
        if is_frame and image.max() > FRAME_WHITE:
            raise VcmError(f"{self.name} takes 10 bits, but the frame reaches {image.max()}")
        self.check_size(image.shape[1], image.shape[0])

    def check_size(self, width: int, height: int, limit: int | None = None) -> None:
        limit = limit or images.MAX_PIXELS
        if width * height > limit:
            raise VcmError(
                f"{self.name}: {width}×{height} is larger than the limit of {limit:,} pixels"
            )

    @abstractmethod
    def _encode(self, image: NDArray, quality: int) -> bytes:
        """Encodes at a quality that is known to be in range."""

    @abstractmethod
    def decode(self, stream: bytes) -> NDArray:
        """The image, in the shape that was encoded. Raises `VcmError` on a damaged stream."""
