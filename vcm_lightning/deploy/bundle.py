"""The folder that is deployed: `bundle.json` and the weights."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from vcm_lightning.card import Card
from vcm_lightning.codecs import ALL_CODECS, Codec
from vcm_lightning.codecs.ladder import Rung
from vcm_lightning.deploy.fields import check_fields
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.features import SUFFIX
from vcm_lightning.files import read_json, write_json
from vcm_lightning.framing import Framing
from vcm_lightning.images import PixelRule
from vcm_lightning.paths import is_file

FORMAT_VERSION = 2
MOST_MEGABYTES = 10
MANIFEST, SAFETENSORS, ONNX = "bundle.json", "weights.safetensors", "model.onnx"


@dataclass(frozen=True)
class Bundle:
    """`measured` records what the study found for this setting. Nothing acts on it."""

    rung: Rung
    rule: PixelRule
    framing: Framing
    card: Card
    measured: dict[str, Any]

    def codec(self, local: dict[str, Any] | None = None) -> Codec:
        """For a sender, with the `local` settings that it has to give; without, for a receiver."""
        settings, programs = self.rung.settings, ALL_CODECS[self.rung.codec].local_settings
        ours = {name: value for name, value in settings.items() if name not in programs}
        needed = settings.keys() - ours.keys()
        if local is not None and local.keys() != needed:
            names = " and ".join(sorted(needed)) or "nothing"
            raise VcmError(f"codec_settings: this bundle's encoder needs {names} from you")
        return replace(self.rung, settings=ours | (local or {})).build()

    @property
    def suffix(self) -> str:
        """Of its streams' files."""
        return SUFFIX if self.card.bridge else ALL_CODECS[self.rung.codec].suffix

    def write(self, folder: Path) -> None:
        local = ALL_CODECS[self.rung.codec].local_settings
        sender = {
            "codec": self.rung.codec,
            "codec_settings": {k: None if k in local else v for k, v in self.rung.settings.items()},
            "quality": self.rung.quality,
            "scale": self.rung.factor,
            "grey": self.rung.grey,
            "pixels": asdict(self.rule),
            "framing": asdict(self.framing),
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
            bundle = cls(
                Rung(
                    sender["codec"],
                    sender["quality"],
                    sender["codec_settings"],
                    sender.get("scale", 1.0),
                    sender.get("grey", False),
                ),
                PixelRule(**sender["pixels"]),
                Framing(**sender["framing"]),
                Card.from_json(content["receiver"]),
                content.get("measured", {}),
            )
            bundle.codec().check_quality(bundle.rung.quality)
            if bundle.card.bridge and bundle.card.task != "detection":
                raise VcmError("only a detector can have a bridge")
        except (TypeError, VcmError) as error:
            raise VcmError(f"{path}: damaged ({first_line(error)})") from None
        return bundle
