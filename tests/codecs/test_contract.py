"""What every codec promises."""

import json
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vcm_lightning.codecs import CODECS, Vvc, create_codec
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import with_planes


@pytest.fixture(scope="module", params=CODECS)
def codec(request):
    return Vvc("faster") if request.param == "vvc" else create_codec(request.param)


@pytest.fixture(scope="module")
def stream(codec, photo):
    return codec.encode(photo, codec.scale.tested[0])


def decoded_shape(codec, image):
    # Early versions of Pillow open a grey AVIF file as RGB.
    old_avif = codec.name == "avif" and Image.open(BytesIO(codec.encode(image, 50))).mode == "RGB"
    return (*image.shape[:2], 3) if codec.name == "webp" or old_avif else image.shape


def test_an_independent_decoder_sees_the_same_picture(codec, stream, ffmpeg, psnr):
    png = ffmpeg(codec, stream, "-pix_fmt", "rgb24", "-c:v", "png", "-f", "image2pipe", "-").stdout
    assert psnr(np.asarray(Image.open(BytesIO(png))), codec.decode(stream)) > 37


def test_rate_and_psnr_fall_as_the_quality_worsens(codec, photo, psnr):
    scale = codec.scale
    streams = [codec.encode(photo, quality) for quality in (scale.high, *scale.tested[::2])]
    fidelities = [psnr(photo, codec.decode(stream)) for stream in streams]
    assert all(len(better) > len(worse) for better, worse in pairwise(streams))
    assert all(better > worse for better, worse in pairwise(fidelities))
    assert fidelities[0] > 36


def test_the_schedule_passes_every_test_point(codec):
    scale = codec.scale
    ranks = [scale.distortion_rank(q) for q in (scale.best, scale.high, *scale.tested, scale.worst)]
    assert len(scale.tested) == 6
    assert all(first < second for first, second in pairwise(ranks))
    assert scale.mixed[0] <= min(scale.tested) < max(scale.tested) <= scale.mixed[1]


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("size", [(1, 1), (33, 17), (2, 51)])
def test_awkward_sizes_survive(codec, photo, psnr, size, grey):
    image = with_planes(photo, 1 if grey else 3)[: size[0], : size[1]]
    decoded = codec.decode(codec.encode(image, codec.scale.high))
    assert (decoded.shape, decoded.dtype) == (decoded_shape(codec, image), np.uint8)
    assert psnr(image, with_planes(decoded, 1 if grey else 3)) > 32


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(data=st.data(), height=st.integers(1, 40), width=st.integers(1, 40), grey=st.booleans())
def test_any_image_comes_back_in_its_shape(codec, data, height, width, grey):
    shape = (height, width) if grey else (height, width, 3)
    image = np.random.default_rng(height).integers(0, 256, shape, np.uint8)
    ends = codec.scale.best, codec.scale.worst
    quality = data.draw(st.sampled_from(ends) | st.integers(*sorted(ends)))
    assert codec.decode(codec.encode(image, quality)).shape == decoded_shape(codec, image)


def test_copies_threads_and_strides_give_the_same_bytes(codec, photo, stream):
    rebuilt = type(codec)(**json.loads(json.dumps(codec.settings())))
    copies = [codec, rebuilt, pickle.loads(pickle.dumps(codec))]
    image, quality = np.asfortranarray(photo), np.int64(codec.scale.tested[0])
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda copy: copy.encode(image, quality), copies)) == {stream}


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_one_core_gives_the_same_bytes(photo):
    script = """
import os, pickle, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
codecs, image = pickle.load(sys.stdin.buffer)
pickle.dump([codec.encode(image, 30) for codec in codecs], sys.stdout.buffer)
"""
    codecs = [Vvc("faster") if name == "vvc" else create_codec(name) for name in CODECS]
    image = np.tile(photo, (3, 3, 1))
    child = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((codecs, image)),
        capture_output=True,
        check=True,
    )
    assert pickle.loads(child.stdout) == [codec.encode(image, 30) for codec in codecs]


def test_a_stream_names_no_encoder(stream):
    assert not re.search(rb"x264|x265|VVenC|OpenJPEG|Lavc|libavif", stream)


def test_the_description_has_a_version(codec):
    assert re.match(r"\S+ (core )?\d+", codec.describe())


def test_qualities_out_of_range_are_refused(codec, photo):
    low, high = sorted((codec.scale.best, codec.scale.worst))
    for quality in (low - 1, high + 1):
        with pytest.raises(VcmError, match=f"{low} to {high}"):
            codec.encode(photo, quality)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((8, 8, 4), "u1"), ((8, 8, 3), "u2"), ((8, 8), "f4"), ((0, 8), "u1")]
)
def test_other_arrays_are_refused(codec, shape, dtype):
    with pytest.raises(VcmError, match="cannot code"):
        codec.encode(np.zeros(shape, dtype), codec.scale.high)


def test_truncated_streams_are_refused(codec, stream):
    for length in (*range(0, len(stream) - 3, 7), len(stream) - 3):
        with pytest.raises(VcmError):
            codec.decode(stream[:length])


def test_other_codecs_refuse_the_stream(codec, stream):
    for other in CODECS.keys() - {codec.name}:
        with pytest.raises(VcmError):
            create_codec(other).decode(stream)


def test_damage_raises_only_our_error(codec, stream):
    random = np.random.default_rng(0)
    for position in (*range(0, 100, 3), *random.integers(len(stream), size=20)):
        damaged = bytearray(stream)
        damaged[position] ^= 1 << random.integers(8)
        with suppress(VcmError):
            assert codec.decode(bytes(damaged)).dtype == np.uint8


def test_pictures_over_the_limit_are_refused(codec, stream, monkeypatch):
    monkeypatch.setattr("vcm_lightning.imaging.images.MAX_PIXELS", 1000)
    with pytest.raises(VcmError, match="larger than the limit"):
        codec.decode(stream)


def test_an_unknown_name_lists_the_codecs():
    with pytest.raises(VcmError, match="jpeg, jpeg2000, webp, avif, avc, hevc, vvc"):
        create_codec("bpg")


def test_importing_stays_light():
    script = "import sys, vcm_lightning.codecs; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "av", "imageio_ffmpeg"}.intersection(loaded)
