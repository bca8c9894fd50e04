"""The folder that is deployed: `bundle.json` and the weights."""

import math
import re
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from vcm_lightning.card import Card
from vcm_lightning.codecs import ALL_CODECS, Codec
from vcm_lightning.codecs.ladder import Rung
from vcm_lightning.deploy.fields import SOURCE, check_fields
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.features import SUFFIX
from vcm_lightning.files import read_json, write_json
from vcm_lightning.framing import Framing
from vcm_lightning.images import PixelRule, Size
from vcm_lightning.paths import is_file
from vcm_lightning.sizes import is_among

FORMAT_VERSION = 3
MOST_MEGABYTES = 10
MANIFEST, SAFETENSORS, ONNX = "bundle.json", "weights.safetensors", "model.onnx"


@dataclass(frozen=True)
class Bundle:
    """What both ends need.

    Attributes:
        rung: None where the source files are passed on as they are.
        sizes: Those at which the study's images entered the codec, or None if they are not known.
        measured: What the study found for this setting. Nothing acts on it.
    """

    rung: Rung | None
    rule: PixelRule
    framing: Framing
    card: Card
    sizes: list[Size] | None
    measured: dict[str, Any]

    def codec(self, local: dict[str, Any] | None = None) -> Codec | None:
        """For a sender, with the `local` settings that it has to give; without, for a receiver."""
        if self.rung is None:
            return None
        settings, programs = self.rung.settings, ALL_CODECS[self.rung.codec].local_settings
        ours = {name: value for name, value in settings.items() if name not in programs}
        needed = settings.keys() - ours.keys()
        if local is not None and local.keys() != needed:
            names = " and ".join(sorted(needed)) or "nothing"
            raise VcmError(f"codec_settings: this bundle's encoder needs {names} from you")
        return replace(self.rung, settings=ours | (local or {})).build()

    def suffix_for(self, source: Path) -> str:
        """Of a stream's file."""
        if self.rung is None:
            return source.suffix
        return SUFFIX if self.card.bridge else ALL_CODECS[self.rung.codec].suffix

    def check_size(self, size: Size) -> None:
        if self.sizes is not None and not is_among(size, self.sizes):
            nearest = min(self.sizes, key=partial(math.dist, size))
            raise VcmError(
                f"it comes to {size[0]}×{size[1]} pixels, a size that the study never saw "
                f"(the nearest is {nearest[0]}×{nearest[1]})"
            )

    def write(self, folder: Path) -> None:
        rung = self.rung or Rung(SOURCE, 0)
        local = ALL_CODECS[rung.codec].local_settings if self.rung else ()
        sender = {
            "codec": rung.codec,
            "codec_settings": {k: None if k in local else v for k, v in rung.settings.items()},
            "quality": rung.quality,
            "scale": rung.factor,
            "grey": rung.grey,
            "pixels": asdict(self.rule),
            "framing": asdict(self.framing),
            "sizes": self.sizes,
        }
        content = {"sender": sender, "receiver": self.card.to_json(), "measured": self.measured}
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION} | content)

    @classmethod
    def read(cls, folder: Path) -> Bundle:
        path = folder / MANIFEST
        if not is_file(path):
            raise VcmError(f"{folder}: not a bundle (it has no {MANIFEST})")
        content = read_json(path, FORMAT_VERSION, MOST_MEGABYTES)
        try:
            check_fields(content)
            sender = content["sender"]
            rung = Rung(
                sender["codec"],
                sender["quality"],
                sender["codec_settings"],
                sender.get("scale", 1.0),
                sender.get("grey", False),
            )
            bundle = cls(
                None if rung.codec == SOURCE else rung,
                PixelRule(**sender["pixels"]),
                Framing(**sender["framing"]),
                Card.from_json(content["receiver"]),
                _sizes(content),
                content.get("measured", {}),
            )
            if codec := bundle.codec():
                codec.check_quality(rung.quality)
            if bundle.card.bridge and not codec:
                raise VcmError("features need a codec")
            if bundle.rule.white is not None and bundle.rule.white <= bundle.rule.black:
                raise VcmError("sender.pixels.white is not above black")
            if bundle.card.bridge and bundle.card.task != "detection":
                raise VcmError("only a detector can have a bridge")
        except (TypeError, VcmError) as error:
            raise VcmError(f"{path}: damaged ({first_line(error)})") from None
        return bundle


def _sizes(content: dict[str, Any]) -> list[Size] | None:
    """Before version 3, only the advice named the size, and only where there was just one."""
    sizes = content["sender"].get("sizes")
    if content["format_version"] < 3:
        sizes = re.findall(
            r"images of ([1-9]\d{0,8})×([1-9]\d{0,8}) pixels", str(content.get("measured"))
        )
    return [(int(width), int(height)) for width, height in sizes] if sizes else None
