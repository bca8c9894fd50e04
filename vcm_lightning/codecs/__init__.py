"""Real encoders and decoders behind one interface. Importing them loads neither torch nor PyAV."""

from typing import Any

from vcm_lightning.codecs import own
from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.codecs.inter import X264, X265, SvtAv1, VideoEncoder, VvencVideo
from vcm_lightning.codecs.jpeg import Jpeg
from vcm_lightning.codecs.learned import Learned
from vcm_lightning.codecs.pillow import Avif, Jpeg2000, Webp
from vcm_lightning.codecs.stream_cache import encode_all
from vcm_lightning.codecs.uniform import Uniform
from vcm_lightning.codecs.vvc import Vvc
from vcm_lightning.codecs.x26x import Avc, Hevc
from vcm_lightning.errors import VcmError, first_line

CODECS: dict[str, type[Codec]] = {
    codec.name: codec for codec in (Jpeg, Jpeg2000, Webp, Avif, Avc, Hevc, Vvc)
}
"""The standard codecs for images."""
_BUILT_IN = CODECS | {Uniform.name: Uniform, Learned.name: Learned}


VIDEO_ENCODERS: dict[str, type[VideoEncoder]] = {
    kind.name: kind for kind in (X264, X265, SvtAv1, VvencVideo)
}


def create_video_encoder(name: str, **settings: Any) -> VideoEncoder:
    if name not in VIDEO_ENCODERS:
        raise VcmError(f"codec: for video, {name!r} is not one of {', '.join(VIDEO_ENCODERS)}")
    try:
        return VIDEO_ENCODERS[name](**settings)
    except TypeError as error:
        raise VcmError(f"codec_settings: {first_line(error)}") from error


_own: dict[str, type[Codec]] = {}


def load_codec(source: str | type[Codec]) -> str:
    """The name of the codec that `--codec` names. A user's own is known by it from then on."""
    if isinstance(source, str) and "." not in source:
        return source
    kind = own.own_class(source)
    if _BUILT_IN.get(kind.name, kind) is not kind:
        raise VcmError(f"codec: {source} needs a `name` of its own, as {kind.name} is built in")
    known = _own.get(kind.name)
    # A file that is read again keeps its class, and so what has been measured of it.
    if not known or any(
        getattr(known, key, known) != getattr(kind, key, kind) for key in ("commands", "path")
    ):
        _own[kind.name] = kind
    return kind.name


def declare_codec(name: str, facts: own.OwnCodec) -> None:
    """Makes a study's record of a user's codec known, unless the codec itself is."""
    if name not in _own or hasattr(_own[name], "is_absent"):
        _own[name] = facts.stand_in(name)


def codec_class(name: str) -> type[Codec]:
    """The one place that turns a codec's name into code."""
    if not (kind := (_own | _BUILT_IN).get(name)):
        raise VcmError(f"codec: {name!r} is not one of {', '.join(CODECS)}, a class or a YAML file")
    return kind


def create_codec(codec: str | Codec, **settings: Any) -> Codec:
    """By name, with its constructor's arguments. An instance is passed through."""
    try:
        return codec if isinstance(codec, Codec) else codec_class(codec)(**settings)
    except TypeError as error:
        raise VcmError(f"codec_settings: {first_line(error)}") from error


__all__ = [
    "CODECS",
    "VIDEO_ENCODERS",
    "Avc",
    "Avif",
    "Codec",
    "Hevc",
    "Jpeg",
    "Jpeg2000",
    "Learned",
    "QualityScale",
    "Uniform",
    "Vvc",
    "Webp",
    "codec_class",
    "create_codec",
    "create_video_encoder",
    "encode_all",
    "load_codec",
]
