"""Codecs that users bring: a class by its path, or a YAML file of commands."""

import os
import pkgutil
import re
import sys
from pathlib import Path
from typing import Any

from msgspec import Struct
from numpy.typing import NDArray

from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.codecs.commands import probe_image, read_commands
from vcm_lightning.errors import VcmError, first_line

_NAME, _SUFFIX = r"[A-Za-z][A-Za-z0-9_+-]{0,39}", r"\.[A-Za-z0-9]{1,12}"


class OwnCodec(Struct):
    """What a study records of one, so that reading its results never runs the codec's code.

    Attributes:
        source: What `--codec` was given.
    """

    source: str
    scale: QualityScale
    suffix: str
    local_settings: tuple[str, ...] = ()

    def stand_in(self, name: str) -> type[Codec]:
        def absent(*_: Any, **__: Any) -> Any:
            raise VcmError(f"codec: {name} is your own; name it with --codec")

        members = dict.fromkeys(("__init__", "_encode", "decode", "describe"), absent)
        facts = {"scale": self.scale, "suffix": self.suffix, "local_settings": self.local_settings}
        return type("Absent", (Codec,), members | facts | {"name": name, "is_absent": True})


def is_yaml(source: str) -> bool:
    return source.lower().endswith((".yaml", ".yml"))


def resolve(path: str) -> Any:
    """What a dotted path names, in a module that is installed or in the current folder."""
    if (here := os.getcwd()) not in sys.path:  # noqa: PTH109
        sys.path.append(here)
    return pkgutil.resolve_name(path)


def own_class(source: str | type[Codec]) -> type[Codec]:
    if isinstance(source, str) and is_yaml(source):
        kind: Any = read_commands(Path(source))
    else:
        try:
            kind = resolve(source) if isinstance(source, str) else source
        except Exception as error:  # The user's code may raise anything.
            raise VcmError(f"codec: {source} cannot be imported ({first_line(error)})") from error
        if not (isinstance(kind, type) and issubclass(kind, Codec)):
            raise VcmError(f"codec: {source} is not a subclass of vcm_lightning.codecs.Codec")
        if not isinstance(getattr(kind, "scale", None), QualityScale):
            raise VcmError(f"codec: {source} needs a `scale` that is a QualityScale")
    # They become parts of paths, and cells of spreadsheets.
    for field, form, example in (("name", _NAME, "my_codec"), ("suffix", _SUFFIX, ".bin")):
        if not re.fullmatch(form, str(getattr(kind, field, ""))):
            raise VcmError(f"codec: {source} needs a plain `{field}`, such as {example}")
    return kind


def check_round_trip(codec: Codec) -> None:
    """A decoder that returns padding would shift every box and mask."""
    image, quality = probe_image(), codec.scale.tested[0]
    try:
        decoded: NDArray = codec.at(quality).decode(codec.encode(image, quality))
        found = decoded.shape[1::-1], decoded.dtype
    except VcmError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise VcmError(f"codec: {codec.name} failed ({first_line(error)})") from error
    if found != (image.shape[1::-1], image.dtype):
        raise VcmError(
            f"codec: {codec.name} decodes a uint8 image of {image.shape[1]}×{image.shape[0]} as "
            f"{found[1]} of {'×'.join(map(str, found[0]))}"
        )
