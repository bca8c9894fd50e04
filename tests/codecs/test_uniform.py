import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcm_lightning.codecs import CODECS, Jpeg, Uniform, Vvc, create_codec
from vcm_lightning.errors import VcmError


@given(st.integers(2, 8), st.integers(1, 20), st.integers(1, 20))
def test_a_sample_costs_n_bits_and_is_off_by_at_most_half_a_step(bits, height, width):
    frame = np.random.default_rng(height).integers(0, 1024, (height, width), np.uint16)
    stream = Uniform().encode(frame, bits)
    assert len(stream) == 9 + -(-bits * frame.size // 8)
    decoded = Uniform().decode(stream)
    assert (decoded.shape, decoded.dtype) == (frame.shape, np.uint16)
    assert np.abs(decoded.astype(int) - frame).max() <= 1023 / (2**bits - 1) / 2 + 0.5


def test_the_bytes_are_as_documented():
    stream = Uniform().encode(np.uint16([[0, 341, 682, 1023, 1000]]), 2)
    assert stream == bytes([2, 0, 0, 0, 5, 0, 0, 0, 1, 0b00_01_10_11, 0b11_000000])


def test_it_is_not_offered_for_images(photo):
    assert "uniform" not in CODECS
    with pytest.raises(VcmError, match="cannot code images"):
        create_codec("uniform").encode(photo, 8)


def test_a_label_reads_as_it_is_said():
    labels = [kind.scale.label(4) for kind in (Jpeg, Vvc, Uniform)]
    assert labels == ["Q 4", "QP 4", "4 bits"]
