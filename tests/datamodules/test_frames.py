"""The cache of pixels, and the other short cuts of the loader, change no answer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from tests.support import jpegs
from vcm_lightning.codecs import Jpeg, create_codec
from vcm_lightning.datamodules import Augmentation, ClassificationData, SegmentationData, dataset
from vcm_lightning.datamodules.shared_memory import through_shared_memory
from vcm_lightning.datasets import survey
from vcm_lightning.imaging import images
from vcm_lightning.models.batch import Request
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.system import slots
from vcm_lightning.system.hardware import START_METHOD

CARD = ModelSpec("classification", "cnn3", ("a", "b"), (40, 30), (0.5,) * 3, (0.25,) * 3)
SCENES = replace(CARD, classes=("red", "green", "blue"), input_size=None)
EVERY = [Request(index, jpegs(30, -1)) for index in range(8)]
OPEN_FILES = Path("/proc/self/fd")


@pytest.fixture
def photographs(tmp_path, monkeypatch):
    """Eight of mixed sizes, of which the second is grey and the third is stored on its side."""
    monkeypatch.setenv("VCM_CACHE_DIR", str(tmp_path / "cache"))
    random = np.random.default_rng(0)
    for number in range(8):
        path = tmp_path / "data" / "ab"[number // 4] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(random.integers(256, size=(110, 120 + number, 3), dtype=np.uint8))
        exif = Image.Exif()
        exif[0x112] = 6 if number == 2 else 1
        picture.convert("L" if number == 1 else "RGB").save(path, exif=exif)
    return tmp_path / "data"


def assert_same(first, second):
    torch.testing.assert_close(first[:-2], second[:-2], rtol=0, atol=0)
    assert first.points == second.points


@pytest.mark.parametrize("options", [{}, {"send_size": 64}, {"grey": True}])
def test_the_first_reading_fills_the_cache(photographs, monkeypatch, options):
    data = ClassificationData(photographs, **options)
    assert data.catalogue
    with monkeypatch.context() as patch:
        patch.setattr(images, "read_image", None)
        cached = data.dataset(CARD).load(EVERY)
    monkeypatch.setenv("VCM_CACHE_GB", "0")
    assert_same(cached, data.dataset(CARD).load(EVERY))


def test_a_wrong_guess_that_all_is_grey_costs_no_colour(photographs):
    for path in sorted(photographs.rglob("*.png")):
        if path.stem != "3":
            Image.open(path).convert("L").save(path)
    batch = ClassificationData(photographs).dataset(replace(CARD, input_size=None))[EVERY[3]]
    assert np.array_equal(batch.images[1, 0], Image.open(photographs / "a" / "3.png"))


def test_one_coloured_pixel_makes_an_image_colour():
    image = np.zeros((40, 40, 3), np.uint8)
    assert survey._is_grey(image)
    image[5, 7, 2] = 1
    assert not survey._is_grey(image)


def test_a_changed_mask_is_noticed_though_its_image_is_the_same(tmp_path):
    def seen(mask):
        for kind, pixels in (("images", np.zeros((1, 2), np.uint8)), ("masks", np.uint8([mask]))):
            if kind == "masks" or not (tmp_path / kind).exists():
                (tmp_path / kind).mkdir(exist_ok=True)
                Image.fromarray(pixels).save(tmp_path / kind / "0.png")
        spec = replace(SCENES, classes=("0", "1"))
        return SegmentationData(tmp_path).dataset(spec)[EVERY[0]].targets.ravel().tolist()

    assert (seen([0, 1]), seen([1, 0])) == ([0, 1], [1, 0])


@pytest.mark.parametrize("order", [1, -1])
def test_a_crop_reads_only_its_rows(scenes, tmp_path, monkeypatch, order):
    monkeypatch.setenv("VCM_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(slots, "_BLOCK", 100)
    data = SegmentationData(scenes, augmentation=Augmentation(flip=True, crop=(20, 8)))
    crops = data.dataset(replace(SCENES, classes=SCENES.classes[::order]))
    requests = [request._replace(seed=request.image) for request in EVERY]
    decoded = crops.load(requests)
    checked, checks = [], slots._checks
    monkeypatch.setattr(slots, "_checks", lambda part: checked.append(len(part)) or checks(part))
    assert_same(crops.load(requests), decoded)
    assert sum(checked) < len(requests) * 64 * 48 * 4 / 4
    brightest, labelled = decoded.images[1].argmax(-1), decoded.targets >= 0
    assert decoded.targets[labelled].equal((brightest if order == 1 else 2 - brightest)[labelled])


def test_large_images_are_coded_a_few_at_a_time(photographs, monkeypatch):
    coded = ClassificationData(photographs).dataset(CARD)
    together, runs, encode = coded.load(EVERY), [], dataset.deliver
    monkeypatch.setattr(dataset, "MOST_PIXELS_AT_ONCE", 30_000)
    monkeypatch.setattr(
        dataset, "deliver", lambda jobs, cache: runs.append(len(jobs) // 2) or encode(jobs)
    )
    assert_same(coded.load(EVERY), together)
    assert runs == [3, 3, 2]


class Inverting(Jpeg):
    def decode(self, stream):
        return 255 - super().decode(stream)


@pytest.mark.parametrize("codec", ["jpeg", "webp", Inverting()])
@pytest.mark.parametrize(("grey", "planes"), [(False, 3), (False, 1), (True, 3)])
def test_the_network_sees_what_a_receiver_would(photographs, codec, grey, planes):
    spec, codec = replace(CARD, mean=(0.5,) * planes, std=(0.5,) * planes), create_codec(codec)
    rule = images.PixelRule(grey)
    decoded = codec.decode(codec.encode(rule.read(photographs / "a" / "0.png"), 30))
    data = ClassificationData(photographs, codec, grey=grey)
    batch = data.dataset(spec)[Request(0, (data.point_at(30),))]
    expected = spec.receive(images.with_planes(decoded, rule.planes))
    assert np.array_equal(batch.images[0, 0], expected)


@pytest.mark.skipif(not OPEN_FILES.is_dir(), reason="counts open files")
def test_a_batch_from_a_worker_is_the_same_and_its_small_parts_hold_no_memory(photographs):
    coded = ClassificationData(photographs).dataset(replace(CARD, input_size=(99, 99)))
    kept = []
    worker = {"num_workers": 1, "multiprocessing_context": START_METHOD}
    for batch in DataLoader(
        coded, 8, sampler=EVERY * 30, collate_fn=through_shared_memory, **worker
    ):
        assert_same(batch, coded.load(EVERY))
        batch.images[0] = 0
        kept.append((batch.bits, len(list(OPEN_FILES.iterdir()))))
    assert kept[-1][1] < kept[0][1] + 10
