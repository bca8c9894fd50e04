"""One output file for each input file, with the same stem, and never on top of a stranger's."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path

from vcm_lightning.datasets.folders import composed, find_files
from vcm_lightning.errors import VcmError
from vcm_lightning.system.cache import cache_folder
from vcm_lightning.system.files import digest, exists, is_folder, write_bytes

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


class Outputs:
    """A list in the user's cache tells what we wrote. Without it, nothing is replaced."""

    def __init__(self, folder: Path, inputs: dict[Path, Path], overwrite: bool) -> None:
        self.folder, self.inputs, self.overwrite = folder, inputs, overwrite
        self.sources = {path.resolve() for path in inputs}
        self.owners: dict[str, Path] = {}
        self._list = cache_folder("outputs") / digest(str(folder.resolve()))

    def save(self, source: Path, suffix: str, content: bytes) -> str:
        target = self.folder / self.inputs[source].with_suffix(suffix)
        # Some file systems do not tell upper from lower case, nor one way to store é from another.
        owner = self.owners.setdefault(composed(str(target)).casefold(), source)
        if owner != source:
            raise VcmError(f"{source}: not written, as {owner} has the same stem")
        if target.resolve() in self.sources:
            raise VcmError(f"{source}: not written, as {target} is an input; choose another --out")
        if exists(target):
            if (present := target.read_bytes()) == content:
                return str(target)
            if digest(target.name, present) not in self._written:
                raise VcmError(
                    f"{source}: not written, as {target} exists and is not from vcm; "
                    "move it, or choose another --out"
                )
            if not self.overwrite:
                raise VcmError(
                    f"{source}: not written, as {target} exists; --overwrite replaces it"
                )
        write_bytes(target, content, durable=False)
        with suppress(OSError):
            self._list.parent.mkdir(parents=True, exist_ok=True)
            with self._list.open("a") as file:
                print(digest(target.name, content), file=file)
        return str(target)

    @cached_property
    def _written(self) -> set[str]:
        with suppress(OSError):
            return set(self._list.read_text(errors="replace").split())
        return set()
