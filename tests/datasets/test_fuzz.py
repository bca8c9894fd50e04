"""However an annotation file is damaged, it gives sound labels or one line of ours."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.detection_support import write_blank
from tests.fuzzing import damaged_json, damaged_text, fuzz, only_our_error
from vcm_lightning.datasets.detection import DetectionFolders
from vcm_lightning.datasets.detection.voc import TEXT_MARK
from vcm_lightning.datasets.segmentation import SegmentationFolders

COCO = {
    "images": [{"id": 7, "file_name": "a.png", "width": 40, "height": 30}],
    "annotations": [
        {"id": 1, "image_id": 7, "category_id": 3, "bbox": [2, 4, 18, 6], "area": 5, "iscrowd": 0}
    ],
    "categories": [{"id": 3, "name": "ant"}, {"id": 4, "name": "bee"}],
}
VOC = (
    '<?xml version="1.0" encoding="latin1"?><annotation><filename>a.png</filename>'
    "<size><width>40</width><height>30</height></size><object><name>ant</name>"
    "<difficult>0</difficult><bndbox><xmin>2</xmin><ymin>3</ymin><xmax>20</xmax><ymax>21</ymax>"
    "</bndbox></object></annotation>"
)
PASCAL = f'{TEXT_MARK}\nImage size : 40 x 30 x 3\nBounding box for "ant" : (2, 3) - (20, 21)\n'
OPEN_IMAGES = {
    "boxes.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,m2,0.2,0.5,0.1,1,0\n",
    "labels.csv": "ImageID,LabelName,Confidence\na,m3,0\n",
    "class-descriptions-boxable.csv": "m2,Ant\nm3,Bee\n",
}
SETS = {
    "coco": {"val.json": json.dumps(COCO)},
    "voc": {"a.xml": VOC},
    "pascal": {"a.txt": PASCAL},
    "open_images": OPEN_IMAGES,
}


@pytest.mark.parametrize("kind", SETS)
@fuzz
@given(data=st.data())
def test_boxes(tmp_path, kind, data):
    write_blank(tmp_path / "a.png")
    for name, text in SETS[kind].items():
        (tmp_path / name).write_text(text)
    assert DetectionFolders().read(tmp_path).samples
    name, text = data.draw(st.sampled_from(list(SETS[kind].items())))
    damage = damaged_json(COCO) | damaged_text(text) if kind == "coco" else damaged_text(text)
    (tmp_path / name).write_bytes(data.draw(damage))
    with only_our_error():
        listing = DetectionFolders().read(tmp_path)
        [boxes] = (sample.label for sample in listing.samples)
        assert np.array_equal(boxes.corners, boxes.corners.clip(0, (40, 30, 40, 30)))
        assert (boxes.areas > 0).all() and (boxes.classes < len(listing.classes)).all()


@fuzz
@given(
    st.sampled_from(["a\nb\n", "0 a\n1 b\n", "a,0,0,0\nb #010101\n"]).flatmap(damaged_text),
)
def test_class_names(tmp_path, content):
    write_blank(tmp_path / "images" / "a.png", (2, 1))
    (tmp_path / "masks").mkdir(exist_ok=True)
    Image.fromarray(np.array([[0, 1]], np.uint8)).save(tmp_path / "masks" / "a.png")
    (tmp_path / "classes.txt").write_bytes(content)
    with only_our_error():
        listing = SegmentationFolders().read(tmp_path)
        assert listing.read_mask(tmp_path / "masks" / "a.png").max() < len(listing.classes)
