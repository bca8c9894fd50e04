"""Layouts and class names."""

import numpy as np
import pytest
from PIL import Image

from vcm_lightning.datasets.segmentation import SegmentationFolders
from vcm_lightning.errors import VcmError


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("VCM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "data"


def write(root, *names, values=(0, 1)):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.array([values], np.uint8)).save(root / name)
    return [root / name for name in names]


def write_cityscapes(root, splits, images="leftImg8bit", labels="gtFine", values=range(34)):
    frames = []
    for split in splits:
        frame = f"{split}/ulm/ulm_{split}_000019"
        frames += write(root, f"{images}/{frame}_leftImg8bit.png")
        for kind in ("labelIds", "instanceIds", "color"):
            write(root, f"{labels}/{frame}_gtFine_{kind}.png", values=values)
    return frames


def first_mask(listing):
    return listing.read_mask(listing.samples[0].label.path)[0].tolist()


@pytest.mark.parametrize(
    "folders",
    [
        ("leftImg8bit", "gtFine"),
        ("leftImg8bit_trainvaltest/leftImg8bit", "gtFine_trainvaltest/gtFine"),
    ],
)
def test_cityscapes(root, folders):
    test, train, val = write_cityscapes(root, ["test", "train", "val"], *folders)
    [extra] = write(root, f"{folders[0]}/train_extra/ulm/ulm_1_2_leftImg8bit.png")
    listing = SegmentationFolders().read(root)
    assert [(s.path, s.split) for s in listing.samples] == [(train, "train"), (val, "val")]
    assert listing.skipped == [test, extra]
    assert SegmentationFolders().inputs(root) == [test, train, extra, val]
    assert (len(listing.classes), listing.classes[0], listing.classes[13]) == (19, "road", "car")
    # The train ids that cityscapesscripts gives to label ids 0 to 33.
    expected = "- - - - - - - 0 1 - - 2 3 4 - - - 5 - 6 7 8 9 10 11 12 13 14 15 - - 16 17 18"
    assert first_mask(listing) == [-1 if id_ == "-" else int(id_) for id_ in expected.split()]


def test_cityscapes_faults(root):
    write_cityscapes(root, ["test"])
    with pytest.raises(VcmError, match="only Cityscapes' test split"):
        SegmentationFolders().read(root)
    write_cityscapes(root, ["val"], values=(7, 34))
    with pytest.raises(VcmError, match=r"val_000019_gtFine_labelIds\.png: has the value 34"):
        SegmentationFolders().read(root)
    assert first_mask(SegmentationFolders(ignore_label=34).read(root)) == [0, -1]
    with pytest.raises(VcmError, match="not its leftImg8bit images"):
        SegmentationFolders().read(root / "gtFine")
    write(root, "leftImg8bit/train/ulm/lost_leftImg8bit.png")
    with pytest.raises(VcmError, match=r"lost_leftImg8bit\.png: has no mask"):
        SegmentationFolders().read(root)


def test_camvid(root):
    for split in ("train", "val", "test"):
        write(root, f"{split}/a.png", f"{split}annot/a.png", values=(0, 10, 11))
    listing = SegmentationFolders().read(root)
    assert [sample.split for sample in listing.samples] == ["test", "train", "val"]
    assert (len(listing.classes), listing.classes[3]) == (11, "road")
    assert first_mask(listing) == [0, 10, -1]
    renamed = SegmentationFolders(classes=list("abcdefghijk")).read(root)
    assert (renamed.classes[3], first_mask(renamed)) == ("d", [0, 10, -1])
    write(root, "valannot/a.png", values=(0, 1, 2, 12))
    with pytest.raises(VcmError, match=r"valannot.a\.png: has the value 12"):
        SegmentationFolders().read(root)


@pytest.mark.parametrize(
    ("image", "mask", "split"),
    [
        ("images/a.jpg", "masks/a.png", None),
        ("Images/a.b.JPG", "Labels/a.b.png", None),
        ("images/train/a.jpg", "annotations/train/a.png", "train"),
        ("validation/images/a.jpg", "validation/labels/a.png", "val"),
        ("unzipped/test/images/day/a.jpg", "unzipped/test/masks/day/a.png", "test"),
        ("img_dir/val/a.jpg", "ann_dir/val/a.png", "val"),
        ("train/a.jpg", "train_masks/a_mask.png", "train"),
        ("images/a_mask.jpg", "masks/a_mask.png", None),
        ("images/label/a.jpg", "masks/label/a.png", None),
    ],
)
def test_plain_layouts(root, image, mask, split):
    image, mask = write(root, image, mask)
    listing = SegmentationFolders().read(root)
    assert [(s.path, s.label.path, s.split) for s in listing.samples] == [(image, mask, split)]
    assert listing.classes == ("0", "1")
    assert SegmentationFolders().inputs(root) == [image]


def test_one_name_in_two_folders_keeps_its_own_mask(root):
    write(root, *(f"{kind}/{day}/a.png" for kind in ("images", "masks") for day in ("mon", "tue")))
    samples = SegmentationFolders().read(root).samples
    assert [sample.label.path.parent.name for sample in samples] == ["mon", "tue"]


def test_an_unlabelled_test_split_and_stray_pictures_are_skipped(root):
    write(root, "train/images/a.png", "train/masks/a.png", "train/masks/._a.png")
    skipped = write(root, "preview.png", "test/images/b.png")
    listing = SegmentationFolders().read(root)
    assert (len(listing.samples), listing.skipped) == (1, skipped)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("images/b.png", r"images.b\.png: has no mask"),
        ("masks/b.png", r"masks.b\.png: has no image"),
        ("images/a.bmp", r"a\.png: has the same name as .*a\.bmp"),
    ],
)
def test_unpaired_files_are_named(root, extra, message):
    write(root, "images/a.png", "masks/a.png", extra)
    with pytest.raises(VcmError, match=message):
        SegmentationFolders().read(root)


def test_a_bare_folder_can_only_be_predicted(root):
    images = write(root, "a.png", "train/b.jpg")
    assert SegmentationFolders().inputs(root) == images
    with pytest.raises(VcmError, match="holds no masks"):
        SegmentationFolders().read(root)


def test_masks_alone_are_refused(root):
    write(root, "masks/a.png")
    with pytest.raises(VcmError, match="no images"):
        SegmentationFolders().inputs(root)
    with pytest.raises(VcmError, match="has no image"):
        SegmentationFolders().read(root)


@pytest.mark.parametrize(
    "text",
    [
        "Straße\ntraffic light",
        "\ufeffStraße \r\n\r\ntraffic light\r\n\r\n",
        "# Our classes\nStraße\ntraffic light\n",
        "1\ttraffic light\n0\tStraße\n",
        '"Straße"\n"traffic light"\n',
        "Straße,0,0,0\ntraffic light,250,170,30\n",
    ],
)
def test_names_come_from_the_file_unless_given(root, text):
    write(root, "images/a.png", "masks/a.png")
    (root / "classes.txt").write_bytes(text.encode())
    listing = SegmentationFolders().read(root)
    assert [listing.classes[index] for index in first_mask(listing)] == ["Straße", "traffic light"]
    assert SegmentationFolders(classes=["a", "b"]).read(root).classes == ("a", "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["crack"]}, "classes: needs at least two"),
        ({"classes": ["a", "a"]}, "'a' is listed more than once"),
        ({"classes": ["1 a", "1 b"]}, "1 is listed more than once"),
        ({"classes": ["a #000000", "b"]}, "'b' has no colour"),
        ({"classes": ["a 0 0 0", "b 300 0 0"]}, "'300 0 0' is not"),
        ({"ignore_label": "void"}, "ignore_label: 'void' is not"),
    ],
)
def test_bad_options(root, options, message):
    write(root, "images/a.png", "masks/a.png")
    with pytest.raises(VcmError, match=message):
        SegmentationFolders(**options).read(root)


def test_cvats_label_map_gives_each_colour_its_name(root):
    write(root, "images/a.png")
    write(root, "masks/a.png", values=((250, 50, 83), (0, 0, 0)))
    labelmap = "# label:color_rgb:parts:actions\nCrack:250,50,83::\nbackground:0,0,0::\n"
    (root / "classes.txt").write_text(labelmap)
    listing = SegmentationFolders().read(root)
    assert [listing.classes[index] for index in first_mask(listing)] == ["Crack", "background"]
