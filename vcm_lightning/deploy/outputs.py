"""One output file for each input file, with the same stem, and never on top of a stranger's."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from vcm_lightning.datasets.folders import composed, find_files, find_images
from vcm_lightning.datasets.video.sources import (
    Source,
    frame_folders,
    holds_video_files,
    video_files,
)
from vcm_lightning.errors import VcmError
from vcm_lightning.system.cache import cache_folder
from vcm_lightning.system.files import digest, exists, file_digest, is_folder, write_bytes

# What people keep beside images. Any other file is tried, so that none is skipped without a word.
_SIDECARS = {".csv", ".tsv", ".json", ".jsonl", ".xml", ".xmp", ".yaml", ".yml", ".toml", ".ini"}
_SIDECARS |= {".txt", ".md", ".log", ".html", ".xlsx", ".aae", ".md5", ".sha256"}


def expand(names: list[str]) -> dict[Path, Path]:
    """Each input, and its place among the outputs. A folder's files keep their subfolders."""
    inputs: dict[Path, Path] = {}
    for path in map(Path, names):
        if not is_folder(path):
            inputs[path] = Path(path.name)
            continue
        images, others = find_files(path)
        files = images + [
            f for f in others if f.suffix.lower() not in _SIDECARS and not is_folder(f)
        ]
        if not files:
            raise VcmError(f"{path}: holds no images or streams")
        inputs |= {file: file.relative_to(path) for file in sorted(files)}
    return inputs


def expand_clips(names: list[str], fps: float) -> dict[Path, tuple[Source, Path]]:
    """The same for video files, or for folders of numbered frames at `fps`."""
    inputs = {}
    for path in map(Path, names):
        if not is_folder(path):
            inputs[path] = Source(path, fps=fps), Path(path.name)
        elif holds_video_files(path):
            inputs |= {s.path: (s, s.path.relative_to(path)) for s in video_files(path, fps)}
        else:
            sources = frame_folders(path, find_images(path).images, fps)
            for source in sources:
                alone = sum(other.path == source.path for other in sources) == 1
                place = (
                    source.path.relative_to(path)
                    if source.path != path
                    else Path(path.resolve().name)
                )
                name = Path(f"{place}.frames") if alone else source.frames[0].relative_to(path)
                inputs[source.frames[0]] = source, name
    return inputs


class Outputs:
    """A list in the user's cache tells what we wrote. Without it, nothing is replaced."""

    def __init__(self, folder: Path, inputs: dict[Path, Path], overwrite: bool) -> None:
        self.folder, self.inputs, self.overwrite = folder, inputs, overwrite
        self.owners: dict[str, Path] = {}
        self._list = cache_folder("outputs") / digest(str(folder.resolve()))

    def save(self, source: Path, suffix: str, content: bytes | Path) -> str:
        """A `content` that is a path is moved into place."""
        target = self.folder / self.inputs[source].with_suffix(suffix)
        # Some file systems do not tell upper from lower case, nor one way to store é from another.
        owner = self.owners.setdefault(composed(str(target)).casefold(), source)
        if owner != source:
            raise VcmError(f"{source}: not written, as {owner} has the same stem")
        if target.resolve() in self._sources:
            raise VcmError(f"{source}: not written, as {target} is an input; choose another --out")
        if exists(target):
            present = target if isinstance(content, Path) else target.read_bytes()
            if _mark(target, present) == _mark(target, content):
                return str(target)
            if _mark(target, present) not in self._written:
                raise VcmError(
                    f"{source}: not written, as {target} exists and is not from vcm; "
                    "move it, or choose another --out"
                )
            if not self.overwrite:
                raise VcmError(
                    f"{source}: not written, as {target} exists; --overwrite replaces it"
                )
        mark = _mark(target, content)
        if isinstance(content, Path):
            target.parent.mkdir(parents=True, exist_ok=True)
            content.replace(target)
        else:
            write_bytes(target, content, durable=False)
        with suppress(OSError):
            self._list.parent.mkdir(parents=True, exist_ok=True)
            with self._list.open("a") as file:
                print(mark, file=file)
        return str(target)

    @cached_property
    def _sources(self) -> set[Path]:
        return {path.resolve() for path in self.inputs}

    @cached_property
    def _written(self) -> set[str]:
        with suppress(OSError):
            return set(self._list.read_text(errors="replace").split())
        return set()


def _mark(target: Path, content: bytes | Path) -> str:
    return digest(target.name, file_digest(content) if isinstance(content, Path) else content)
