"""Writes one file of each stored format, as this version does. Run it when a format changes.

python -m tests.formats.write_sample STUDY [OPTIONS]
python -m tests.formats.write_sample results|video
"""

import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import numpy as np

from tests.detection_support import write_shapes
from tests.video.support import film
from vcm_lightning import __version__
from vcm_lightning.cli.main import main
from vcm_lightning.codecs import CODECS, Uniform, Vvc
from vcm_lightning.datasets.synthetic import write_defects
from vcm_lightning.features import FeatureCoder

RAMP = np.add.outer(np.arange(21), np.arange(27)).astype(np.uint8)[..., None] * np.uint8([5, 3, 1])
RED = "tests.video.support.Red"
MAPS = np.linspace(-1, 3, 4 * 5 * 6, dtype=np.float32).reshape(4, 5, 6)


def coder(codec):
    return FeatureCoder(codec, b"mine", lambda size: [MAPS.shape])


def write(study, *options):
    write_defects(Path("data"), per_class=40, side=48, strength=4)
    quick = "--network cnn3 --epochs 20 --batch_size 8 --qualities [30,5] --max_drop 50"
    places = "--data data --out sample/study --trainer.precision 32-true"
    assert not main(["study", study, *f"{quick} {places}".split(), *options])
    assert not main(["export", "sample/study", "--out", "sample/bundle"])
    images = [str(path) for path in sorted(Path("data").glob("*/*_0.png"))]
    assert not main(["encode", "sample/bundle", *images, "--out", "sample/sent"])
    with chdir("sample"), Path("answers.jsonl").open("w") as file, redirect_stdout(file):
        assert not main(["decode", "bundle", "sent"])
    shutil.copytree("data", "sample/images", ignore=shutil.ignore_patterns("*[1-9]*"))
    streams = Path("sample/streams")
    streams.mkdir()
    for name, kind in CODECS.items():
        (streams / name).write_bytes(kind().encode(RAMP, kind.scale.high))
    for codec, quality in ((Vvc(), 10), (Uniform(), 8)):
        [stream] = coder(codec).encode_all([([MAPS], (160, 130), quality)])
        (streams / f"{codec.name}.vcf").write_bytes(stream)
    for name in ("scout", "pristine") * (study == "shrink"):
        shutil.rmtree(next(Path("sample/study/runs", name).glob("*/checkpoints")))
    tidy("*.png", "flips.json")


def write_results():
    """What only the steel and the features study store. Their weights are too large to keep."""
    write_defects(Path("data/defects"), per_class=16, side=48, strength=4)
    write_shapes(Path("data/shapes"), 60)
    studies = {
        "steel": "--data data/defects --qualities [30,5] --epochs 8 --batch_size 8",
        "features": "--data data/shapes --network faster_rcnn_resnet18 --model.pretrained false "
        "--pristine_learning_rate 5e-4 --max_epochs 6 --qualities [22,42] --procedures emsfc",
    }
    for name, options in studies.items():
        common = f"--out sample/{name} --trainer.precision 32-true --max_drop 50"
        assert not main(["study", name, *f"{options} {common}".split()])
    tidy("*.ckpt", "test.png", "strip.png")


def write_video():
    clip = str(film(Path("data/yard.mp4"), 200, labels=True))
    study = "study shrink --data data --out sample/study --keyframe_every 3 --max_drop 25"
    assert not main([*study.split(), "--predictor", RED])
    assert not main(["export", "sample/study", "--procedure", "shrink", "--out", "sample/bundle"])
    assert not main(["encode", "sample/bundle", clip, "--out", "sample/sent"])
    with chdir("sample"), Path("answers.jsonl").open("w") as file, redirect_stdout(file):
        assert not main(["decode", "bundle", "sent", "--predictor", RED])
    tidy("*.png")


def write_learned():
    """A bundle with a learned codec and an exported receiver, and streams for it."""
    write_defects(Path("data"), per_class=16, side=48, strength=4)
    study = "study shrink --network cnn3 --codec learned --procedures shrink --budgets 40"
    options = "--data data --out study --batch_size 8 --trainer.precision 32-true"
    assert not main(f"{study} {options}".split())
    assert not main(["export", "study", "--quality", "40", "--out", "sample/bundle"])
    Path("sample/images").mkdir()
    for image in Path("data").glob("*/*_0.png"):
        image.copy_into("sample/images")
    with chdir("sample"):
        assert not main(["encode", "bundle", "images", "--out", "sent"])
        with Path("answers.jsonl").open("w") as file, redirect_stdout(file):
            assert not main(["decode", "bundle", "sent"])


def tidy(*more):
    """Removes what is rebuilt, and what names this machine's folders."""
    for manifest in Path("sample").glob("*/study.json"):
        for pattern in (
            "events.*",
            "*.yaml",
            ".lock",
            "report.html",
            "figures/*",
            "tables/*",
            *more,
        ):
            for path in list(manifest.parent.rglob(pattern)):
                path.unlink()
        manifest.write_text(manifest.read_text().replace(str(Path("data").absolute()), "data"))


if __name__ == "__main__":
    special = {"results": write_results, "video": write_video, "learned": write_learned}.get(
        sys.argv[1]
    )
    target = Path(__file__).absolute().with_name(__version__ + f"-{sys.argv[1]}" * bool(special))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        special() if special else write(*sys.argv[1:])
        shutil.make_archive(str(target), "zip", "sample")
