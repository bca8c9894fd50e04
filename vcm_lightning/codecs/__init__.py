"""Real encoders and decoders behind one interface. Importing them loads neither torch nor PyAV."""

from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.codecs.jpeg import Jpeg
from vcm_lightning.codecs.pillow import Avif, Jpeg2000, Webp
from vcm_lightning.codecs.stream_cache import encode_all
from vcm_lightning.codecs.uniform import Uniform
from vcm_lightning.codecs.vvc import Vvc
from vcm_lightning.codecs.x26x import Avc, Hevc
from vcm_lightning.errors import VcmError

CODECS: dict[str, type[Codec]] = {
    codec.name: codec for codec in (Jpeg, Jpeg2000, Webp, Avif, Avc, Hevc, Vvc)
}
"""The codecs for images, among which users choose."""
ALL_CODECS: dict[str, type[Codec]] = CODECS | {Uniform.name: Uniform}


def create_codec(codec: str | Codec) -> Codec:
    """One of ours by name, with its default settings; an instance is passed through."""
    if isinstance(codec, Codec):
        return codec
    if codec not in ALL_CODECS:
        raise VcmError(f"codec: {codec!r} is not one of {', '.join(CODECS)}")
    return ALL_CODECS[codec]()


__all__ = [
    "ALL_CODECS",
    "CODECS",
    "Avc",
    "Avif",
    "Codec",
    "Hevc",
    "Jpeg",
    "Jpeg2000",
    "QualityScale",
    "Uniform",
    "Vvc",
    "Webp",
    "create_codec",
    "encode_all",
]
