"""Held-out images tell nothing to a model that has only learnt its training images by heart."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support import vcm
from vcm_lightning.datamodules import ClassificationData
from vcm_lightning.datasets.lookalikes import find_lookalikes, thumbnail


def scene(random, side=48):
    coarse = Image.fromarray(random.integers(40, 216, (10, 10), np.uint8))
    return np.asarray(coarse.resize((side + 2, side + 2), Image.Resampling.BICUBIC))


def frame_of(scene, random):
    """Shifted by up to a pixel, with noise and another exposure."""
    top, left = random.integers(2, size=2)
    shifted = scene[top : top + 48, left : left + 48] * random.uniform(0.9, 1.1)
    return (shifted + random.normal(0, 3, shifted.shape)).clip(0, 255).astype(np.uint8)


def test_the_frames_of_a_scene_share_a_split_whatever_their_names(tmp_path):
    random, scene_of = np.random.default_rng(0), {}
    for number in range(24):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        picture = scene(random)
        for _ in range(6):
            name = random.bytes(8).hex() + ".png"
            Image.fromarray(frame_of(picture, random)).save(folder / name)
            scene_of[f"{folder.name}/{name}"] = number
    data = ClassificationData(tmp_path).catalogue
    scenes = [{scene_of[data.names[index]] for index in split} for split in data.splits.values()]
    assert sum(map(len, scenes)) == 24 and min(map(len, scenes)) > 1


def test_look_alikes_are_found_among_thousands_and_others_stay_apart():
    random = np.random.default_rng(0)
    scenes = [scene(random) for _ in range(1000)]
    frames = [frame_of(picture, random) for picture in scenes * 3]
    firsts = find_lookalikes(list(map(thumbnail, frames)), [0] * 3000).reshape(3, 1000)
    assert (firsts == np.arange(1000)).mean() > 0.98
    assert (firsts % 1000 == np.arange(1000)).all()


def numbers(data, split):
    return {int(data.names[index].split("_")[1][:-4]) for index in data.splits[split]}


def test_numbered_images_are_held_out_from_the_end(defects):
    data = ClassificationData(defects).catalogue
    assert [min(numbers(data, split)) for split in data.splits] == [0, 10, 12]
    assert min(numbers(ClassificationData(defects, split="random").catalogue, "test")) < 5


@pytest.mark.parametrize(("study", "words"), [("shrink", "the last of"), ("steel", "at random")])
def test_a_study_says_how_it_splits_and_what_the_classes_are(defects, tmp_path, study, words):
    told = vcm(f"study {study} --network cnn3 --dry_run --data", defects, "--out", tmp_path).err
    assert told.startswith("45 train, 6 val, 13 test images in 4 classes")
    assert "Classes: crazing, pitting, scratch, stain." in told and words in told
    assert "too few to show a loss of at most 1 percentage point" in told


def test_weights_are_tested_on_the_split_that_they_were_trained_on(defects, tmp_path):
    data = shutil.copytree(defects, tmp_path / "data")
    places = "--data.root", data, "--trainer.default_root_dir", tmp_path
    vcm("fit --model.network cnn3 --trainer.max_epochs 1 --data.split random", *places).succeeded()
    assert "at random" in vcm("test --ckpt_path last", *places).succeeded().err
