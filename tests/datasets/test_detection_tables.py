"""The formats that hold many images' boxes in one file: COCO's and Open Images'."""

import json

import pytest

from tests.detection_support import write_blank, write_voc
from vcm_lightning.datasets.detection import DetectionFolders
from vcm_lightning.errors import VcmError

COCO = json.dumps(
    {
        "images": [
            {"id": 7, "file_name": "b.jpg", "width": 40, "height": 30},
            {"id": 8, "file_name": "a.jpg"},
            {"id": 9, "file_name": "absent.jpg"},
        ],
        "annotations": [
            {"id": 1, "image_id": 7, "category_id": 18, "bbox": [2, 4, 18, 6], "area": 50},
            {"id": 2, "image_id": 7, "category_id": 3, "bbox": [0, 0, 40, 30], "iscrowd": 1},
            {"id": 3, "image_id": 7, "category_id": 3, "bbox": [5, 5, 1, 0], "area": 0},
        ],
        "categories": [{"id": 18, "name": "ant"}, {"id": 3, "name": "bee"}],
    }
)
BOXES = (
    "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf\n"
    "a,xclick,/m/2,1,0.25,0.5,0.1,1,1\n"
    "absent,xclick,/m/3,1,0,1,0,1,0\n"
    "a,xclick,/m/2,1,0,1,0,0.5,-1\n"
)


def read(root, **options):
    return DetectionFolders(**options).read(root)


def write_coco(root, folder="val2017", name="annotations/instances_val2017.json", text=COCO):
    for stem in "ab":
        write_blank(root / folder / f"{stem}.jpg")
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(text, encoding="utf-8")


def write_open_images(root, text=BOXES, encoding="utf-8"):
    for stem in "abc":
        write_blank(root / "images" / f"{stem}.jpg")
    (root / "validation-annotations-bbox.csv").write_bytes(text.encode(encoding))


def test_official_coco(tmp_path):
    write_coco(tmp_path, text="\ufeff" + COCO)
    for name in ("captions_val2017", "person_keypoints_val2017", "instances_train2017"):
        (tmp_path / f"annotations/{name}.json").write_text("never read")
    listing = read(tmp_path)
    assert listing.classes == ("bee", "ant")
    assert [(s.path.name, s.split) for s in listing.samples] == [("a.jpg", "val"), ("b.jpg", "val")]
    assert "absent.jpg" in [path.name for path in listing.skipped]
    empty, boxes = (sample.label for sample in listing.samples)
    assert empty.corners.shape == (0, 4)
    assert boxes.corners.tolist() == [[2, 4, 20, 10], [0, 0, 40, 30]]
    assert (boxes.classes.tolist(), boxes.crowd.tolist()) == ([1, 0], [False, True])
    assert boxes.areas.tolist() == [50, 1200]


@pytest.mark.parametrize("name", ["{}/_annotations.coco.json", "annotations/{}.json"])
def test_splits_that_number_their_classes_differently(tmp_path, name):
    swapped = COCO.replace('"ant"', '"x"').replace('"bee"', '"ant"').replace('"x"', '"bee"')
    write_coco(tmp_path, "train", name.format("train"))
    write_coco(tmp_path, "valid", name.format("valid"), swapped)
    listing = read(tmp_path)
    found = [
        (s.path.parent.name, s.split, listing.classes[s.label.classes[0]])
        for s in listing.samples[1::2]
    ]
    assert found == [("train", "train", "ant"), ("valid", "val", "bee")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("18, 6]", "-9, 6]", "b.jpg ends before it starts"),
        ("18, 6]", "18]", "annotation 1: bbox is not"),
        ("18, 6]", "null, 6]", "annotation 1: a value of bbox is missing"),
        ('"area": 50', '"area": -1', "impossible area"),
        ('"category_id": 18', '"category_id": 4', "no category has the id 4"),
        ('"image_id": 7', '"image_id": 1', "no image has the id 1"),
        ('"id": 8', '"id": 7', "two images"),
        ('"file_name"', '"name"', "no 'file_name'"),
        ('"categories"', '"kinds"', "needs 'categories'"),
        ("}]}", "", "not valid JSON"),
        pytest.param("[2, 4", "[" * 100_000, "nested deeper", id="deep"),
    ],
)
def test_a_fault_in_json_names_the_file(tmp_path, old, new, message):
    write_coco(tmp_path, text=COCO.replace(old, new))
    with pytest.raises(VcmError, match=rf"instances_val2017\.json: .*{message}"):
        read(tmp_path)


def test_two_formats_need_a_choice(tmp_path):
    write_coco(tmp_path)
    write_voc(tmp_path / "val2017/a.xml", (40, 30), [("cat", 1, 1, 5, 5)])
    with pytest.raises(VcmError, match=r"both \.json and \.xml"):
        read(tmp_path)
    assert read(tmp_path, annotations="*.xml").classes == ("cat",)


def test_official_open_images(tmp_path):
    write_open_images(tmp_path)
    (tmp_path / "class-descriptions-boxable.csv").write_text("/m/1,Dog\n/m/2,Cat\n/m/3,Tree\n")
    for maker, rows in {"human": "a,/m/1,0\nb,/m/3,0\nb,/m/9,1", "machine": "c,/m/1,0.7"}.items():
        path = tmp_path / f"validation-annotations-{maker}-imagelabels.csv"
        path.write_text(f"ImageID,LabelName,Confidence\n{rows}\n")
    listing = read(tmp_path)
    assert listing.classes == ("Cat", "Dog", "Tree")
    found = [(s.path.stem, s.split, s.label.verified) for s in listing.samples]
    assert found == [("a", "val", (0, 1)), ("b", "val", (2,))]
    assert [s.label.verified for s in read(tmp_path, classes="coco").samples] == [(15, 16), ()]


@pytest.mark.parametrize(
    "text",
    [
        BOXES,
        "\ufeff" + BOXES.replace("\n", "\r\n"),
        "Boxes\n\n" + BOXES.replace(",", ";").replace(".", ",") + ";;;;;;;;\n",
        BOXES.replace(",", "\t").replace("\n", "\t\n"),
    ],
)
def test_csv_as_spreadsheets_save_it(tmp_path, text):
    write_open_images(tmp_path, text)
    listing = read(tmp_path)
    [sample] = listing.samples
    assert listing.classes == ("/m/2", "/m/3")
    assert sample.label.corners.tolist() == [[10, 3, 20, 30], [0, 0, 40, 15]]
    assert (sample.label.crowd.tolist(), sample.label.verified) == ([True, False], None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.25,0.5", "10,20", "a.jpg reaches outside"),
        ("0.25", "left", "line 2: XMin is 'left'"),
        ("0.25", "0,25", "line 2: has 10 cells"),
        (",0.5,-1", "", "line 4: has 7 cells"),
        ("ImageID", "Image", "needs the columns ImageID"),
        ("YMax", "Bottom", "no column YMax"),
        ("absent", "1.23457E+15", "line 3: .*keep it as text"),
        ("absent", "é", "save it as UTF-8"),
        pytest.param("absent", "x" * 10_000, "limit of 10,000", id="long"),
    ],
)
def test_a_fault_in_csv_names_the_file(tmp_path, old, new, message):
    write_open_images(tmp_path, BOXES.replace(old, new), "cp1252")
    with pytest.raises(VcmError, match=rf"bbox\.csv: .*{message}"):
        read(tmp_path)


def test_headings_may_have_spaces_and_descriptions_any_order(tmp_path):
    write_open_images(tmp_path, BOXES.replace("ImageID", "Image ID").replace("XMin", "X Min"))
    (tmp_path / "labels.csv").write_text("Image ID,Label Name,Confidence\na,/m/3,0\n")
    described = tmp_path / "class-descriptions-boxable.csv"
    described.write_text("Display Name,Label Name\nAnt,/m/2\nBee,/m/3\n")
    listing = read(tmp_path)
    assert (listing.classes, listing.samples[0].label.verified) == (("Ant", "Bee"), (0, 1))
    described.write_text("")
    with pytest.raises(VcmError, match=r"boxable\.csv: names no classes"):
        read(tmp_path)
