import struct
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcm_lightning.codecs import Avc, Hevc, Jpeg, Uniform, Vvc
from vcm_lightning.errors import VcmError
from vcm_lightning.features import FeatureCoder
from vcm_lightning.features.header import Header, split

MODEL, SIZE = b"a model's digest", (200, 130)


def pyramid(size):
    return [(7, -(-size[1] // stride), -(-size[0] // stride)) for stride in (16, 32)]


def features(size=SIZE):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(np.float32) for shape in pyramid(size)]


def error(first, second):
    return max(np.abs(a.astype(float) - b).max() for a, b in zip(first, second, strict=True))


def resized(stream, size):
    header, picture = split(stream)
    return Header(header.identity, size, header.limits).to_bytes() + picture


@pytest.fixture(
    scope="module", params=[Vvc("faster"), Hevc(), Avc(), Uniform()], ids=lambda codec: codec.name
)
def coder(request):
    return FeatureCoder(request.param, MODEL, pyramid)


@pytest.fixture(scope="module")
def stream(coder):
    return coder.encode_all([(features(), SIZE, coder.codec.scale.tested[1])])[0]


@pytest.fixture
def plain():
    return FeatureCoder(Uniform(), MODEL, pyramid)


@pytest.mark.parametrize("size", [SIZE, (1, 1), (33, 500)])
def test_maps_and_size_come_back(coder, size):
    maps = features(size)
    [stream] = coder.encode_all([(maps, size, coder.codec.scale.best)])
    decoded, decoded_size = coder.decode(stream)
    assert decoded_size == size
    assert [(x.shape, x.dtype) for x in decoded] == [(x.shape, x.dtype) for x in maps]
    assert error(maps, decoded) < 0.06
    assert error([coder.frame(maps)], [coder.decoded_frame(stream)]) < 8


@pytest.mark.parametrize("value", [0, -3.7, 3e38])
def test_a_constant_map_is_exact_at_the_worst_quality(coder, value):
    maps = [np.full_like(x, value) for x in features()]
    [stream] = coder.encode_all([(maps, SIZE, coder.codec.scale.worst)])
    assert error(maps, coder.decode(stream)[0]) == 0


@pytest.mark.parametrize("scale", [1e-42, 1, 8e37])
def test_any_range_fills_the_ten_bits(plain, scale):
    maps = [x * np.float32(scale) for x in features()]
    assert (plain.frame(maps).min(), plain.frame(maps).max()) == (0, 1023)
    assert error(maps, plain.decode(plain.encode_all([(maps, SIZE, 8)])[0])[0]) < 0.03 * scale


def test_fixed_limits_replace_the_range_and_clip():
    coder = FeatureCoder(Uniform(), MODEL, lambda size: [(1, 1, 4)], limits=(-1, 1))
    [stream] = coder.encode_all([([np.float32([[[-0.5, -0.1, 0.6, 7]]])], SIZE, 2)])
    assert coder.decode(stream)[0][0].ravel() == pytest.approx([-1 / 3, -1 / 3, 1 / 3, 1])


def test_the_stream_is_the_documented_header_and_the_codecs_own(coder, stream):
    values = np.concatenate([x.ravel() for x in features()])
    header = b"\xc1a mo\xc8\x01\x82\x01" + struct.pack(">2f", values.min(), values.max())
    picture = coder.codec.encode(coder.frame(features()), coder.codec.scale.tested[1])
    assert stream == header + picture
    assert coder.header_bits(stream) == coder.codec.header_bits(picture)


@given(st.integers(1, 170_000_000), st.booleans())
def test_any_size_survives_the_header(side, upright):
    size = side, 170_000_000 // side
    header = Header(b"four", size[::-1] if upright else size, (-1.5, 2))
    assert split(header.to_bytes() + b"rest") == (header, b"rest")


def test_maps_coded_together_give_the_streams_of_each_alone(plain):
    first, second = features(), [x**2 for x in features()]
    jobs = [(maps, SIZE, bits) for bits in (8, 4, 2) for maps in (first, second)]
    assert plain.encode_all(jobs) == [plain.encode_all([job])[0] for job in jobs]


@pytest.mark.parametrize("limits", [None, (-1, 1)])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_features_that_are_not_finite_are_refused(value, limits):
    maps = features()
    maps[1][3, 2, 1] = value
    with pytest.raises(VcmError, match="NaN or infinity"):
        FeatureCoder(Uniform(), MODEL, pyramid, limits).encode_all([(maps, SIZE, 8)])


def test_maps_that_the_receiver_would_not_expect_are_refused(plain):
    with pytest.raises(VcmError, match="130×200 should give"):
        plain.encode_all([(features(), SIZE[::-1], 8)])


def test_a_codec_for_images_only_is_refused():
    with pytest.raises(VcmError, match="jpeg cannot code features"):
        FeatureCoder(Jpeg(), MODEL, pyramid)


def test_every_truncation_is_refused(coder, stream):
    for length in range(len(stream)):
        with pytest.raises(VcmError, match="cut short"):
            coder.decode(stream[:length])


@pytest.mark.parametrize(
    ("start", "end", "replacement", "message"),
    [
        (0, 1, b"\xff", "not a feature stream"),
        (0, 1, b"\xc2", "unknown version 2"),
        (4, 5, b"?", "another bundle"),
        (5, 9, 2 * b"\xff\xff\x7f", "2097151×2097151 is absurd"),
        (5, 7, b"\0", "0×130 is absurd"),
        (5, 7, 99 * b"\xff", "28 bits is absurd"),
        (9, 13, struct.pack(">f", np.nan), "not a range"),
        (9, 13, struct.pack(">f", 99), "not a range"),
    ],
)
def test_a_bad_header_is_refused_by_name(plain, start, end, replacement, message):
    [stream] = plain.encode_all([(features(), SIZE, 2)])
    with pytest.raises(VcmError, match=message):
        plain.decode(stream[:start] + replacement + stream[end:])


def test_a_frame_of_another_size_is_refused(coder, stream):
    with pytest.raises(VcmError, match="not a frame of"):
        coder.decode(resized(stream, (400, 130)))


@pytest.mark.parametrize("codec", [Vvc("faster"), Hevc(), Avc()], ids=lambda codec: codec.name)
def test_a_picture_far_larger_than_the_header_implies_is_not_decoded(codec):
    picture = codec.encode(np.zeros((256, 256), np.uint16), 51)
    stream = Header(MODEL[:4], (16, 16), (0, 1)).to_bytes() + picture
    with pytest.raises(VcmError, match="256×256 is larger than the limit"):
        FeatureCoder(codec, MODEL, pyramid).decode(stream)


def test_a_size_that_implies_an_absurd_frame_is_refused(stream, coder):
    wide = FeatureCoder(coder.codec, MODEL, lambda size: [(256, size[1] // 4, size[0] // 4)])
    with pytest.raises(VcmError, match="40000×40000 is larger than the limit"):
        wide.decode(resized(stream, (10_000, 10_000)))
    with pytest.raises(VcmError, match="has no features"):
        wide.decode(resized(stream, (3, 3)))


def test_damage_raises_only_our_error(coder, stream):
    random = np.random.default_rng(0)
    for position in (*random.integers(20, size=100), *random.integers(len(stream), size=200)):
        noise, cut = random.bytes(random.integers(1, 4)), random.integers(4)
        with suppress(VcmError):
            maps, size = coder.decode(stream[:position] + noise + stream[position + cut :])
            assert [x.shape for x in maps] == pyramid(size)
            assert all(np.isfinite(x).all() for x in maps)


def test_importing_needs_no_torch():
    script = "import sys, vcm_lightning.features; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
