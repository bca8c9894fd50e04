import shutil
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support import jpegs, pillow_jpeg, quiet_trainer
from vcm_lightning.codecs import Jpeg
from vcm_lightning.datamodules import Augmentation, ClassificationData, loaders
from vcm_lightning.datamodules.samplers import EvaluationSampler, TrainingSampler
from vcm_lightning.datamodules.targets import BoxTarget, ClassTarget, MaskTarget
from vcm_lightning.datasets.listing import Boxes
from vcm_lightning.datasets.synthetic import DEFECTS
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule
from vcm_lightning.models.batch import FRESH_VIEW, Request
from vcm_lightning.pipelines.qualities import training_qualities
from vcm_lightning.predictors.spec import ModelSpec

CARD = ModelSpec("classification", "cnn3", DEFECTS, (48, 48), (0.5,), (0.25,))

CLASS = ClassTarget(np.array(0))


@pytest.mark.parametrize("threads", [1, 3])
def test_pixels_and_bits_are_pillows(defects, threads):
    data = ClassificationData(defects)
    batch = data.dataset(CARD, threads).load([Request(i, jpegs(30, 5, -1)) for i in range(7)])
    for place, sample in enumerate(data.catalogue.listing.samples[:7]):
        for version, quality in enumerate((30, 5)):
            pixels, bits = pillow_jpeg(sample.path, quality)
            assert np.array_equal(batch.images[version, place, ..., 0], pixels)
            assert batch.bits[version, place] == bits
        assert np.array_equal(batch.images[2, place, ..., 0], Image.open(sample.path))


def test_the_codec_comes_between_the_senders_resize_and_the_receivers(defects, tmp_path):
    data = ClassificationData(defects, send_size=24)
    batch = data.dataset(replace(CARD, input_size=(60, 60)))[Request(0, jpegs(20))]
    source = Image.open(data.catalogue.listing.samples[0].path)
    source.resize((24, 24), Image.BILINEAR).save(tmp_path / "sent.png")
    pixels, bits = pillow_jpeg(tmp_path / "sent.png", 20)
    assert (batch.bits.item(), batch.pixels.item()) == (bits, 24 * 24)
    received = Image.fromarray(pixels).resize((60, 60), Image.BILINEAR)
    assert np.array_equal(batch.images[0, 0, ..., 0], received)


def test_labels_follow_the_models_class_order(defects):
    dataset = ClassificationData(defects).dataset(replace(CARD, classes=DEFECTS[::-1]))
    assert dataset[Request(0, jpegs(-1))].targets.item() == 3


def test_a_file_is_decoded_once_until_it_changes(defects, tmp_path, monkeypatch):
    root = shutil.copytree(defects, tmp_path / "data")
    Image.new("L", (48, 48), 3).save(root / "crazing" / "crazing_0.png")
    reads, read = [], PixelRule.read
    monkeypatch.setattr(PixelRule, "read", lambda *args: reads.append(args) or read(*args))

    def first_pixel():
        return ClassificationData(root).dataset(CARD)[Request(0, jpegs(30, -1))].images[1].max()

    assert (first_pixel(), first_pixel(), len(reads)) == (3, 3, 1)
    Image.new("L", (48, 48), 9).save(root / "crazing" / "crazing_0.png")
    assert first_pixel() == 9


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [(7, [7]), ([9, 3], [9, 3]), ("5..7", [5, 6, 7]), ("high", [96]), ("mixed", range(5, 71))],
)
def test_ways_to_name_the_training_quality(chosen, expected):
    assert training_qualities(chosen, Jpeg()) == list(expected)


@pytest.mark.parametrize("chosen", [0, -1, 101, "5..200", "best", []])
def test_a_quality_that_is_none_is_refused(chosen):
    with pytest.raises(VcmError, match="quality"):
        training_qualities(chosen, Jpeg())


@given(st.integers(1, 30), st.integers(1, 4), st.sampled_from([1, 3]))
def test_the_ranks_together_see_what_one_rank_sees(count, ranks, repeats):
    def seen(ranks):
        arguments = np.arange(count), lambda: (2, (5, 6, 7), 0), repeats, False, 0, ranks
        return Counter(r for n in range(ranks) for r in TrainingSampler(*arguments, n) if r.counted)

    assert seen(ranks) == seen(1)
    assert len({(request.image, request.points) for request in seen(1)}) == count * repeats
    samplers = [EvaluationSampler(np.arange(count), lambda: (5,), ranks, n) for n in range(ranks)]
    assert sorted(r.image for s in samplers for r in s if r.counted) == list(range(count))
    assert len({len(list(sampler)) for sampler in samplers}) == 1


@given(st.integers(0, 2**32), st.sampled_from([0, 30]), st.sampled_from([None, (20, 90)]))
def test_a_mask_moves_with_its_image(seed, rotate, crop):
    mask = np.arange(6, dtype=np.int16).reshape(2, 3).repeat(30, 0).repeat(30, 1)
    augmentation = Augmentation(True, True, rotate, (0.6, 1.7), crop)
    image, view = augmentation.apply((40 * mask).astype(np.uint8), target := MaskTarget(mask), seed)
    moved = target.values
    assert view == FRESH_VIEW
    assert (image == 40 * moved)[moved >= 0].mean() > 0.75  # The rest is blended edges.


@given(st.integers(0, 2**32), st.sampled_from([0, 30]), st.sampled_from([None, (50, 40)]))
def test_a_box_moves_with_its_image(seed, rotate, crop):
    image = np.zeros((60, 90), np.uint8)
    image[22:34, 30:55] = 255
    flags, corners = np.array([False, True]), np.array([[30.0, 22, 55, 34], [0, 0, 9, 9]])
    target = BoxTarget(Boxes((90, 60), corners, np.array([1, 0]), flags, flags, np.ones(2)))
    changed, _ = Augmentation(True, True, rotate, (0.8, 1.3), crop).apply(image, target, seed)
    rows, columns = np.nonzero(changed > 127)
    assert len(target.values) == 1 or len(rows) < 100  # Never the crowd; dropped if mostly gone.
    for *box, _, label in target.values:
        left, top, right, bottom = np.multiply(box, changed.shape[::-1] * 2)
        bright = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        if rotate and (0 in box or 1 in box):  # The corner that set an edge may be cut off.
            assert (np.subtract(bright, [left, top, right, bottom]) * [1, 1, -1, -1] > -2).all()
        else:
            assert [left, top, right, bottom] == pytest.approx(bright, abs=2)
        assert label == 1


def test_each_flip_has_a_view_number_of_its_own():
    image, flips = np.arange(4, dtype=np.uint8).reshape(2, 2), Augmentation(True, True)
    views = [flips.apply(image, CLASS, seed) for seed in range(40)]
    assert len({(view, changed.tobytes()) for changed, view in views}) == flips.view_count == 4
    assert {view for *_, view in views} == {0, 1, 2, 3}


def test_the_sharp_share_is_left_unresampled():
    image = np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)
    augmentation = Augmentation(rotate=20, zoom=(1.1, 1.2), sharp=0.25)
    same = [np.array_equal(augmentation.apply(image, CLASS, s)[0], image) for s in range(400)]
    assert np.mean(same) == pytest.approx(0.25, abs=0.06)


def test_workers_keep_no_more_batches_waiting_than_the_limit(defects, monkeypatch):
    data = ClassificationData(defects, batch_size=1)
    data.trainer = quiet_trainer(defects)
    monkeypatch.setattr(data, "_model", lambda: SimpleNamespace(spec=CARD))
    monkeypatch.setattr(loaders.Loaders, "on_cpu", False)
    monkeypatch.setattr(loaders, "cores_each", lambda ranks: 64)
    assert data.train_dataloader().num_workers == 16
    monkeypatch.setattr(loaders, "MOST_WAITING_BYTES", 4 * 48 * 48)
    loader = data.train_dataloader()
    assert loader.num_workers * loader.prefetch_factor == 4
