import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.support import ON_CPU, REPOSITORY, results

FOLDERS = "vcm_lightning", "callbacks", "datamodules", "configs"


def run(*command, **how):
    done = subprocess.run(command, capture_output=True, text=True, **how)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        clutter = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / folder, source / folder, symlinks=True, ignore=clutter)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    return source


def wheel_of(source):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", source.parent, source)
    return next(source.parent.glob("*.whl"))


def git_url_of(source):
    for command in ("init", "add .", "-c user.name=vcm -c user.email= commit -m source"):
        run("git", *command.split(), cwd=source)
    return f"git+{source.as_uri()}"


def test_the_wheel_holds_every_source_file_and_no_other_top_level_name(source):
    expected = {
        "vcm_lightning/" + path.relative_to(source).as_posix().removeprefix("vcm_lightning/")
        for folder in FOLDERS
        for path in (source / folder).rglob("*.*")
    }
    names = zipfile.ZipFile(wheel_of(source)).namelist()
    assert {name for name in names if ".dist-info/" not in name} == expected


@pytest.mark.slow
@pytest.mark.parametrize("packed", [wheel_of, git_url_of])
def test_installed_elsewhere_it_runs_a_study_and_a_shipped_config(
    source, packed, defects, tmp_path
):
    home = tmp_path / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    python, packages = home / "bin/python", next(home.glob("lib/*/site-packages"))
    # It borrows our dependencies. Python reads no further .pth files there, so not the checkout.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    how = {"cwd": tmp_path, "env": {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}}
    alone = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"
    run(python, "-m", "pip", "install", *alone, packed(source), **how)
    shutil.rmtree(source)
    names = {path.name for path in packages.iterdir() if path.suffix != ".dist-info"}
    assert names == {"borrowed.pth", "vcm_lightning"}
    where = run(python, "-c", "import vcm_lightning.configs as c; print(c.FOLDER)", **how)
    assert Path(where.strip()).is_relative_to(packages)

    study = "study steel/cnn3 --procedures augmented --qualities [30,5] --epochs 1 --out study"
    report = run(home / "bin/vcm", *study.split(), *ON_CPU.split(), "--data", defects, **how)
    assert "Compression ratio" in Path(report.strip()).read_text("utf-8")
    assert len(results(tmp_path / "study", split="test", metric="top1")) == 3
    fit = "fit --config procedures/da --model.network cnn3 --trainer.max_epochs 2 --data.workers 1"
    run(home / "bin/vcm", *fit.split(), *ON_CPU.split(), "--data.root", defects, **how)
    assert json.loads(next(tmp_path.glob("lightning_logs/*/fit.json")).read_text())["epochs"] == 2
