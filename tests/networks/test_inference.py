import copy
import pickle

import pytest
import timm
import torch
from torch import nn

from vcm_lightning.compat.torch import has_onednn
from vcm_lightning.models.base import Classifier
from vcm_lightning.networks.cnn3 import Cnn3
from vcm_lightning.networks.deeplab import deeplabv3plus_resnet18
from vcm_lightning.networks.inference import winograd
from vcm_lightning.networks.inference.convolutions import FastConv
from vcm_lightning.networks.inference.fixed import inference_copy
from vcm_lightning.predictors.spec import ModelSpec

needs_onednn = pytest.mark.skipif(not has_onednn(), reason="oneDNN on x86")


@pytest.fixture(autouse=True)
def without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def settled(network):
    """With norms that do something, as they do after training."""
    for norm in layers(network, nn.BatchNorm2d):
        norm.weight.uniform_(0.5, 1)
        norm.bias.normal_(0, 0.2)
        if norm.track_running_stats:
            norm.running_mean.normal_(0, 0.2)
            norm.running_var.uniform_(0.5, 2)
    return network.eval().to(memory_format=torch.channels_last)


def layers(network, kind):
    return [layer for layer in network.modules() if isinstance(layer, kind)]


def images(count=2, height=32, width=32, planes=3):
    return torch.randn(count, planes, height, width).contiguous(memory_format=torch.channels_last)


def assert_close(found, expected, share=2e-5):
    torch.testing.assert_close(found, expected, rtol=0, atol=share * float(expected.abs().max()))


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.wiring = wiring
        self.a, self.b = (nn.Conv2d(3, 3, 3, padding=1) for _ in range(2))
        self.mirrored = nn.Conv2d(3, 3, 3, padding=1, padding_mode="reflect")
        self.same = nn.Conv2d(3, 3, 3, padding="same")
        self.norm, self.other_norm = nn.BatchNorm2d(3), nn.BatchNorm2d(3)
        self.batchwise = nn.BatchNorm2d(3, track_running_stats=False)

    def forward(self, x):
        return self.wiring(self, x)


@pytest.mark.parametrize(
    ("build", "norms_left"),
    [
        (lambda: timm.create_model("resnet18"), 0),
        (lambda: timm.create_model("mobilenetv2_035"), 0),
        (lambda: deeplabv3plus_resnet18(3, False), 0),
        (lambda: Cnn3(4), 1),
    ],
)
def test_a_copy_without_norms_gives_the_same_logits_at_any_size(build, norms_left):
    network = settled(build())
    before = copy.deepcopy(network.state_dict())
    fast = inference_copy(network, images(1, 64, 64))
    assert len(layers(fast, nn.BatchNorm2d)) == norms_left
    for inputs in (images(3, 64, 64), images(1, 57, 90)):
        assert_close(fast(inputs), network(inputs))
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@needs_onednn
def test_torchs_private_convolution_still_works():
    fast = inference_copy(settled(timm.create_model("resnet18")), images())
    assert len(layers(fast, FastConv)) == 20


@pytest.mark.parametrize(
    "wiring",
    [
        lambda m, x: m.norm(m.a(x)) * m.other_norm(m.a(x)),
        lambda m, x: m.norm(y := m.a(x)) * y,
        lambda m, x: m.batchwise(m.a(x)),
        lambda m, x: m.norm(m.mirrored(x)).relu() + m.same(x),
    ],
)
def test_shared_layers_and_values_and_odd_convolutions_stay_right(wiring):
    network, inputs = settled(Wired(wiring)), images()
    fast = inference_copy(network, inputs)
    assert fast is not network
    assert_close(fast(inputs), network(inputs))


@pytest.mark.parametrize(
    "wiring",
    [
        lambda m, x: m.a(x) if x.mean() > 0 else m.b(x),
        lambda m, x: m.a(x) if isinstance(x, torch.Tensor) else m.b(x),
    ],
)
def test_a_network_that_tracing_fails_on_or_misreads_runs_as_it_is(wiring):
    network = settled(Wired(wiring))
    assert inference_copy(network, images()) is network


def test_a_part_that_cannot_be_traced_keeps_its_branches_and_the_rest_is_folded():
    part = Wired(lambda m, x: m.a(x) if len(x) > 1 else m.b(x))
    network = settled(nn.Sequential(nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), part)))
    fast = inference_copy(network, images())
    assert len(layers(fast, nn.BatchNorm2d)) == len(layers(part, nn.BatchNorm2d))
    for inputs in (images(1), images(2)):
        assert_close(fast(inputs), network(inputs))


def test_a_network_with_hooks_or_dropout_left_on_runs_as_it_is():
    hooked, dropping = settled(Cnn3(4)), settled(Cnn3(4)).train()
    hooked.features[0].register_forward_hook(lambda *_: None)
    for network in (hooked, dropping):
        assert inference_copy(network, images()) is network


def test_a_copy_follows_autocast():
    network, inputs = settled(Cnn3(4)), images()
    with torch.autocast("cpu", torch.bfloat16):
        fast = inference_copy(network, inputs)
        assert fast is not network and not layers(fast, FastConv)
        assert_close(fast(inputs), network(inputs), 0.03)


@needs_onednn
@pytest.mark.parametrize(("height", "width", "bias"), [(7, 7, True), (12, 15, False)])
def test_winograd_is_the_convolution(height, width, bias):
    conv = nn.Conv2d(128, 136, 3, padding=1, bias=bias).to(memory_format=torch.channels_last)
    assert winograd.pays(conv, height, width)
    fast = winograd.WinogradConv(conv)
    inputs = images(2, height, width, 128)
    assert_close(fast(inputs), conv(inputs))


def test_fixed_weights_leave_training_state_dicts_and_pickles_alone():
    spec = ModelSpec("classification", "cnn3", tuple("abcd"), (32, 32), (0.5,) * 3, (0.25,) * 3)
    model, pixels = Classifier(settled(Cnn3(4)), spec).eval(), torch.rand(2, 32, 32, 3) * 255
    names, before = list(model.state_dict()), model.fix_weights()(pixels)
    assert list(model.state_dict()) == names
    assert_close(pickle.loads(pickle.dumps(model))(pixels), before)
    model.network.features[-2].bias += 1
    assert_close(model(pixels), before)
    with torch.enable_grad():
        after = model(pixels).detach()
    assert (after - before).abs().max() > 1e-3
    assert_close(model.fix_weights(False)(pixels), after)
