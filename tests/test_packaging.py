import shutil
import subprocess
import sys
import zipfile

from tests.support import REPOSITORY

FOLDERS = "vcm_lightning", "callbacks", "datamodules", "configs"


def test_the_wheel_holds_every_source_file_and_no_other_top_level_name(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        clutter = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / folder, source / folder, symlinks=True, ignore=clutter)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    expected = {
        "vcm_lightning/" + path.relative_to(source).as_posix().removeprefix("vcm_lightning/")
        for folder in FOLDERS
        for path in (source / folder).rglob("*.*")
    }
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, source], check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected
