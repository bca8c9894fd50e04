"""What every pipeline offers."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from vcm_lightning.codecs import create_codec
from vcm_lightning.codecs.base import Encoder
from vcm_lightning.pipelines.point import OperatingPoint


class Delivery(NamedTuple):
    """What the receiver decoded, the stream's bits, and those of its parameter sets or -1."""

    received: Any
    bits: int = 0
    header_bits: int = -1


class Pipeline[Sent, Received](ABC):
    """The sender and the receiver of one operating point.

    Each `Sent` becomes one stream, which a `Received` for a predictor is decoded from. A pipeline
    is safe to share between threads. `codec` is for an instance that the point's name cannot give.
    """

    suffix: str

    def __init__(self, point: OperatingPoint, codec: Encoder | None = None) -> None:
        self.point, self.codec = point, codec or create_codec(str(point.codec), **point.settings)
        self.codec.check_quality(point.quality)

    @abstractmethod
    def encode(self, inputs: Sequence[Sent], cache: bool = False) -> list[bytes]:
        """Many at once can cost less for each. `cache` keeps a slow codec's streams on disk."""

    @abstractmethod
    def decode(self, stream: bytes) -> Received:
        """Raises `VcmError` for a damaged stream."""

    def header_bits(self, stream: bytes) -> int | None:
        return None

    def check_sender(self, stream: bytes) -> None:
        """Refuses a stream that decodes, but shows that it was made with other settings."""
        return


def deliver(jobs: Sequence[tuple[Pipeline | None, Any]], cache: bool = True) -> list[Delivery]:
    """Sends each input through its pipeline, and decodes it. Without one, it arrives as it is."""
    delivered, places = [Delivery(sent) for _, sent in jobs], defaultdict(list)
    for place, (pipeline, _) in enumerate(jobs):
        if pipeline:
            places[pipeline].append(place)
    for coding, ours in places.items():
        streams = coding.encode([jobs[place][1] for place in ours], cache)
        for place, stream in zip(ours, streams, strict=True):
            header = coding.header_bits(stream)
            received = coding.decode(stream)
            delivered[place] = Delivery(received, 8 * len(stream), -1 if header is None else header)
    return delivered
