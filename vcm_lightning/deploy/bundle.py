"""The folder that is deployed: `bundle.json` and the weights."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from vcm_lightning.card import Card
from vcm_lightning.codecs import ALL_CODECS, Codec
from vcm_lightning.errors import VcmError, first_line
from vcm_lightning.features import SUFFIX
from vcm_lightning.files import read_json, write_json
from vcm_lightning.framing import Framing
from vcm_lightning.images import PixelRule

FORMAT_VERSION = 1
MANIFEST, SAFETENSORS, ONNX = "bundle.json", "weights.safetensors", "model.onnx"


@dataclass(frozen=True)
class Bundle:
    """`measured` records what the study found for this setting. Nothing acts on it."""

    codec_name: str
    codec_settings: dict[str, Any]
    quality: int
    rule: PixelRule
    framing: Framing
    card: Card
    measured: dict[str, Any]

    def codec(self, local: dict[str, Any] | None = None) -> Codec:
        """For a sender, with the `local` settings that it has to give; without, for a receiver."""
        kind = ALL_CODECS[self.codec_name]
        ours = {k: v for k, v in self.codec_settings.items() if k not in kind.local_settings}
        needed = self.codec_settings.keys() - ours.keys()
        if local is not None and local.keys() != needed:
            names = " and ".join(sorted(needed)) or "nothing"
            raise VcmError(f"codec_settings: this bundle's encoder needs {names} from you")
        return kind(**ours, **local or {})

    @property
    def suffix(self) -> str:
        """Of its streams' files."""
        return SUFFIX if self.card.bridge else ALL_CODECS[self.codec_name].suffix

    def write(self, folder: Path) -> None:
        local = ALL_CODECS[self.codec_name].local_settings
        sender = {
            "codec": self.codec_name,
            "codec_settings": {
                k: None if k in local else v for k, v in self.codec_settings.items()
            },
            "quality": self.quality,
            "pixels": asdict(self.rule),
            "framing": asdict(self.framing),
        }
        content = {"sender": sender, "receiver": self.card.to_json(), "measured": self.measured}
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION} | content)

    @classmethod
    def read(cls, folder: Path) -> "Bundle":
        path = folder / MANIFEST
        if not path.is_file():
            raise VcmError(f"{folder}: not a bundle (it has no {MANIFEST})")
        content = read_json(path, FORMAT_VERSION)
        try:
            sender = content["sender"]
            bundle = cls(
                sender["codec"],
                sender["codec_settings"],
                sender["quality"],
                PixelRule(**sender["pixels"]),
                Framing(**sender["framing"]),
                Card.from_json(content["receiver"]),
                content.get("measured", {}),
            )
            bundle.codec().check_quality(bundle.quality)
        except (AttributeError, KeyError, TypeError, VcmError) as error:
            raise VcmError(f"{path}: damaged ({first_line(error)})") from None
        return bundle
