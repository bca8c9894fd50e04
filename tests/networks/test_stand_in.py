import numpy as np
import pytest
import torch

from vcm_lightning.codecs import Vvc
from vcm_lightning.features import FeatureCoder
from vcm_lightning.networks.detection.stand_in import coded

LIMITS = (-1.0, 1.0)


@pytest.mark.parametrize("shape", [(16, 7, 7), (4, 19, 25)])
def test_its_error_and_its_rate_follow_real_vvc(shape):
    maps = np.random.default_rng(0).normal(0, 0.25, shape).clip(*LIMITS).astype(np.float32)
    coder = FeatureCoder(Vvc("faster"), b"", lambda size: [shape], LIMITS)
    qps = 22, 30, 36
    streams = coder.encode_all([([maps], (1, 1), qp) for qp in qps], cache=False)
    for qp, stream in zip(qps, streams, strict=True):
        received, bits = coded(torch.tensor(maps)[None], LIMITS, torch.tensor([qp]))
        real_error = np.std(coder.decode(stream)[0][0] - maps)
        assert np.std(received[0].numpy() - maps) == pytest.approx(real_error, rel=0.25)
        real_bits = 8 * len(stream) - coder.header_bits(stream)
        assert 0.3 < float(bits) * shape[1] * shape[2] / real_bits < 0.8


def test_the_rate_pulls_the_maps_towards_zero():
    maps = torch.randn(2, 3, 9, 5, generator=torch.Generator().manual_seed(0)).requires_grad_()
    _, bits = coded(maps, LIMITS, torch.tensor([22.0, 47.0]))
    bits.backward()
    assert ((maps.grad * maps).sum((1, 2, 3)) > 0).all()
