"""Several senders as one codec, so that one fit or test can meet them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from vcm_lightning.codecs import ALL_CODECS
from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.codecs.shrunk import Shrunk
from vcm_lightning.errors import VcmError


@dataclass(frozen=True)
class Rung:
    """All that a sender does to an image: see `Shrunk`, and the codec's own `settings`."""

    codec: str
    quality: int
    settings: dict[str, Any] = field(default_factory=dict)
    factor: float = 1.0
    grey: bool = False

    def build(self) -> Codec:
        codec = ALL_CODECS[self.codec](**self.settings)
        return Shrunk(codec, self.factor, self.grey) if self.factor != 1 or self.grey else codec


class Ladder(Codec):
    """Its qualities number the rungs, from 0.

    Args:
        rungs: For each, the fields of a `Rung`.
    """

    name = "ladder"
    suffix = ""

    def __init__(self, rungs: list[dict[str, Any]]) -> None:
        self.rungs = [Rung(**rung) for rung in rungs]
        self._codecs = [rung.build() for rung in self.rungs]
        last = len(rungs) - 1
        self.scale = QualityScale("Sender", 0, last, tuple(range(last + 1)), 0, (0, last))
        self.slow = any(codec.slow for codec in self._codecs)

    def at(self, quality: int) -> Codec:
        return self._codecs[quality]

    def settings(self) -> dict[str, Any]:
        return {"rungs": [vars(rung) for rung in self.rungs]}

    def describe(self) -> str:
        return "; ".join(dict.fromkeys(codec.describe() for codec in self._codecs))

    def encode_many(self, jobs: Sequence[tuple[NDArray, int]]) -> Iterator[tuple[int, bytes]]:
        by_rung = defaultdict(list)
        for index, (_, number) in enumerate(jobs):
            by_rung[self.check_quality(number)].append(index)
        for number, indices in by_rung.items():
            ours = [(jobs[index][0], self.rungs[number].quality) for index in indices]
            for place, stream in self.at(number).encode_many(ours):
                yield indices[place], stream

    def _encode(self, image: NDArray, quality: int) -> bytes:
        return self.at(quality).encode(image, self.rungs[quality].quality)

    def decode(self, stream: bytes) -> NDArray:
        raise VcmError("ladder: a stream does not name its rung; decode it with at(quality)")
