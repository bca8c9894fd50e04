"""A codec that is two programs, as a YAML file names them."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs.base import Codec, QualityScale
from vcm_lightning.codecs.programs import run_program, time_limit
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule, Received, image_file, read_image
from vcm_lightning.system.files import digest, is_file

Words = Annotated[list[str], msgspec.Meta(min_length=1)]
_PLACEHOLDER = re.compile(r"\{(input|output|quality)\}")
_SECONDS_FOR_A_MEGAPIXEL, _USUAL_PIXELS = 2_000, 300_000


class Commands(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    suffix: str
    qualities: Annotated[
        list[Annotated[int, msgspec.Meta(ge=0, le=10**6)]], msgspec.Meta(min_length=1)
    ]
    encode: Words
    decode: Words
    images: Literal[".png", ".ppm", ".bmp"] = ".png"
    takes_frames: bool = False


class _MeasuredScale:
    """Some programs count quality upwards and others downwards, so the larger file tells."""

    def __get__(self, codec: Any, kind: type[CommandCodec]) -> QualityScale:
        low, high = map(len, _probes(kind))
        tested = sorted(set(kind.commands.qualities), reverse=high >= low)
        ends = min(tested), max(tested)
        return QualityScale("Q", tested[0], tested[-1], tuple(tested), tested[0], ends)


class CommandCodec(Codec):
    """Each file has a subclass. Its commands run without a shell, in the file's folder."""

    commands: ClassVar[Commands]
    path: ClassVar[Path]
    scale = _MeasuredScale()
    slow = True
    quality: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (self.path, self.quality)

    def at(self, quality: int) -> Self:
        own = type(self)()
        own.quality = quality
        return own

    def check_quality(self, quality: int) -> int:
        """Without `scale`, since a receiver may lack the encoder."""
        low, high = min(self.commands.qualities), max(self.commands.qualities)
        if not low <= quality <= high:
            raise VcmError(f"quality {quality} is out of range: {self.path} has {low} to {high}")
        return int(quality)

    def _encode(self, image: NDArray, quality: int) -> bytes:
        images = ".png" if image.dtype == np.uint16 else self.commands.images
        source, pixels = image_file(image, images), image.shape[0] * image.shape[1]
        return self._run(self.commands.encode, quality, source, (images, self.suffix), pixels)

    def decode(self, stream: bytes) -> NDArray:
        suffixes = self.suffix, ".png" if self.takes_frames else self.commands.images
        file = self._run(self.commands.decode, self.quality, stream, suffixes, _USUAL_PIXELS)
        try:
            image = read_image(Received(file))
        except VcmError as error:
            raise VcmError(
                f"{self.path}: its decoder did not write a {suffixes[1]} image"
            ) from error
        return PixelRule(image.ndim == 2).apply(image) if image.dtype == np.uint8 else image

    def describe(self) -> str:
        """A change to the program or its weights shows in the streams, which renews the cache."""
        return f"{self.path.name}, fingerprint {digest(self.commands, *_probes(type(self)))[:8]}"

    def _run(
        self,
        words: Words,
        quality: int | None,
        content: bytes,
        suffixes: tuple[str, str],
        pixels: int,
    ) -> bytes:
        def command(source: Path, target: Path) -> list[str]:
            values = {"input": source, "output": target, "quality": quality}
            return [_PLACEHOLDER.sub(lambda found: str(values[found[1]]), w) for w in words]

        names = f"input{suffixes[0]}", f"output{suffixes[1]}"
        seconds = time_limit(pixels, _SECONDS_FOR_A_MEGAPIXEL)
        return run_program(command, content, seconds, names, self.path.parent)[0]


def read_commands(path: Path) -> type[CommandCodec]:
    from vcm_lightning.system.yaml_file import read_yaml

    if not is_file(path):
        raise VcmError(f"{path}: no such file")
    try:
        commands = msgspec.convert(read_yaml(path, as_text=("encode", "decode")), Commands)
    except msgspec.ValidationError as error:
        hint = '; write "{input}" and the like in quotes' * ("got `object`" in str(error))
        raise VcmError(f"{path}: {error}{hint}") from None
    for name in ("encode", "decode"):
        if missing := {"input", "output"} - {*_PLACEHOLDER.findall(str(getattr(commands, name)))}:
            raise VcmError(f"{path}: its {name} command lacks {{{min(missing)}}}")
    if commands.takes_frames and "{quality}" in str(commands.decode):
        raise VcmError(f"{path}: with takes_frames, the decoder cannot be told the {{quality}}")
    suffix = "." + commands.suffix.removeprefix(".")
    members = {"commands": commands, "path": path.absolute(), "takes_frames": commands.takes_frames}
    return type("Commands", (CommandCodec,), members | {"name": commands.name, "suffix": suffix})


def probe_image() -> NDArray[np.uint8]:
    """Textured, and of a size that is no multiple of a usual block."""
    rows, columns = np.ogrid[:190, :250]
    planes = [(rows * columns // n + rows * n) % 256 for n in (7, 11, 13)]
    return np.dstack(planes).astype(np.uint8)


@cache
def _probes(kind: type[CommandCodec]) -> list[bytes]:
    qualities = kind.commands.qualities
    return [kind().encode(probe_image(), end(qualities)) for end in (min, max)]


def _rebuilt(path: Path, quality: int) -> CommandCodec:
    return read_commands(path)().at(quality)
