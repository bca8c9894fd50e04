import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from vcm_lightning.networks.detection.msfc import BRIDGES

WIDTH = 8


def pyramid_of(width, height, channels=WIDTH):
    sizes = [(math.ceil(height / s), math.ceil(width / s)) for s in (4, 8, 16, 32)]
    torch.manual_seed(0)
    return [torch.randn(2, channels, *size) for size in sizes], sizes


def scrambled(name, channels=5):
    """Some layers start as the identity, which would hide one that is in the wrong place."""
    bridge = BRIDGES[name](WIDTH, channels).eval()
    for parameter in bridge.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return bridge


def nearest(level, factor):
    return F.interpolate(level, scale_factor=factor, mode="nearest")


@given(st.sampled_from(list(BRIDGES)), st.integers(1, 150), st.integers(1, 150), st.integers(1, 9))
def test_any_size_comes_back(name, width, height, channels):
    (pyramid, sizes), bridge = pyramid_of(width, height), scrambled(name, channels)
    maps = bridge.reduce(pyramid)
    assert [tuple(sent.shape[1:]) for sent in maps] == bridge.shapes(sizes)
    assert [level.shape for level in bridge.restore(maps, sizes)] == [p.shape for p in pyramid]


@pytest.mark.parametrize("channels", [256, 192, 144, 64])
def test_the_papers_sizes(channels):
    pyramid, _ = pyramid_of(96, 64, 256)
    bridge = BRIDGES["emsfc"](256, channels)
    assert bridge.sender[1].reduce.in_channels == 1024
    assert bridge.reduce(pyramid)[0].shape == (2, channels, 2, 3)


def test_msfr_follows_equations_1_to_4():
    msfr, (pyramid, sizes) = scrambled("msfc").reconstruction, pyramid_of(96, 64)
    fused = p5 = pyramid[3]
    (c2, c3, c4), (d2, d3, d4) = [layers[1] for layers in msfr.enlarge], msfr.refine
    p4 = d4(c4(nearest(p5, 2)) + nearest(fused, 2))
    p3 = d3(c3(nearest(p4, 2)) + nearest(fused, 4))
    p2 = d2(c2(nearest(p3, 2)) + nearest(fused, 8))
    torch.testing.assert_close(msfr(fused, sizes), [p2, p3, p4, p5])


def test_the_extended_msfr_widens_the_enlarged_map_and_transposes():
    msfr, fused = scrambled("emsfc").reconstruction, torch.randn(1, 5, 2, 3)
    levels = [msfr.top(fused)]
    for level, factor in ((2, 2), (1, 4), (0, 8)):
        layer = msfr.enlarge[level]
        above = F.conv_transpose2d(levels[0], layer.weight, layer.bias, stride=2, padding=1)
        levels.insert(0, msfr.refine[level](above + msfr.widen[level](nearest(fused, factor))))
    torch.testing.assert_close(msfr(fused, pyramid_of(96, 64)[1]), levels)


def test_bottom_up_follows_equations_6_and_7():
    layers, ((p2, p3, p4, p5), _) = scrambled("emsfc_bottom_up").sender[0], pyramid_of(96, 64)
    new_p3 = layers.refine[0](layers.down[0](p2) + p3)
    new_p4 = layers.refine[1](layers.down[1](new_p3) + p4)
    torch.testing.assert_close(layers([p2, p3, p4, p5]), [p2, new_p3, new_p4, p5])


def test_ssfc_stays_within_its_limits():
    bridge = scrambled("msfc")
    [sent] = bridge.reduce([1000 * level for level in pyramid_of(64, 64)[0]])
    assert (sent.min().item(), sent.max().item()) == pytest.approx(bridge.limits)
