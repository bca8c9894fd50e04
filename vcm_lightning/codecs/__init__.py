"""Real encoders and decoders behind one interface."""

from collections.abc import Sequence

from numpy.typing import NDArray

from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.codecs.pillow import Jpeg
from vcm_lightning.errors import VcmError

CODECS: dict[str, type[Codec]] = {codec.name: codec for codec in (Jpeg,)}


def create_codec(codec: str | Codec) -> Codec:
    """One of ours by name, with its default settings; an instance is passed through."""
    if isinstance(codec, Codec):
        return codec
    if codec not in CODECS:
        raise VcmError(f"codec: {codec!r} is not one of {', '.join(CODECS)}")
    return CODECS[codec]()


def encode_all(
    codec: Codec, jobs: Sequence[tuple[NDArray, int]], cache: bool = True
) -> list[bytes]:
    """The stream of each (image, quality)."""
    return [codec.encode(image, quality) for image, quality in jobs]


__all__ = ["CODECS", "Codec", "Jpeg", "QualityScale", "create_codec", "encode_all"]
