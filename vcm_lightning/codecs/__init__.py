"""Real encoders and decoders behind one interface. Importing them loads neither torch nor PyAV."""

from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.codecs.pillow import Avif, Jpeg, Jpeg2000, Webp
from vcm_lightning.codecs.stream_cache import encode_all
from vcm_lightning.codecs.vvc import Vvc
from vcm_lightning.codecs.x26x import Avc, Hevc
from vcm_lightning.errors import VcmError

CODECS: dict[str, type[Codec]] = {
    codec.name: codec for codec in (Jpeg, Jpeg2000, Webp, Avif, Avc, Hevc, Vvc)
}


def create_codec(codec: str | Codec) -> Codec:
    """One of ours by name, with its default settings; an instance is passed through."""
    if isinstance(codec, Codec):
        return codec
    if codec not in CODECS:
        raise VcmError(f"codec: {codec!r} is not one of {', '.join(CODECS)}")
    return CODECS[codec]()


__all__ = [
    "CODECS",
    "Avc",
    "Avif",
    "Codec",
    "Hevc",
    "Jpeg",
    "Jpeg2000",
    "QualityScale",
    "Vvc",
    "Webp",
    "create_codec",
    "encode_all",
]
