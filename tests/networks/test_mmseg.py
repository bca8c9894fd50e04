import sys
import types

import numpy as np
import pytest
import torch
import torchvision

from vcm_lightning.errors import VcmError
from vcm_lightning.networks.deeplab import deeplabv3plus_resnet50
from vcm_lightning.networks.weights.checkpoint_file import load_checkpoint
from vcm_lightning.networks.weights.mmseg import from_mmseg, is_mmseg

WEIGHTS = {"decode_head.conv_seg.bias": torch.tensor([1.0, 2.0])}


def mmseg_head_shapes():
    """The names and shapes in the heads of MMSegmentation 1.2.2's R-50b-D8, for 19 classes."""
    convolutions = {
        "decode_head.image_pool.1": (512, 2048, 1, 1),
        "decode_head.aspp_modules.0": (512, 2048, 1, 1),
        "decode_head.bottleneck": (512, 2560, 3, 3),
        "decode_head.c1_bottleneck": (48, 256, 1, 1),
        "auxiliary_head.convs.0": (256, 1024, 3, 3),
    }
    separable = {f"aspp_modules.{number}": 2048 for number in (1, 2, 3)}
    for name, inputs in (separable | {"sep_bottleneck.0": 560, "sep_bottleneck.1": 512}).items():
        convolutions[f"decode_head.{name}.depthwise_conv"] = (inputs, 1, 3, 3)
        convolutions[f"decode_head.{name}.pointwise_conv"] = (512, inputs, 1, 1)
    shapes = {}
    for name, shape in convolutions.items():
        shapes |= {f"{name}.conv.weight": shape, f"{name}.bn.num_batches_tracked": ()}
        for part in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{name}.bn.{part}"] = shape[:1]
    for head, channels in (("decode_head", 512), ("auxiliary_head", 256)):
        shapes[f"{head}.conv_seg.weight"] = (19, channels, 1, 1)
        shapes[f"{head}.conv_seg.bias"] = (19,)
    return shapes


def test_every_weight_has_a_place():
    with torch.device("meta"):
        ours = deeplabv3plus_resnet50(19, pretrained=False).state_dict()
        theirs = {key: torch.empty(shape) for key, shape in mmseg_head_shapes().items()}
        backbone = torchvision.models.resnet50().state_dict(prefix="backbone.")
    theirs |= {key: value for key, value in backbone.items() if ".fc." not in key}
    state, _ = from_mmseg({"state_dict": theirs})
    assert {k: v.shape for k, v in state.items()} == {k: v.shape for k, v in ours.items()}


def test_recognises_its_checkpoints_only():
    assert is_mmseg({"state_dict": WEIGHTS})
    assert is_mmseg({f"module.{key}": value for key, value in WEIGHTS.items()})
    assert not is_mmseg({"state_dict": from_mmseg(WEIGHTS)[0]})
    assert not is_mmseg({"state_dict": 3, 4: torch.zeros(1)})


def test_another_backbone_is_named():
    with pytest.raises(VcmError, match="ResNetV1c"):
        from_mmseg(WEIGHTS | {"backbone.stem.0.weight": torch.zeros(1)})


@pytest.mark.parametrize("zipped", [False, True])
def test_opens_what_mmcv_wrote(tmp_path, zipped):
    meta = {"CLASSES": ("road", "car"), "PALETTE": np.zeros((2, 3)), "best": np.float64(0.8)}
    path = tmp_path / "old.pth"
    torch.save({"meta": meta, "state_dict": WEIGHTS}, path, _use_new_zipfile_serialization=zipped)
    state, classes = from_mmseg(load_checkpoint(path))
    assert state["classifier.bias"].tolist() == [1, 2]
    assert classes == ("road", "car")
    assert from_mmseg(WEIGHTS)[1] is None


class HistoryBuffer:
    """Pickles like mmengine's: arrays, and references to its own methods."""

    __module__ = "mmengine.logging.history_buffer"

    def __init__(self):
        self.history, self.unused = np.arange(3.0), np.array([])
        self.statistics = {"mean": HistoryBuffer.mean}

    def mean(self):
        return self.history.mean()

    mean.__module__ = __module__


def test_opens_what_mmengine_wrote(tmp_path, monkeypatch):
    module = types.ModuleType(HistoryBuffer.__module__)
    module.HistoryBuffer = HistoryBuffer
    content = {
        "meta": {"dataset_meta": {"classes": ["road", "car"]}},
        "state_dict": WEIGHTS,
        "message_hub": {"log_scalars": {"train/loss": HistoryBuffer()}},
    }
    with monkeypatch.context() as patch:
        for name in ("mmengine", "mmengine.logging", module.__name__):
            patch.setitem(sys.modules, name, module)
        torch.save(content, tmp_path / "new.pth")
    state, classes = from_mmseg(load_checkpoint(tmp_path / "new.pth"))
    assert state["classifier.bias"].tolist() == [1, 2]
    assert classes == ("road", "car")


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("zipped", [False, True])
def test_code_in_a_checkpoint_is_not_run(tmp_path, zipped):
    path, marker = tmp_path / "bad.pth", tmp_path / "marker"
    content = {"state_dict": WEIGHTS, "meta": Call(exec, f"open({str(marker)!r}, 'w').close()")}
    torch.save(content, path, _use_new_zipfile_serialization=zipped)
    with pytest.raises(VcmError, match=r"bad\.pth: holds the Python object (builtins.)?exec"):
        load_checkpoint(path)
    assert not marker.exists()
    torch.load(path, weights_only=False)
    assert marker.exists()


def test_getattr_is_never_the_real_one(tmp_path):
    torch.save({"meta": Call(getattr, 5, "real")}, tmp_path / "a.pth")
    assert load_checkpoint(tmp_path / "a.pth")["meta"] != 5


@pytest.mark.parametrize("damage", ["missing", "folder", "empty", "text", "cut", "list"])
def test_a_bad_file_is_one_line(tmp_path, damage):
    path = tmp_path / "weights.pth"
    torch.save([1] if damage == "list" else WEIGHTS, path)
    contents = {"empty": b"", "text": b"<html>Not found</html>", "cut": path.read_bytes()[:300]}
    if damage in contents:
        path.write_bytes(contents[damage])
    elif damage != "list":
        path.unlink()
        if damage == "folder":
            path.mkdir()
    with pytest.raises(VcmError, match=r"^[^\n]*weights\.pth: [^\n]+\Z"):
        load_checkpoint(path)
