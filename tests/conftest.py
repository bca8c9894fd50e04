import os

# Before torch and the hub's client read them. Child processes inherit them too.
os.environ.update(OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from tests.detection_support import write_shapes
from tests.support import REPOSITORY, vcm
from vcm_lightning.datasets.synthetic import write_defects

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not os.environ.get("VCM_SLOW"):
        pytest.skip("slow: make test-slow runs it")


@pytest.fixture(scope="session", autouse=True)
def private_surroundings(tmp_path_factory):
    """A cache of the tests' own, and a path on which child processes find `tests.support`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VCM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PYTHONPATH", str(REPOSITORY), prepend=os.pathsep)
        yield


@pytest.fixture(scope="session")
def defects(tmp_path_factory):
    """64 grey images of 48×48 in four class folders: 45 train, 6 val and 13 test."""
    folder = tmp_path_factory.mktemp("defects")
    write_defects(folder, per_class=16, side=48, strength=4)
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Colour images of 64×48 with masks of three classes and an ignored edge: 6, 3 and 3."""
    folder, random = tmp_path_factory.mktemp("scenes"), np.random.default_rng(0)
    colours = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200]])
    for number, split in enumerate(["train"] * 6 + ["val"] * 3 + ["test"] * 3):
        mask = random.integers(3, size=(3, 4)).repeat(16, 0).repeat(16, 1).astype(np.uint8)
        image = (colours[mask] + random.integers(-40, 40, (48, 64, 3))).astype(np.uint8)
        mask[:2] = 255
        for kind, pixels in (("images", image), ("masks", mask)):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / kind / split / f"{number}.png")
    (folder / "classes.txt").write_text("red\ngreen\nblue\n")
    return folder


@pytest.fixture(scope="session")
def trained(defects, tmp_path_factory):
    """The checkpoint of a CNN3 that has had a few epochs on `defects`."""
    folder = tmp_path_factory.mktemp("trained")
    vcm(
        "fit --config procedures/baseline --model.network cnn3 --model.learning_rate 3e-3",
        "--data.batch_size 8 --trainer.max_epochs 25 --data.root",
        defects,
        "--trainer.default_root_dir",
        folder,
    ).succeeded()
    return next(folder.rglob("last.ckpt"))


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """60 images of 64×48 with boxes of two classes in VOC XML, and some without."""
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, 60)
    return folder


@pytest.fixture(scope="session")
def detector(shapes, tmp_path_factory):
    """The checkpoint of a Faster R-CNN that has had a few epochs on `shapes`."""
    folder = tmp_path_factory.mktemp("detector")
    vcm(
        "fit --model Detection --data DetectionData --model.network faster_rcnn_resnet18",
        "--model.pretrained false --model.learning_rate 2e-4 --model.head_factor 10",
        "--model.lr_schedule cosine --trainer.max_epochs 8 --trainer.check_val_every_n_epoch 8",
        *("--data.root", shapes, "--trainer.default_root_dir", folder),
    ).succeeded()
    return next(folder.rglob("last.ckpt"))
