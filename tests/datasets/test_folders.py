"""Folders as people have them, read for each of the three tasks."""

import os
import shutil
import unicodedata
from functools import partial

import numpy as np
import pytest
from PIL import Image

from tests.detection_support import write_voc
from vcm_lightning.datasets.catalogue import build_catalogue
from vcm_lightning.datasets.classification import ClassificationFolders
from vcm_lightning.datasets.detection import DetectionFolders
from vcm_lightning.datasets.segmentation import SegmentationFolders
from vcm_lightning.errors import VcmError

composed, decomposed = (partial(unicodedata.normalize, form) for form in ("NFC", "NFD"))
LATIN_1 = os.fsdecode(b"caf\xe9")


class Data:
    """A data set of one task, with the classes a and b."""

    def __init__(self, root, reader):
        self.root, self.reader, self.count = root, reader, 0

    def add(self, split, name, kind="a", image=None, label_stem=None):
        self.count += 1
        image = image or Image.new("L", (8, 6), self.count)
        by_folder = self.reader is ClassificationFolders
        path = self.root / split / (kind if by_folder else "images") / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, "TIFF")
        label = self.root / split / "labels" / (label_stem or path.stem)
        if self.reader is SegmentationFolders:
            label.parent.mkdir(exist_ok=True)
            Image.new("L", image.size, "ab".index(kind)).save(f"{label}.PNG")
        elif self.reader is DetectionFolders:
            write_voc(label.with_name("new.xml"), image.size, [(kind, 1, 1, 4, 4)])
            label.with_name("new.xml").rename(f"{label}.XML")
        return path

    def read(self):
        return build_catalogue(self.root, self.reader().read(self.root))


@pytest.fixture(params=[ClassificationFolders, SegmentationFolders, DetectionFolders])
def data(request, tmp_path):
    data = Data(tmp_path / "my data", request.param)
    data.first = data.add("Train", "1.png")
    data.add("Train", "2.png", "b")
    return data


def test_clutter_is_ignored_and_other_files_are_counted(data):
    for folder in ("__MACOSX/Train/a", "$RECYCLE.BIN/S-1-5", ".ipynb_checkpoints"):
        (data.root / folder).mkdir(parents=True)
        shutil.copy(data.first, data.root / folder)
    for folder in (data.root, *data.root.glob("Train/*")):
        for name in (".DS_Store", "._1.png", "._1.xml", "Thumbs.db", "desktop.ini", "Icon\r"):
            (folder / name).write_bytes(b"\0\5\26\7")
    (data.first.parent / "3.heic").touch()
    (data.root / "notes.txt").write_bytes(b"caf\xe9")
    found = data.read()
    assert len(found.names) == 2
    assert sorted(path.name for path in found.listing.skipped) == ["3.heic", "notes.txt"]


@pytest.mark.parametrize("name", ["a b .JPG", "裂纹 שלום.Tiff", "-=1+1.png", f"{LATIN_1}.png"])
def test_any_name(data, name):
    path = data.add("valid", name)
    found = data.read()
    assert [found.listing.samples[index].path for index in found.splits["test"]] == [path]


def test_an_image_meets_its_label_however_accents_are_stored(data):
    data.add("Train", decomposed("é.png"), label_stem=composed("é"))
    data.add("Train", composed("ガ.png"), label_stem=decomposed("ガ"))
    assert len(data.read().names) == 4


def test_links_are_followed_and_those_that_lead_nowhere_are_counted(data, tmp_path):
    for place in (data.first, data.add("validation", "3.png").parent):
        place.symlink_to(place.rename(tmp_path / place.name))
    links = {"gone": "nowhere", "gone.txt": "nowhere", "self": "self", "back": ".", "up": ".."}
    for name, target in links.items():
        (data.root / name).symlink_to(target)
    found = data.read()
    assert len(found.names) == 3
    assert sorted(path.name for path in found.listing.skipped) == sorted(links)


@pytest.mark.parametrize("target", ["nowhere", "1.png"])
def test_a_broken_link_in_place_of_an_image_is_named(data, target):
    data.first.unlink()
    data.first.symlink_to(target)
    with pytest.raises(VcmError, match=r"1\.png: "):
        data.read()


def test_sizes_modes_and_depths_mix(data):
    for number, mode in enumerate(["1", "P", "LA", "RGBA", "CMYK"]):
        data.add("Train", f"mode {mode}.tif", image=Image.new(mode, (9 + number, 7)))
    data.add("test", "deep.tif", image=Image.fromarray(np.full((5, 20), 4000, np.uint16)))
    found = data.read()
    sent = [found.rule.read(sample.path) for sample in found.listing.samples]
    assert [image.shape[1::-1] for image in sent] == found.sizes
    assert sent[found.splits["test"][0]].max() == 4000 // 16


def test_a_copy_of_a_test_image_is_found_in_training_and_in_validation(data):
    images = [Image.new("L", (8, 6), 100 + number) for number in range(8)]
    for number, image in enumerate(images):
        data.add("Train", f"x{number}.png", image=image)
        data.add("test", f"y{number}.png", image=image)
    data.add("test", "fresh.png")
    found = data.read()
    assert any("/x" in found.names[index] for index in found.splits["val"])
    assert len(found.leaks()) == 8


@pytest.fixture
def classes(tmp_path):
    data = Data(tmp_path, ClassificationFolders)

    def read(*folders):
        for folder in folders:
            data.add(folder.split("/")[0], "x_1.png", folder.split("/")[1])
        return data.read().listing.classes

    return read


def test_a_class_is_one_however_its_accents_are_stored(classes):
    folders = "train/a", decomposed("train/é"), composed("test/é"), decomposed("train/ü")
    assert set(classes(*folders)) == {"a", composed("é"), decomposed("ü")}


def test_a_class_may_be_absent_from_a_split(classes):
    assert classes("train/a", "train/A", "val/a", "val/c", "test/A") == ("A", "a", "c")


@pytest.mark.parametrize(
    ("folder", "message"),
    [("test/Dog", "'Dog' in one split and 'dog'"), ("val/images", "none of its classes")],
)
def test_classes_that_cannot_meet_trainings_are_refused(classes, folder, message):
    with pytest.raises(VcmError, match=message):
        classes("train/cat", "train/dog", "test/cat", folder)


def test_vocs_lists_meet_names_however_accents_are_stored(tmp_path):
    data = Data(tmp_path, DetectionFolders)
    data.add("", decomposed("é.png"))
    (tmp_path / "ImageSets" / "Main").mkdir(parents=True)
    (tmp_path / "ImageSets" / "Main" / "val.txt").write_bytes(composed("é").encode())
    assert [sample.split for sample in data.read().listing.samples] == ["val"]


def test_the_file_of_class_names_is_found_in_any_case_and_is_not_skipped(tmp_path):
    data = Data(tmp_path, SegmentationFolders)
    data.add("", "1.png", "b")
    data.add("", "2.png")
    (tmp_path / "Classes.TXT").write_text("steel\ncrack\n")
    listing = data.read().listing
    assert (listing.classes, listing.skipped) == (("steel", "crack"), [])
