import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from tests.detection_support import write_blank, write_shapes, write_voc
from vcm_lightning.datasets.detection import DetectionFolders
from vcm_lightning.datasets.detection.box_classes import COCO_CLASSES, choose_classes
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import read_image

CAT = ("cat", 3, 5, 20, 10)


def pair(root, objects=(CAT,), image="a.jpg", xml="a.xml", size=(40, 30)):
    write_blank(root / image)
    write_voc(root / xml, size, objects)


def read(root, **options):
    return DetectionFolders(**options).read(root)


def test_shapes_fill_their_boxes(tmp_path):
    write_shapes(tmp_path, 16)
    listing = read(tmp_path)
    assert listing.classes == ("disc", "square")
    assert sum(len(sample.label.classes) == 0 for sample in listing.samples) == 2
    for sample in listing.samples:
        image, boxes = read_image(sample.path), sample.label
        for corners, label in zip(boxes.corners, boxes.classes, strict=True):
            rows, columns = np.nonzero(image[..., 0] == (20, 240)[label])
            assert [*corners] == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_official_voc(tmp_path):
    root = tmp_path / "VOCdevkit/VOC2012"
    part = "<difficult>1</difficult><part><name>head</name><bndbox><xmin>9</xmin></bndbox></part>"
    for stem in "abcd":
        objects = [("person", 1, 1, 40, 30, part), CAT]
        pair(root, objects, f"JPEGImages/{stem}.jpg", f"Annotations/{stem}.xml")
        write_blank(root / f"SegmentationClass/{stem}.png")
    (root / "ImageSets/Main").mkdir(parents=True)
    for name, stems in {"trainval": "a\r\nb", "val": "b", "test": "c\n", "cat_val": "d 1"}.items():
        (root / f"ImageSets/Main/{name}.txt").write_text(stems)
    listing = read(tmp_path)
    assert listing.classes == ("cat", "person")
    assert [sample.split for sample in listing.samples] == ["train", "val", "test"]
    assert root / "JPEGImages/d.jpg" in listing.skipped
    boxes = listing.samples[0].label
    assert boxes.corners.tolist() == [[0, 0, 40, 30], [2, 4, 20, 10]]
    assert (boxes.classes.tolist(), boxes.difficult.tolist()) == ([1, 0], [True, False])
    assert (boxes.areas.tolist(), boxes.size, boxes.verified) == ([1200, 108], (40, 30), None)
    assert len(DetectionFolders().inputs(tmp_path)) == 4
    (root / "ImageSets/Main/test.txt").write_text("a")
    with pytest.raises(VcmError, match=r"test\.txt: a is listed for training too"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("image", "xml"), [("{}", "{}"), ("{}/images", "{}/labels"), ("images/{}", "xml/{}")]
)
def test_split_folders_may_repeat_a_name(tmp_path, image, xml):
    for split in ("train", "valid"):
        names = f"{image.format(split)}/a.b.jpg", f"{xml.format(split)}/a.b.xml"
        pair(tmp_path, [(split, 1, 1, 5, 5)], *names)
    found = [(s.path.parent, s.split, *s.label.classes) for s in read(tmp_path).samples]
    assert found == [
        (tmp_path / image.format("train"), "train", 0),
        (tmp_path / image.format("valid"), "val", 1),
    ]


def test_pairing_faults(tmp_path):
    pair(tmp_path, image="one/a.jpg")
    write_blank(tmp_path / "two/a.jpg")
    with pytest.raises(VcmError, match=r"a\.xml: 'a' could be"):
        read(tmp_path)
    (tmp_path / "two/a.jpg").unlink()
    write_voc(tmp_path / "copy/a.xml", (40, 30), [CAT])
    with pytest.raises(VcmError, match="annotated in"):
        read(tmp_path)
    write_voc(tmp_path / "b.xml", (40, 30), [CAT])
    with pytest.raises(VcmError, match=r"b\.xml: has no image"):
        read(tmp_path)


def test_slight_overhang_is_cut_and_empty_boxes_are_dropped(tmp_path):
    pair(tmp_path, [("cat", 0, 0, 42, 31), ("cat", 5, 5, 4, 9)], size=(0, 0))
    assert read(tmp_path).samples[0].label.corners.tolist() == [[0, 0, 40, 30]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (">20<", ">1<", "ends before it starts"),
        (">20<", ">43<", "outside the 40×30 image"),
        (">20<", ">nan<", "not a finite number"),
        (">20<", ">2,5<", "object 1's xmax is '2,5'"),
        ("<xmax>20</xmax>", "", "xmax is missing"),
        (">cat<", "> <", "has no name"),
        (">40<", ">80<", "is 80×30, but it is 40×30"),
        ("</annotation>", "", "not valid XML"),
        ("<annotation>", '<!DOCTYPE a [<!ENTITY b "c">]><annotation>', "entities"),
        ("<annotation>", '<!DOCTYPE a [<!ATTLIST a b CDATA "c">]><annotation>', "attributes"),
        ("<size>", "<a>" * 40, "limit of 32"),
        pytest.param("<size>", " " * 8_000_000, "limit of 8 MB", id="huge"),
    ],
)
def test_a_fault_names_its_file(tmp_path, old, new, message):
    pair(tmp_path)
    path = tmp_path / "a.xml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(VcmError, match=rf"a\.xml: .*{message}"):
        read(tmp_path)


def test_pascal_text(tmp_path):
    mark = "# Compatible with PASCAL Annotation Version 1.00\n"
    write_blank(tmp_path / "PNGImages/a.png")
    (tmp_path / "readme.txt").write_text("Files begin as below.\n" * 20 + mark)
    (tmp_path / "a.txt").write_text(
        f"{mark}Image size (X x Y x C) : 40 x 30 x 3\n"
        'Bounding box for object 1 "walker" (Xmin, Ymin) - (Xmax, Ymax) : (3, 5) - (20, 10)\n'
    )
    listing = read(tmp_path)
    assert listing.classes == ("walker",)
    assert listing.samples[0].label.corners.tolist() == [[2, 4, 20, 10]]


def turned(path, orientation):
    """Writes a 40×30 image with `CAT` in white, and gives its upright size and box."""
    pixels, exif = np.zeros((30, 40), np.uint8), Image.Exif()
    pixels[4:10, 2:20] = 255
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(path, exif=exif, quality=95)
    shown = read_image(path)
    rows, columns = np.nonzero(shown > 128)
    return shown.shape[::-1], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_boxes_follow_the_exif_orientation(tmp_path, orientation, suffix):
    size, box = turned(tmp_path / f"a.{suffix}", orientation)
    on_upright = ("cat", box[0] + 1, box[1] + 1, *box[2:])
    for frame, stated, entry in (("stored", (40, 30), CAT), ("upright", size, on_upright)):
        write_voc(tmp_path / "a.xml", stated, [entry])
        if orientation < 5:  # The size cannot tell.
            with pytest.raises(VcmError, match="drawn_on"):
                read(tmp_path)
        boxes = read(tmp_path, drawn_on=frame if orientation < 5 else None).samples[0].label
        assert (boxes.size, boxes.corners.tolist()) == (size, [box])


def test_a_plain_png_is_not_decoded(tmp_path, monkeypatch):
    pair(tmp_path, image="a.png")
    monkeypatch.setattr(PngImagePlugin.PngImageFile, "load", None)
    assert read(tmp_path).samples[0].label.size == (40, 30)


def test_classes_select_rename_and_merge(tmp_path):
    pair(tmp_path, [(name, 1, 1, 5, 5) for name in ("Tabby_cat", "kitten", "dog", "tree")])
    listing = read(tmp_path, classes=["dog", "cat = tabby cat | kitten"])
    assert listing.classes == ("dog", "cat")
    assert listing.samples[0].label.classes.tolist() == [1, 1, 0]


def test_names_that_look_the_same_are_one_class():
    found = ["A", "a", "caf\xe9 table", "cafe\u0301\xa0table"]
    assert list(choose_classes(found, None)[1].values()) == [0, 1, 2, 2]
    assert choose_classes(found, ["a", "A"])[1] == {"a": 0, "A": 1}


def test_other_sets_names_meet_cocos():
    found = ["Computer mouse", "Mouse", "Tree", "aeroplane", "cell_phone", "pottedplant"]
    classes, indices = choose_classes(found, "coco")
    assert len(classes) == 80
    assert {name: COCO_CLASSES[index] for name, index in indices.items()} == {
        "Computer mouse": "mouse",
        "aeroplane": "airplane",
        "cell_phone": "cell phone",
        "pottedplant": "potted plant",
    }


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        (["dnet"], "no 'dnet'; its nearest are dent"),
        (["dent", "dent"], "more than once"),
        (["dent", "flaw=dent"], "two classes"),
        ("coco", "selects none"),
    ],
)
def test_a_wrong_choice_of_classes(chosen, message):
    with pytest.raises(VcmError, match=message):
        choose_classes(["dent", "rust"], chosen)


def test_vocs_lists_tell_frames_of_one_name_apart_by_their_folders(tmp_path):
    (tmp_path / "ImageSets/Main").mkdir(parents=True)
    for split, belt in (("train", "belt_a"), ("val", "belt_c")):
        pair(tmp_path, image=f"JPEGImages/{belt}/0.jpg", xml=f"Annotations/{belt}/0.xml")
        (tmp_path / f"ImageSets/Main/{split}.txt").write_text(f"{belt}/0\n")
    found = [(sample.path.parent.name, sample.split) for sample in read(tmp_path).samples]
    assert found == [("belt_a", "train"), ("belt_c", "val")]
