"""Finding clips and their labels, and dividing them by time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.video.support import SIZE, film, scene
from vcm_lightning.datasets.detection import DetectionFolders
from vcm_lightning.datasets.unlabelled import ModelFacts
from vcm_lightning.datasets.video import footage
from vcm_lightning.datasets.video.mot import read_mot
from vcm_lightning.datasets.video.parts import Part, divide
from vcm_lightning.datasets.video.sources import holds_video_files
from vcm_lightning.errors import VcmError
from vcm_lightning.results.resampling import stretches_of


def build(root, task="detection", classes=("person", "car"), **more):
    return footage.build_footage(root, DetectionFolders(), task, ModelFacts(classes), **more)


def numbered(folder, count, name="f{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(scene(count), 1):
        Image.fromarray(frame).save(folder / name.format(number))
    return folder


@given(st.lists(st.integers(3, 3000), min_size=1, max_size=8), st.sampled_from([5, 10, 29.97]))
def test_the_splits_never_touch_and_neither_is_empty(counts, fps):
    parts = divide(counts, [fps] * len(counts), [None] * len(counts), 10)
    assert parts["val"] and parts["test"] and not parts["train"]
    assert all(0 <= p.start < p.stop <= counts[p.clip] for p in parts["val"] + parts["test"])
    for val in parts["val"]:
        assert all(test.start > val.stop for test in parts["test"] if test.clip == val.clip)


def test_validation_takes_whole_intervals_and_given_splits_stand():
    assert divide([795], [10], [None], 10)["val"] == [Part(0, 0, 200)]
    parts = divide([9, 9, 9], [1] * 3, ["train", "test", "val"], 10)
    assert parts == {"train": [], "val": [Part(2, 0, 9)], "test": [Part(1, 0, 9)]}


def test_mot_counts_from_one_and_sets_its_distractors_aside(tmp_path):
    lines = (
        "1,1,11,21,10,30,1,1,1",
        "1,2,1,1,5,5,0,7,1",
        "1,3,1,1,5,5,1,3,1",
        "3,1,-4,1,10,5,1,1,0.5",
    )
    (path := tmp_path / "gt.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    first, second, third = read_mot(path, 3, SIZE)
    assert first.corners.tolist() == [[10, 20, 20, 50], [0, 0, 5, 5]]
    assert first.difficult.tolist() == [False, True]
    assert not len(second.corners) and third.corners.tolist() == [[0, 0, 5, 5]]
    path.write_text("1,1,11,21,10,30,1,-4.1,-7.3,0\n")  # MOT15's place in the world.
    assert read_mot(path, 1, SIZE)[0].difficult.tolist() == [False]


@pytest.mark.parametrize(
    "line",
    ["0,1,1,1,5,5", "4,1,1,1,5,5", "1,1,1,1,5", "1,1,1,1,nan,5", "1,1,,1,5,5,1", "1;1;1,5;1;5;5"],
)
def test_a_bad_line_of_mot_is_named(tmp_path, line):
    (path := tmp_path / "gt.txt").write_text(f"1,1,1,1,5,5\n{line}\n")
    with pytest.raises(VcmError, match=r"gt\.txt, line 2"):
        read_mot(path, 3, SIZE)


def test_labels_are_found_beside_one_clip_and_refused_beside_two(tmp_path):
    clip = film(tmp_path / "a.mp4", 20, labels=True)
    assert build(clip).listing.classes == build(tmp_path).listing.classes == ("person",)
    assert build(tmp_path).file_bytes.sum() == clip.stat().st_size
    film(tmp_path / "b.mp4", 20)
    with pytest.raises(VcmError, match="beside several clips"):
        build(clip)
    assert build(tmp_path, reference="pristine").unlabelled


def test_numbered_frames_follow_their_numbers_and_take_any_still_labels(tmp_path):
    frames = numbered(tmp_path / "images", 12)
    assert build(tmp_path, fps=4).names == [f"images/f{n}.png" for n in range(1, 13)]
    (tmp_path / "labels").mkdir()
    (tmp_path / "classes.txt").write_text("person\n")
    for path in frames.iterdir():
        width = int(path.stem[1:]) / 32
        (tmp_path / "labels" / f"{path.stem}.txt").write_text(f"0 0.5 0.5 {width} 0.5\n")
    data = build(tmp_path, fps=4)
    assert [sample.label.areas[0] for sample in data.listing.samples] == [*range(192, 2305, 192)]
    assert data.timeline[-1].tolist() == [0, 2.75, 0.25]


def test_clips_in_class_folders_have_that_class(tmp_path):
    for name in ("left", "right"):
        film(tmp_path / name / "a.mp4", 10)
    data = build(tmp_path, "classification", ("right", "left"))
    labels = [data.listing.classes[sample.label] for sample in data.listing.samples]
    assert labels == ["left"] * 10 + ["right"] * 10


def test_a_stray_video_leaves_images_images_and_a_thumbnail_leaves_video_video(tmp_path):
    film(numbered(tmp_path, 1) / "f1.mp4", 3)
    assert holds_video_files(tmp_path)
    assert not holds_video_files(numbered(tmp_path, 9))


def test_too_much_footage_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(footage, "MOST_FRAMES", 10)
    monkeypatch.setattr(footage.Source, "read", None)
    with pytest.raises(VcmError, match="limit of 10 frames"):
        build(film(tmp_path / "a.mp4", 20))


@pytest.mark.parametrize(("correlated_seconds", "longest"), [(0.1, (2, 4)), (20, (16, 32, 64))])
def test_stretches_grow_for_as_long_as_losses_stay_correlated(correlated_seconds, longest):
    times = np.arange(6000) / 10
    timeline = np.column_stack([0 * times, times, 0 * times + 0.1])
    losses = np.random.default_rng(0).random(6000)[(times // correlated_seconds).astype(int)]
    stretches = stretches_of(timeline, lambda weights: weights @ losses / weights.sum(1))
    assert np.bincount(stretches).max() / 10 in longest
