import hashlib
import re
import socket
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.models.options import ModelOptions
from vcm_lightning.networks import hub
from vcm_lightning.networks.detection import torchvision_detector
from vcm_lightning.networks.weights.reader import read_weights

DOWNLOAD = "torchvision.models._api.load_state_dict_from_url"
SMALL = {"min_size": 96, "max_size": 160, "rpn_post_nms_top_n_test": 60}
IMAGE = torch.randint(256, (1, 50, 71, 3), generator=torch.Generator().manual_seed(0)).byte()


def data(*classes):
    return SimpleNamespace(
        listing=SimpleNamespace(classes=classes),
        rule=PixelRule(),
        resize_crop=ResizeCrop(),
        sizes=[(71, 50)],
    )


@pytest.fixture(scope="module")
@torch.no_grad()
def theirs():
    """Random, with variances small enough for eps to matter and scores far enough apart."""
    torch.manual_seed(0)
    model = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, **SMALL).eval()
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.running_var.uniform_(1e-4, 2e-4)
            norm.weight.uniform_(0.007, 0.011)
            norm.running_mean.normal_(0, 0.1)
            norm.bias.normal_(0, 0.1)
    model.roi_heads.box_predictor.cls_score.weight *= 15
    return model


@pytest.fixture(scope="module")
def published(theirs):
    """In the older names, and with frozen norms."""
    return {
        re.sub(r"(_blocks\.\d|head\.conv)(\.0)+\.", r"\1.", key): tensor
        for key, tensor in theirs.state_dict().items()
        if "num_batches" not in key
    }


def publish(monkeypatch, folder, url):
    monkeypatch.setenv("TORCH_HOME", str(folder))
    monkeypatch.setattr(torchvision_detector.PUBLISHED.value, "url", url)


@pytest.fixture
def downloads(monkeypatch, published, tmp_path):
    """The file that stands for the published one. Like that, it is not a zip file."""
    path = tmp_path / "coco.pth"
    torch.save(published, path, _use_new_zipfile_serialization=False)
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()[:8]
    path = path.rename(path.with_stem(f"coco-{checksum}"))
    publish(monkeypatch, tmp_path, path.as_uri())
    return path


@torch.no_grad()
def assert_same(initial, theirs):
    model, sizes = initial.build().eval(), [(71, 50)]
    model.network.design = replace(model.network.design, sides=(96, 160))
    model.network.rpn._post_nms_top_n["testing"] = 60
    pyramid = model.pyramid(IMAGE, sizes)
    found = torch.tensor(model.located(model.detect(pyramid, sizes)[0].numpy(), sizes[0])).float()

    images = list(IMAGE.permute(0, 3, 1, 2) / 255)
    levels = list(theirs.backbone(theirs.transform(images)[0].tensors).values())
    torch.testing.assert_close(pyramid, levels[:4], atol=1e-3, rtol=1e-4)
    (wanted,) = theirs(images)
    rows = torch.column_stack([wanted["boxes"], wanted["scores"], wanted["labels"] - 1])
    assert len(found) == len(rows) > 20
    assert (found[:, None] - rows).abs().amax(2).amin(0).max() < 2e-3


def test_a_saved_model_gives_what_torchvision_gives(tmp_path, theirs):
    torch.save({"model": theirs.state_dict()}, tmp_path / "own.pth")
    initial = ModelOptions("detection", weights=tmp_path / "own.pth").resolve(data("dog"))
    assert initial.spec.network == "faster_rcnn_resnet50"
    assert initial.spec.classes[10:13] == ("fire hydrant", "unused 12", "stop sign")
    assert_same(initial, theirs)


@pytest.mark.slow
def test_the_download_gives_what_torchvision_gives(downloads, published, capsys, monkeypatch):
    initial = ModelOptions("detection").resolve(data("person", "hair drier"))
    assert initial.trained
    monkeypatch.setattr(DOWNLOAD, lambda *_, **__: dict(published))
    assert_same(initial, fasterrcnn_resnet50_fpn(weights="COCO_V1", **SMALL).eval())
    assert not capsys.readouterr().out


@pytest.mark.slow
def test_the_published_file_is_known_by_its_content(tmp_path, published, monkeypatch):
    path, key = tmp_path / "renamed.pth", "backbone.bn1.weight"
    torch.save(published, path)
    plain = read_weights(path).state[key]
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr(torchvision_detector, "PUBLISHED_HASH", digest[:8])
    assert (read_weights(path).state[key] > plain * 1.02).all()


def test_other_classes_get_a_new_predictor(downloads, published):
    initial = ModelOptions("detection").resolve(data("person", "scratch"))
    assert (initial.trained, initial.spec.classes) == (False, ("person", "scratch"))
    heads = initial.build().network.roi_heads
    assert heads.box_predictor.cls_score.out_features == 3
    assert torch.equal(heads.box_head.fc7.weight, published["roi_heads.box_head.fc7.weight"])


@pytest.mark.parametrize(
    ("options", "classes", "trained", "count"),
    [
        ({}, (), True, 90),
        ({"pretrained": False}, ("dog",), False, 1),
        ({"classes": ["cat", "dog"]}, ("dog",), False, 2),
        ({"network": "faster_rcnn_resnext101"}, ("dog",), False, 1),
    ],
)
def test_when_it_counts_as_trained(options, classes, trained, count):
    initial = ModelOptions("detection", **options).resolve(data(*classes))
    assert (initial.trained, len(initial.spec.classes)) == (trained, count)


def test_a_download_with_another_checksum_is_one_line(monkeypatch, tmp_path):
    (path := tmp_path / "coco-01234567.pth").write_text("<html>Sign in</html>")
    publish(monkeypatch, tmp_path, path.as_uri())
    with pytest.raises(VcmError, match=r"^network: .*resnet50 could not be fetched .*hash.*\Z"):
        ModelOptions("detection").resolve(data()).build()


def test_another_architecture_is_one_line(tmp_path):
    keys = "backbone.body.0.0.weight", "roi_heads.box_head.fc6.bias"
    torch.save(dict.fromkeys(keys, torch.ones(1)), tmp_path / "other.pth")
    with pytest.raises(VcmError, match=r"^.*other\.pth: is not torchvision's fasterrcnn.*\Z"):
        read_weights(tmp_path / "other.pth")


def test_a_server_that_stays_silent_is_given_up(monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "SECONDS_TO_ANSWER", 0.2)
    monkeypatch.setenv("no_proxy", "*")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/weights-0123.pth"
        publish(monkeypatch, tmp_path, url)
        with pytest.raises(VcmError, match=r"could not be fetched.*timed out"):
            ModelOptions("detection").resolve(data("person")).build()
    assert socket.getdefaulttimeout() is None
