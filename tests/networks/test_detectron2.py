import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from vcm_lightning.errors import VcmError
from vcm_lightning.models.initial import InitialModel
from vcm_lightning.networks.detection import detectron2
from vcm_lightning.networks.weights.reader import read_weights
from vcm_lightning.predictors.spec import ModelSpec

SHALLOW = 1, 1, 1, 1
# What Detectron2 0.6's DefaultPredictor gave for `shallow_weights` and `picture`, with one block
# in each stage and sides of 300 and 1333: a few values of P2 to P5, and every tenth detection.
PYRAMID = [
    [0.7137, -1.4312, 0.7979, 0.9399],
    [0.8403, 2.5009, -2.1782, -2.5645],
    [-0.845, 4.9407, 1.8065, -0.3871],
    [-0.8102, 1.116, -1.3151, -3.4678],
]
DETECTIONS = [
    [78.6631, 18.8826, 84.205, 23.6431, 0.9957, 2],
    [117.7397, 33.9466, 119.5059, 40.0676, 0.9888, 2],
    [132.7629, 0.0, 137.7174, 1.423, 0.9789, 2],
    [55.0026, 34.7848, 59.3055, 41.901, 0.9718, 2],
    [114.5349, 2.3658, 124.819, 8.6123, 0.9601, 2],
    [6.6744, 2.9675, 18.5179, 14.6074, 0.9549, 2],
    [116.7298, 48.7687, 119.4389, 51.6089, 0.9478, 2],
    [117.4028, 34.5271, 120.2262, 43.4033, 0.9354, 2],
    [41.5515, 42.2822, 48.0906, 50.7567, 0.9227, 2],
    [111.4149, 80.4291, 114.6899, 101.1599, 0.9198, 2],
]


def their_shapes(blocks, classes=80, groups=32, width=256):
    """The names and shapes in Detectron2's FPN models."""
    normed, biased, inputs = {"stem.conv1": (64, 3, 7, 7)}, {}, 64
    for stage, count in enumerate(blocks):
        inner, outputs = width << stage, 256 << stage
        normed[f"res{stage + 2}.0.shortcut"] = (outputs, inputs, 1, 1)
        for block in range(count):
            normed[f"res{stage + 2}.{block}.conv1"] = (inner, inputs, 1, 1)
            normed[f"res{stage + 2}.{block}.conv2"] = (inner, inner // groups, 3, 3)
            normed[f"res{stage + 2}.{block}.conv3"] = (outputs, inner, 1, 1)
            inputs = outputs
        biased[f"backbone.fpn_lateral{stage + 2}"] = (256, outputs, 1, 1)
        biased[f"backbone.fpn_output{stage + 2}"] = (256, 256, 3, 3)
    biased |= {
        "proposal_generator.rpn_head.conv": (256, 256, 3, 3),
        "proposal_generator.rpn_head.objectness_logits": (3, 256, 1, 1),
        "proposal_generator.rpn_head.anchor_deltas": (12, 256, 1, 1),
        "roi_heads.box_head.fc1": (1024, 12544),
        "roi_heads.box_head.fc2": (1024, 1024),
        "roi_heads.box_predictor.cls_score": (classes + 1, 1024),
        "roi_heads.box_predictor.bbox_pred": (classes * 4, 1024),
    }
    shapes = {}
    for name, shape in normed.items():
        shapes[f"backbone.bottom_up.{name}.weight"] = shape
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"backbone.bottom_up.{name}.norm.{part}"] = shape[:1]
    for name, shape in biased.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def shallow_weights():
    random, state = np.random.RandomState(0), {}  # NumPy never changes this generator's stream.
    for key, shape in their_shapes(SHALLOW, classes=3).items():
        values = random.uniform(-1, 1, shape) / 4
        if len(shape) > 1:
            values *= (2 if "anchor_deltas" in key else 8) / np.sqrt(np.prod(shape[1:]))
        state[key] = np.float32(values + key.endswith(("norm.weight", "running_var")))
    state["proposal_generator.anchor_generator.cell_anchors.0"] = np.zeros((3, 4), np.float32)
    return state


def picture():
    tiles = np.random.RandomState(1).randint(256, size=(9, 11, 3)).astype(np.uint8)
    return tiles.repeat(13, 0).repeat(13, 1)


def saved(path, shapes):
    """As Detectron2's checkpointer saves them, but small: each tensor repeats one value."""
    state = {key: torch.ones(1).expand(shape) for key, shape in shapes.items()}
    torch.save({"model": state, "iteration": 9}, path)
    return path


@pytest.fixture
def shallow(monkeypatch):
    monkeypatch.setattr(detectron2, "BLOCKS", SHALLOW)
    monkeypatch.setattr(detectron2, "DESIGN", replace(detectron2.DESIGN, sides=(300, 1333)))


@pytest.fixture(scope="module")
def network():
    with torch.device("meta"):
        return detectron2.faster_rcnn_resnext101(1, pretrained=False)


@torch.no_grad()
def test_gives_what_detectron2_gave(tmp_path, shallow):
    path = tmp_path / "model_final.pkl"
    path.write_bytes(pickle.dumps({"model": shallow_weights(), "__author__": "Someone"}, 4))
    weights = read_weights(path)
    spec = ModelSpec(**weights.stated, classes=("a", "b", "c"))
    model = InitialModel(spec, True, weights=weights).build().eval()
    sizes = [picture().shape[1::-1]]
    pyramid = model.pyramid(torch.tensor(picture())[None], sizes)
    np.testing.assert_allclose([level[0, :4, -2, -2] for level in pyramid], PYRAMID, atol=1e-3)
    found = model.located(model.detect(pyramid, sizes)[0].numpy(), sizes[0])
    assert len(found) == 100
    for row in DETECTIONS:  # Not by rank, as rounding may swap two that score nearly the same.
        assert np.abs(found - row).max(1).min() < 2e-3


def test_the_published_layout_states_its_whole_card(tmp_path):
    stated = read_weights(saved(tmp_path / "x101.pth", their_shapes((3, 4, 23, 3)))).stated
    spec = ModelSpec(**stated)
    assert (spec.task, spec.network) == ("detection", "faster_rcnn_resnext101")
    assert spec.input_size is None
    assert (len(spec.classes), spec.classes[0], spec.classes[11]) == (80, "person", "stop sign")


def test_norms_without_statistics_only_scale_and_shift(tmp_path, shallow):
    shapes = {key: shape for key, shape in their_shapes(SHALLOW).items() if "running" not in key}
    state = read_weights(saved(tmp_path / "old.pth", shapes)).state
    assert state["backbone.bn1.running_mean"].tolist() == [0] * 64
    assert state["backbone.layer1.0.downsample.1.running_var"].tolist() == [1] * 256


@pytest.mark.parametrize(
    ("shapes", "fault"),
    [
        (their_shapes(SHALLOW, groups=1, width=64), r"layer1\.0\.conv1\.weight is \[64, 64, 1, 1"),
        (their_shapes(SHALLOW) | {"roi_heads.mask_head.deconv.bias": (256,)}, "mask_head"),
        ({"proposal_generator.rpn_head.conv.bias": (1024,)}, "it lacks backbone"),
    ],
)
def test_another_architecture_is_one_line(tmp_path, shallow, shapes, fault):
    with pytest.raises(VcmError, match=rf"^.*other\.pth: is not Detectron2's .*X_101.*{fault}.*\Z"):
        read_weights(saved(tmp_path / "other.pth", shapes))


@pytest.mark.parametrize(
    ("size", "fitted"),
    [((640, 426), (1202, 800)), ((480, 640), (800, 1067)), ((1000, 300), (1333, 400))],
)
def test_sides_round_to_the_nearest_pixel(network, size, fitted):
    assert network.fitted(size) == fitted


@pytest.mark.parametrize("planes", [1, 3])
def test_shrinks_as_pillow_does(network, planes):
    image = np.random.default_rng(0).integers(256, size=(30, 2000, planes), dtype=np.uint8)
    resized = Image.fromarray(image.squeeze()).resize((1333, 20), Image.Resampling.BILINEAR)
    wanted = torch.tensor(np.atleast_3d(resized)).permute(2, 0, 1)[None]
    planar = torch.tensor(image).permute(2, 0, 1)[None]
    assert torch.equal(network.fit(planar), wanted)
    assert (network.fit(planar.float()) - wanted).abs().max() < 1.1
