import os
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from vcm_lightning.datasets.catalogue import build_catalogue
from vcm_lightning.datasets.classification import ClassificationFolders
from vcm_lightning.errors import VcmError

TENCH, GOLDFISH, TOILET_PAPER = "n01440764", "n01443537", "n15075141"
FLAT = "val/ILSVRC2012_val_00000001.JPEG", "val/ILSVRC2012_val_00000002.JPEG"


def make(root, *names):
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(root / name, "PNG")
    return root


def read(root):
    listing = ClassificationFolders().read(root)
    return {s.path.name: (listing.classes[s.label], s.split) for s in listing.samples}


def catalogue(root, **options):
    return build_catalogue(root, ClassificationFolders().read(root), **options)


def test_class_folders_as_people_keep_them(tmp_path):
    make(tmp_path, "set/Train/a b/1.PNG", "set/Train/é/deep/2.png", "set/valid/é/3.png")
    make(tmp_path, "set/Train/é/._2.png", "set/test/images/4.png")
    (tmp_path / "set" / "notes.txt").touch()
    assert read(tmp_path) == {
        "1.PNG": ("a b", "train"),
        "2.png": ("é", "train"),
        "3.png": ("é", "val"),
    }
    assert [path.name for path in ClassificationFolders().read(tmp_path).skipped] == [
        "4.png",
        "notes.txt",
    ]


def test_classes_in_file_names(tmp_path):
    make(tmp_path, "Cr_1.bmp", "rolled-in_scale_12.bmp", "cat.3.bmp", "dog (4).bmp", "v2_5.bmp")
    assert {name for name, _ in read(tmp_path).values()} == {
        "Cr",
        "rolled-in_scale",
        "cat",
        "dog",
        "v2",
    }


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["Cr_1.png", "In_1.png", "mystery.png"], "mystery.png: has no class"),
        (["IMG_1.png", "IMG_2.png"], "at least two classes"),
        (["train/a/1.png", "train/b/2.png", "test/A/3.png", "test/B/4.png"], "none of its classes"),
        (FLAT, "needs a label file"),
    ],
)
def test_folders_without_clear_classes_are_refused(tmp_path, names, cause):
    with pytest.raises(VcmError, match=cause):
        read(make(tmp_path, *names))


def test_wordnet_folders_keep_their_imagenet_index(tmp_path):
    found = catalogue(make(tmp_path, f"val/{GOLDFISH}/1.png", f"test/{TOILET_PAPER}/2.png"))
    assert [sample.label for sample in found.listing.samples] == [1, 999]
    assert found.sent_sizes() == [(224, 224)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("imagenet_2012_validation_synset_labels.txt", f"{TOILET_PAPER}\r\n{TENCH}\r\n"),
        ("val.txt", "ILSVRC2012_val_00000001.JPEG 999\nILSVRC2012_val_00000002.JPEG 0\n"),
        ("devkit/ILSVRC2012_validation_ground_truth.txt", "2\n1\n"),
        (
            "LOC_val_solution.csv",
            f"ImageId,PredictionString\nILSVRC2012_val_00000002,{TENCH} 1 2 3 4\n"
            f"ILSVRC2012_val_00000001,{TOILET_PAPER} 1 2 3 4\n",
        ),
    ],
)
def test_imagenets_flat_validation_folder(tmp_path, name, content):
    (make(tmp_path, *FLAT) / "devkit").mkdir()
    synsets = np.array([(1, TENCH), (2, TOILET_PAPER)], [("ILSVRC2012_ID", "O"), ("WNID", "O")])
    savemat(tmp_path / "devkit" / "meta.mat", {"synsets": synsets})
    (tmp_path / name).write_text(content)
    assert [sample.label for sample in ClassificationFolders().read(tmp_path).samples] == [999, 0]


def test_data_is_grey_only_if_every_image_is(tmp_path):
    make(tmp_path, "a/1.png", "b/2.png")
    Image.new("RGB", (8, 8), (9, 9, 9)).save(tmp_path / "a" / "grey.png")
    assert catalogue(tmp_path).rule.grey
    Image.new("RGB", (8, 8), (9, 9, 10)).save(tmp_path / "a" / "colour.png")
    assert not catalogue(tmp_path).rule.grey


def test_twelve_bits_in_sixteen_bit_files_get_one_rule(tmp_path):
    for name, peak in (("a_1.png", 300), ("b_1.png", 4000)):
        Image.fromarray(np.full((8, 8), peak, np.uint16)).save(tmp_path / name)
    assert catalogue(tmp_path).rule.white == 4095


def test_the_fingerprint_follows_the_pixels_and_not_the_place(defects, tmp_path):
    copy = shutil.copytree(defects, tmp_path / "copy")
    assert catalogue(copy).fingerprint == catalogue(defects).fingerprint
    changed = copy / "stain" / "stain_0.png"
    before = changed.stat()
    Image.new("L", (48, 48)).save(changed)
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert catalogue(copy).fingerprint != catalogue(defects).fingerprint


def test_a_test_image_that_is_also_in_training_is_reported(tmp_path):
    make(tmp_path, "train/a/1.png", "train/b/2.png", "test/a/3.png", "val/a/4.png")
    shutil.copy(tmp_path / "train/a/1.png", tmp_path / "test/a/copy.png")
    data = catalogue(tmp_path)
    assert [data.names[index] for index in data.leaks()] == ["test/a/copy.png"]


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["bus/1.png", "train/a_2.png", "train/b_3.png"], ["bus", "train", "train"]),
        (["unpacked/Cr_1.png", "unpacked/In_1.png"], ["Cr", "In"]),
        ([f"{TENCH}/1.png"], [TENCH]),
    ],
)
def test_a_folder_is_a_class_only_where_it_can_be_nothing_else(tmp_path, names, classes):
    assert list(read(make(tmp_path, *names)).values()) == [(name, None) for name in classes]


@pytest.mark.parametrize(
    ("train", "test"),
    [("training_set", "test_set"), ("seg_train", "seg_test"), ("TrainImages", "TestImages")],
)
def test_a_pair_of_split_folders_under_any_usual_name(tmp_path, train, test):
    make(tmp_path, f"{train}/a/1.png", f"{train}/b/2.png", f"{test}/a/3.png")
    assert list(read(tmp_path).values()) == [("a", "train"), ("b", "train"), ("a", "test")]


def test_classes_that_only_sound_like_splits(tmp_path):
    make(tmp_path, "train_station/1.png", "test_tube/2.png")
    assert set(read(tmp_path).values()) == {("train_station", None), ("test_tube", None)}


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["line1/ok/1.png", "line1/bad/2.png", "line2/ok/3.png"], "either level"),
        (["images/1.png", "images/2.png", "masks/1.png", "masks/2.png"], "--task segmentation"),
        (["IMG_1.png", "DSC_2.png"], "camera's prefix"),
    ],
)
def test_folders_and_names_that_are_no_classes_are_refused(tmp_path, names, cause):
    with pytest.raises(VcmError, match=cause):
        read(make(tmp_path, *names))


def test_the_inner_of_two_levels_can_be_the_class(tmp_path):
    make(tmp_path, "line1/ok/1.png", "line1/bad/2.png", "line2/ok/3.png")
    assert ClassificationFolders(class_folder="inner").read(tmp_path).classes == ("bad", "ok")


@pytest.mark.parametrize(
    "table",
    [
        "file,label\nIMG_1.png,ok\nDSC_2.png,bad\n",
        "\ufeffClass;Image ID\r\nok;IMG_1\r\nbad;DSC_2\r\n",
        "photos/IMG_1.png,ok\nphotos/DSC_2.png,bad",
    ],
)
def test_a_flat_folder_takes_its_classes_from_a_table(tmp_path, table):
    (make(tmp_path, "IMG_1.png", "DSC_2.png") / "labels.csv").write_bytes(table.encode())
    assert read(tmp_path) == {"IMG_1.png": ("ok", None), "DSC_2.png": ("bad", None)}


def test_imagenets_own_list_of_validation_images_holds_no_labels(tmp_path):
    (make(tmp_path, *FLAT) / "ImageSets/CLS-LOC").mkdir(parents=True)
    listed = "ILSVRC2012_val_00000001 1\nILSVRC2012_val_00000002 2\n"
    (tmp_path / "ImageSets/CLS-LOC/val.txt").write_text(listed)
    with pytest.raises(VcmError, match="needs a label file"):
        read(tmp_path)


@pytest.mark.parametrize(("low", "high", "hot"), [(0, 1023, 65535), (29_500, 30_010, 30_000)])
def test_deep_data_keeps_its_contrast(tmp_path, low, high, hot):
    ramp = np.linspace(low, high, 32 * 32).astype(np.uint16).reshape(32, 32)
    spotted = ramp.T.copy()
    spotted[5, 5] = hot
    for name, values in (("a_1.png", ramp), ("b_1.png", spotted)):
        Image.fromarray(values).save(tmp_path / name)
    coded = catalogue(tmp_path).rule.read(tmp_path / "a_1.png")
    assert len(np.unique(coded)) > 200 and (np.diff(coded.ravel().astype(int)) >= 0).all()
