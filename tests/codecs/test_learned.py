import json
import pickle
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load, save
from torch.utils.flop_counter import FlopCounterMode

from vcm_lightning.codecs import Learned
from vcm_lightning.codecs.learned.codec import USUAL_OVERHEAD
from vcm_lightning.codecs.learned.transforms import Transforms
from vcm_lightning.codecs.learned.weights import Facts, codec_file
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import resize
from vcm_lightning.networks.autoencoder import Autoencoder

BUDGET = 100


def both_forms(planes=3, seed=0, size=None):
    """In torch and as deployed, with every layer at work."""
    torch.manual_seed(seed)
    network = Autoencoder(Transforms(planes, 8), 0.5).requires_grad_(False)
    for parameter in network.parameters():
        parameter += 0.01 * torch.randn_like(parameter)
    content = codec_file(Facts(planes, 8, BUDGET, size), network.deployed())
    return network, Learned.from_file(content, "a file"), content


def picture(size, planes=3, seed=0):
    blots = np.random.default_rng(seed).integers(96, 160, size=(6, 6, 3), dtype=np.uint8)
    return resize(blots if planes == 3 else blots[..., 0], size)


FORMS = {planes: both_forms(planes) for planes in (1, 3)}
CODEC = FORMS[3][1]
STREAM = CODEC.encode(picture((70, 40)), BUDGET)


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3]), st.integers(0, 99))
def test_it_decodes_to_what_training_saw(width, height, planes, seed):
    (network, codec, _), image = FORMS[planes], picture((width, height), planes, seed)
    decoded = codec.decode(codec.encode(image, BUDGET))
    trained, _ = network(torch.tensor(np.atleast_3d(image))[None].float())
    assert decoded.shape == image.shape
    # A value next to a half may round the other way in fixed point.
    assert np.median(np.abs(np.atleast_3d(decoded) - trained[0].clamp(0, 255).numpy())) < 3


def test_a_stream_takes_the_bits_that_training_counted():
    image = picture((320, 240))
    _, bits = FORMS[3][0](torch.tensor(image)[None].float())
    assert len(CODEC.encode(image, BUDGET)) - USUAL_OVERHEAD == pytest.approx(
        float(bits) / 8, rel=0.02
    )


def test_sums_are_exact_in_any_order():
    """So no machine and no number of threads can change a probability."""
    weights, random = CODEC.weights, np.random.default_rng(0)
    values = random.integers(-(2**20), 2**20, (1, 1, 768)) / 256
    weight, bias = (weights.parameters[f"analysis_block.{kind}"] for kind in ("weight", "bias"))
    whole = (256 * values[0, 0]).astype(int) @ (2**14 * weight[0, 0]).astype(int)
    exact = np.rint((whole + 2**22 * bias) / 2**14) / 256
    assert (weights.convolve("analysis_block", values)[0, 0] == exact.clip(-4096, 4096)).all()


def test_the_senders_operations_are_those_that_torch_counts():
    network = FORMS[3][0]
    with FlopCounterMode(display=False) as everything:
        network(torch.zeros(1, 40, 70, 3))
    with FlopCounterMode(display=False) as receiver:
        network.transforms.synthesise(network._convolve, torch.zeros(1, 3, 5, 8))
    counted = (everything.get_total_flops() - receiver.get_total_flops()) // 2
    assert network.transforms.sender_operations((70, 40)) == counted


@given(st.integers(0, 8 * len(STREAM) - 1))
def test_a_flipped_bit_or_a_cut_is_refused(bit):
    flipped = bytearray(STREAM)
    flipped[bit // 8] ^= 1 << bit % 8
    for stream in (bytes(flipped), STREAM[: bit // 8], STREAM + b"\0"):
        with pytest.raises(VcmError, match="learned stream"):
            CODEC.decode(stream)


@given(st.binary(max_size=40))
def test_any_bytes_with_a_right_checksum_decode_or_are_refused(payload):
    content = b"\xd1\x20\x10" + payload
    try:
        image = CODEC.decode(content + zlib.crc32(content, CODEC.weights.identity).to_bytes(4))
    except VcmError as error:
        assert "damaged" in str(error)
    else:
        assert image.shape == (16, 32, 3)


def test_another_codecs_stream_is_refused():
    with pytest.raises(VcmError, match="another bundle"):
        both_forms(seed=1)[1].decode(STREAM)


def test_a_classifiers_codec_works_at_its_input_size():
    codec = both_forms(size=(32, 16))[1]
    assert codec.decode(codec.encode(picture((90, 70)), BUDGET)).shape == (16, 32, 3)


def test_it_reaches_a_spawned_worker():
    assert pickle.loads(pickle.dumps(CODEC)).encode(picture((70, 40)), BUDGET) == STREAM


def test_training_can_go_on_from_a_deployed_codec_at_a_lower_rate():
    image, bits = torch.tensor(picture((96, 64)))[None].float(), {}
    pixels, bits["before"] = FORMS[3][0](image)
    for change in (1, 0.25):
        network = Autoencoder(CODEC.weights.transforms, 0.01).requires_grad_(False)
        network.go_on_from(CODEC.weights.parameters, change)
        decoded, bits[change] = network(image)
        assert ((decoded - pixels).abs().median() < 1) == (change == 1)
    assert bits[0.25] < bits[1]
    assert float(bits[1] / bits["before"]) == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize(("level", "comes_back"), [(128, False), (200, True)])
def test_a_scale_below_its_bound_is_only_ever_raised(level, comes_back):
    """Mid-grey leaves every channel unused."""
    network = Autoencoder(Transforms(1, 8), 0.5)
    biases = [network.layers[f"context_{step}_1"].bias for step in range(6)]
    for bias in biases:
        bias.data[8:] = -2
    network(torch.full((1, 32, 32, 1), float(level)))[1].backward()
    gradients = torch.cat([bias.grad[8:] for bias in biases])
    assert gradients.max() == 0
    assert (gradients.min() < 0) == comes_back


@pytest.mark.parametrize("fact", [{"planes": 2}, {"width": -8}, {"size": [0, 16]}])
def test_a_file_with_absurd_facts_is_named(fact):
    arrays = load(FORMS[3][2])
    facts = json.dumps(json.loads(arrays["facts"].tobytes()) | fact).encode()
    with pytest.raises(VcmError, match=f"a file: not a learned codec .*{min(fact)}"):
        Learned.from_file(save(arrays | {"facts": np.frombuffer(facts, np.uint8)}), "a file")


def test_a_file_that_is_damaged_or_newer_is_named():
    content = FORMS[3][2]
    arrays = load(content)
    facts = json.dumps(json.loads(arrays["facts"].tobytes()) | {"format_version": 2}).encode()
    for bad, words in (
        (content[:-9], "not a learned codec"),
        (save(arrays | {"analysis_0.bias": np.zeros(3, "i4")}), "layers do not fit"),
        (save(arrays | {"facts": np.frombuffer(facts, np.uint8)}), "needs a newer"),
    ):
        with pytest.raises(VcmError, match=f"a file: .*{words}"):
            Learned.from_file(bad, "a file")
