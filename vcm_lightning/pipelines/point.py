"""The operating point: all that the sender does to an image."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, to_builtins

from vcm_lightning.codecs import (
    Codec,
    QualityScale,
    codec_class,
    create_codec,
    create_video_encoder,
)
from vcm_lightning.system.files import digest
from vcm_lightning.video.settings import VideoSettings


class OperatingPoint(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Without a codec, nothing is coded.

    Attributes:
        quality: On the codec's own scale. Files give the uncoded image -1.
        settings: The arguments of the codec's constructor.
        scale: What the width and the height are multiplied by before coding.
        grey: Send one plane of a colour image.
        video: Set if clips are sent, and not single images.
    """

    codec: str | None = None
    quality: int = -1
    settings: dict[str, Any] = {}
    scale: float = 1.0
    grey: bool = False
    video: VideoSettings | None = None

    @cached_property
    def id(self) -> str:
        """Such as "jpeg-30", or "jpeg-19-5d41a9" with further settings. It never changes."""
        if self.codec is None:
            return "pristine"
        video = [to_builtins(self.video)] if self.video else []
        more = json.dumps([self.settings, float(self.scale), self.grey, *video], sort_keys=True)
        plain = not (self.settings or self.scale != 1 or self.grey or video)
        return f"{self.codec}-{self.quality}" + ("" if plain else f"-{digest(more)[:6]}")

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def quality_label(self) -> str:
        return str(self.quality) if self.codec else "pristine"

    @property
    def setting(self) -> str:
        """The quality with its unit, such as "QP 22"."""
        return self.quality_scale.label(self.quality) if self.codec else "pristine"

    @property
    def quality_scale(self) -> QualityScale:
        name = str(self.codec)
        return (create_video_encoder(name) if self.video else codec_class(name)).scale

    def codec_or(self, own: Codec) -> Codec:
        """Its codec. `own` serves if it is the same, since a user's cannot be built by name."""
        if self.codec is None or (self.codec, self.settings) == (own.name, own.settings()):
            return own
        return create_codec(self.codec, **self.settings)

    def changes(self, given: dict[str, Any]) -> list[str]:
        """In words, what sets it apart from the plain codec with the user's `given` settings."""
        tables = self.settings.get("tables")
        steps = {step for table in tables or () for step in table}
        kind = "flat" if len(steps) == 1 else "given" if tables == given.get("tables") else "fitted"
        named = {
            f"scale {self.scale:.3g}": self.scale != 1,
            "grey": self.grey,
            "4:4:4": self.settings.get("subsampling") == "4:4:4",
            f"{kind} tables": tables,
            "compact": self.settings.get("compact"),
            f"preset {self.settings.get('preset')}": self.video
            and self.settings.get("preset") != given.get("preset"),
            "no tuning for the eye": self.settings.get("psy") is False,
            "favouring motion": self.settings.get("even"),
        }
        video = self.video.changes() if self.video else []
        return [name for name, applies in named.items() if applies] + video


PRISTINE = OperatingPoint()


def short_names(points: Sequence[OperatingPoint]) -> list[str]:
    """Their qualities if those tell them apart, or else their ids."""
    names = [str(point.quality) for point in points]
    return names if len(set(names)) == len(names) else [point.id for point in points]
