"""One output file for each input file, with the same stem, and never on top of another."""

from pathlib import Path

from vcm_lightning.datasets.folders import composed, find_images
from vcm_lightning.errors import VcmError
from vcm_lightning.files import write_bytes
from vcm_lightning.paths import exists, is_folder


def expand(names: list[str], suffixes: frozenset[str]) -> dict[Path, Path]:
    """Each input, and its place among the outputs. A folder's files keep their subfolders."""
    inputs: dict[Path, Path] = {}
    for path in map(Path, names):
        if is_folder(path):
            inputs |= {file: file.relative_to(path) for file in find_images(path, suffixes).images}
        else:
            inputs[path] = Path(path.name)
    return inputs


class Outputs:
    def __init__(self, folder: Path, inputs: dict[Path, Path], overwrite: bool) -> None:
        self.folder, self.inputs, self.overwrite = folder, inputs, overwrite
        self.sources = {path.resolve() for path in inputs}
        self.owners: dict[str, Path] = {}

    def save(self, source: Path, suffix: str, content: bytes) -> str:
        target = self.folder / self.inputs[source].with_suffix(suffix)
        # Some file systems do not tell upper from lower case, nor one way to store é from another.
        owner = self.owners.setdefault(composed(str(target)).casefold(), source)
        if owner != source:
            raise VcmError(f"{source}: not written, as {owner} has the same stem")
        if target.resolve() in self.sources:
            raise VcmError(f"{source}: not written, as {target} is an input; choose another --out")
        if exists(target) and not self.overwrite and target.read_bytes() != content:
            raise VcmError(f"{source}: not written, as {target} exists; --overwrite replaces it")
        write_bytes(target, content, durable=False)
        return str(target)
