import onnxruntime
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from vcm_lightning.networks.deeplab import (
    ImagePool,
    deeplabv3plus_resnet18,
    deeplabv3plus_resnet50,
)
from vcm_lightning.networks.onnx import export_onnx
from vcm_lightning.predictors.spec import ModelSpec


@pytest.fixture(scope="module")
def resnet18():
    return deeplabv3plus_resnet18(3, pretrained=False)


@pytest.fixture(scope="module")
def resnet50():
    return deeplabv3plus_resnet50(19, pretrained=False)


@pytest.mark.parametrize(("name", "classes"), [("resnet18", 3), ("resnet50", 19)])
@pytest.mark.parametrize(("size", "quarter"), [((32, 32), (8, 8)), ((37, 50), (10, 13))])
def test_logits_are_at_stride_four(request, name, classes, size, quarter):
    with torch.no_grad():
        logits = request.getfixturevalue(name).eval()(torch.randn(1, 3, *size))
    assert logits.shape == (1, classes, *quarter)


@pytest.mark.parametrize("batch", [1, 2])
def test_training_reaches_every_parameter(resnet18, batch):
    resnet18.train().zero_grad()
    logits, auxiliary = resnet18(torch.randn(batch, 3, 32, 32))
    assert (logits.shape, auxiliary.shape) == ((batch, 3, 8, 8), (batch, 3, 2, 2))
    (logits.square().mean() + auxiliary.square().mean()).backward()
    for name, parameter in resnet18.named_parameters():
        assert parameter.grad is not None and parameter.grad.isfinite().all(), name


@pytest.mark.parametrize("synchronised", [False, True])
def test_a_batch_of_one_is_pooled_as_in_testing(synchronised):
    pool = ImagePool(4, 8)
    if synchronised:
        pool = nn.SyncBatchNorm.convert_sync_batchnorm(pool)
    pool(torch.randn(4, 4, 3, 3))
    assert pool.bn.running_mean.any()
    features = torch.randn(1, 4, 3, 3)
    before = pool.eval()(features)
    torch.testing.assert_close(pool.train()(features), before)
    torch.testing.assert_close(pool.eval()(features), before)


def test_trains_channels_last_in_bfloat16(resnet18):
    images = torch.randn(1, 3, 32, 48).contiguous(memory_format=torch.channels_last)
    with torch.autocast("cpu", torch.bfloat16):
        logits, _ = resnet18.train()(images)
    assert logits.dtype == torch.bfloat16 and logits.isfinite().all()
    assert logits.is_contiguous(memory_format=torch.channels_last)


def test_the_light_head_is_far_cheaper_than_its_backbone(resnet18):
    def operations(module):
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            module(torch.zeros(1, 3, 64, 64))
        return counter.get_total_flops()

    assert operations(resnet18.train()) < 1.25 * operations(resnet18.backbone)


def test_resnet50_has_the_size_of_mmsegmentations(resnet50):
    # Counted on MMSegmentation 1.2.2's own model, auxiliary head included.
    assert sum(parameter.numel() for parameter in resnet50.parameters()) == 43_570_646
    assert len(resnet50.state_dict()) == 412


def test_resnet50_has_the_strides_and_dilations_that_weights_cannot_show(resnet50):
    stages = [getattr(resnet50.backbone, f"layer{number}") for number in (1, 2, 3, 4)]
    assert [stage[0].conv2.stride[0] for stage in stages] == [1, 2, 1, 1]
    assert [[block.conv2.dilation[0] for block in stage] for stage in stages] == [
        [1, 1, 1],
        [1, 1, 1, 1],
        [1, 2, 2, 2, 2, 2],
        [2, 4, 4],
    ]
    rates = [branch.depthwise.conv.dilation[0] for branch in resnet50.pyramid.branches[1:]]
    assert rates == [12, 24, 36]


@pytest.mark.slow
def test_exports_for_any_height_and_width(resnet18):
    spec = ModelSpec("segmentation", "deeplabv3plus_resnet18", ("a",), None, (0.0,) * 3, (1.0,) * 3)
    session = onnxruntime.InferenceSession(export_onnx(resnet18, spec))
    images = torch.randn(1, 3, 75, 50)
    [logits] = session.run(None, {"images": images.numpy()})
    torch.testing.assert_close(torch.tensor(logits), resnet18(images), rtol=1e-3, atol=1e-4)
