"""Labels as YOLO, CVAT, Roboflow and labelme keep them, and folders that have none."""

import json

import numpy as np
import pytest
from PIL import Image

from vcm_lightning.datasets.classification import ClassificationFolders
from vcm_lightning.datasets.detection import DetectionFolders
from vcm_lightning.datasets.segmentation import SegmentationFolders
from vcm_lightning.datasets.unlabelled import ModelFacts, list_images
from vcm_lightning.errors import VcmError

MASK = np.eye(40, 80, dtype=np.uint8)
LINE, OUTLINE = "1 0.375 0.5 0.25 0.5\n", "1 0.25 0.25 0.5 0.3 0.3 0.75\n"
NAMES = "names:\n  0: bolt\n  1: no\n"
LABELME = {"shapes": [{"label": "no", "shape_type": "rectangle", "points": [[40, 30], [20, 10]]}]}
CVAT = (
    "<annotations><meta><task><labels><label><name>bolt</name></label></labels></task></meta>"
    '<image name="a.jpg" width="80" height="40" subset="Train">{}</image></annotations>'
)
COCO = {
    "categories": [{"id": 0, "name": "parts", "supercategory": "none"}]
    + [{"id": n, "name": name, "supercategory": "parts"} for n, name in ((1, "bolt"), (2, "no"))],
    "images": [{"id": 0, "file_name": "a.jpg"}],
    "annotations": [{"image_id": 0, "category_id": 2, "bbox": [20, 10, 20, 20]}],
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None or isinstance(content, np.ndarray):
            Image.fromarray(MASK * 200 if content is None else content).save(root / name)
        else:
            (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


BOXES = {
    "yolo": ({"images/train/a.jpg": None, "labels/train/a.txt": LINE, "data.yaml": NAMES}, "train"),
    "yolo outline": ({"images/a.jpg": None, "labels/a.txt": OUTLINE, "data.yaml": NAMES}, None),
    "yolo with another machine's paths": (
        {
            "images/day/a.jpg": None,
            "labels/day/a.txt": LINE,
            "set.yaml": NAMES + "val: C:\\work\\images\\day",
        },
        "val",
    ),
    "yolo with a list": (
        {
            "images/a.jpg": None,
            "labels/a.txt": LINE,
            "held.txt": "./images/a.jpg",
            "data.yaml": NAMES + "test: held.txt",
        },
        "test",
    ),
    "roboflow's yolo": (
        {
            "valid/images/a.rf.1.jpg": None,
            "valid/labels/a.rf.1.txt": LINE,
            "README.roboflow.txt": "Hello",
            "data.yaml": "val: ../valid/images\nnames: [bolt, no]",
        },
        "val",
    ),
    "cvat's yolo": (
        {"obj_data/a.jpg": None, "obj_data/a.txt": LINE, "obj.names": "bolt\nno\n"},
        None,
    ),
    "roboflow's coco": ({"test/a.jpg": None, "test/_annotations.coco.json": COCO}, "test"),
    "cvat box": (
        {
            "images/a.jpg": None,
            "annotations.xml": CVAT.format(
                '<box label="no" xtl="20" ytl="10" xbr="40" ybr="30"/><tag label="bolt"/>'
            ),
        },
        "train",
    ),
    "cvat polygon": (
        {
            "images/a.jpg": None,
            "annotations.xml": CVAT.format('<polygon label="no" points="20,10;40,12;24,30"/>'),
        },
        "train",
    ),
    "labelme": ({"a.jpg": None, "a.json": LABELME}, None),
}


@pytest.mark.parametrize("layout", BOXES)
def test_every_format_gives_the_same_box(tmp_path, layout):
    files, split = BOXES[layout]
    listing = list_images(write(tmp_path, files), DetectionFolders(), ModelFacts(("cat",)), None)
    [sample] = listing.samples
    assert listing.classes == (("no",) if layout == "labelme" else ("bolt", "no"))
    assert sample.label.corners.tolist() == [[20, 10, 40, 30]]
    assert (listing.classes[sample.label.classes[0]], sample.split) == ("no", split)


def test_yolo_tells_cameras_apart_and_takes_no_file_for_no_objects(tmp_path):
    files = {f"images/{name}.jpg": None for name in ("north/1", "south/1", "south/2", "west/1")}
    files |= {"labels/north/1.txt": LINE, "labels/south/1.txt": 2 * LINE, "data.yaml": NAMES}
    listing = DetectionFolders().read(write(tmp_path, files))
    assert [len(sample.label.classes) for sample in listing.samples] == [1, 2, 0]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": LINE}, "need a data.yaml"),
        ({"a.txt": LINE + "2 0.5 0.5 0.1 0.1", "data.yaml": NAMES}, "line 2: 2 is not one of"),
        ({"a.txt": "1 30 20 20 20", "data.yaml": NAMES}, "reaches outside"),
        ({"a.json": [{"image": "a.jpg", "annotations": [{"coordinates": {"x": 1}}]}]}, "Create ML"),
        ({"a.xml": '<annotations><track id="0"></track></annotations>'}, "CVAT's XML for video"),
        ({"a.txt": "Car 0.00 0 -1.58" + " 1.5" * 11}, "KITTI"),
        ({"a.tfrecord": "?"}, "TFRecord"),
        ({"annotations.json": "{"}, "not valid JSON"),
    ],
)
def test_labels_that_cannot_be_read_are_never_taken_for_none(tmp_path, files, message):
    root, model = write(tmp_path, {"a.jpg": None} | files), ModelFacts(("cat",))
    with pytest.raises(VcmError, match=message):
        list_images(root, DetectionFolders(), model, None)
    assert list_images(root, DetectionFolders(), model, "pristine").reference == "pristine"


def test_labelmes_previews_are_left_out(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    files = {"JPEGImages/a.jpg": None, "AnnotationsVisualization/a.jpg": None}
    files["Annotations/a.xml"] = f"<annotation><object><name>x</name>{box}</object></annotation>"
    [sample] = DetectionFolders().read(write(tmp_path, files)).samples
    assert sample.path.parent.name == "JPEGImages"


RED = MASK[..., None] * np.uint8([128, 0, 0])
MASKS = {
    "labelme": {
        "JPEGImages/a.jpg": None,
        "JPEGImages/b.jpg": None,
        "SegmentationClass/a.png": MASK,
        "SegmentationClassVisualization/a.jpg": None,
        "class_names.txt": "steel\ncrack\n",
        "ImageSets/Segmentation/val.txt": "a\n",
    },
    "cvat": {
        "JPEGImages/a.jpg": None,
        "SegmentationClass/a.png": RED,
        "SegmentationObject/a.png": RED,
        "ImageSets/Segmentation/Validation.txt": "a\n",
        "labelmap.txt": "# label:color_rgb:parts:actions\nsteel:0,0,0::\ncrack:128,0,0::\n",
    },
    "roboflow": {
        "valid/a.rf.1.jpg": None,
        "valid/a.rf.1_mask.png": MASK,
        "valid/_classes.csv": "Pixel Value, Class\n0, steel\n1, crack\n",
    },
}


@pytest.mark.parametrize("layout", MASKS)
def test_every_export_gives_the_same_mask(tmp_path, layout):
    root = write(tmp_path, MASKS[layout])
    listing = list_images(root, SegmentationFolders(), ModelFacts(("cat",)), None)
    [sample] = listing.samples
    assert (listing.classes, sample.split) == (("steel", "crack"), "val")
    assert np.array_equal(listing.read_mask(sample.label.path), MASK)
    assert {path.suffix for path in SegmentationFolders().inputs(root)} == {".jpg"}


def test_outlines_are_no_masks(tmp_path):
    with pytest.raises(VcmError, match="labelme's JSON, which vcm does not read"):
        SegmentationFolders().read(write(tmp_path, {"a.jpg": None, "a.json": LABELME}))


def test_roboflows_table_of_classes(tmp_path):
    files = {
        "a.jpg": None,
        "b.jpg": None,
        "_classes.csv": "filename, ok, bad\na.jpg, 0, 1\nb.jpg, 1, 0",
    }
    listing = ClassificationFolders().read(write(tmp_path, files))
    assert [listing.classes[sample.label] for sample in listing.samples] == ["bad", "ok"]


@pytest.mark.parametrize(
    ("names", "is_backbone", "reference"),
    [
        (["frame_1", "frame_2"], False, "pristine"),
        (["frame_1", "frame_2"], True, "pristine"),
        (["cam1/1", "cam2/1"], False, "pristine"),
        (["bolt/1", "nut/1"], True, "labels"),
        (["cat/1", "dog/1"], False, "labels"),
        (["Cat_1", "Cat_2", "dog_1", "dog_2"], False, "labels"),
        (["8f3a91", "77b0c2", "e51d07"], True, "pristine"),
    ],
)
def test_names_count_as_labels_if_they_can_be_the_models_classes(
    tmp_path, names, is_backbone, reference
):
    root = write(tmp_path, {f"{name}.png": None for name in names} | {"log.csv": "time,lux\n1,2"})
    model = ModelFacts(("cat", "dog"), is_backbone=is_backbone)
    assert list_images(root, ClassificationFolders(), model, None).reference == reference
