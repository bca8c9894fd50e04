"""However a stream or a file of settings is damaged, only one line of ours comes out."""

import json
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.fuzzing import damaged_bytes, damaged_json, damaged_text, fuzz, only_our_error
from vcm_lightning.codecs import create_codec
from vcm_lightning.deploy import Sender
from vcm_lightning.deploy.bundle import Bundle, SenderSpec
from vcm_lightning.features import FeatureCoder
from vcm_lightning.imaging.images import PixelRule
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.pipelines import OperatingPoint, PixelPipeline
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.results.curve_file import read_curve
from vcm_lightning.system.yaml_file import read_yaml

IMAGE = np.random.default_rng(0).integers(256, size=(37, 50, 3), dtype=np.uint8)


def shapes_for(size):
    return [(4, -(-size[1] // 16), -(-size[0] // 16))]


@cache
def feature_stream(name):
    coder = FeatureCoder(create_codec(name), b"model", shapes_for)
    maps = [np.random.default_rng(0).normal(size=(4, 9, 13)).astype(np.float32)]
    return coder, coder.encode_all([(maps, (200, 130), coder.codec.scale.tested[0])], False)[0]


@cache
def noted_stream(name):
    quality = create_codec(name).scale.tested[0]
    codec = PixelPipeline(OperatingPoint(name, quality, scale=0.25), 3)
    [stream] = codec.encode([IMAGE])
    assert len(stream) > len(codec.codec.encode(codec.reduce(IMAGE), quality))
    return codec, stream


@pytest.mark.parametrize("name", ["uniform", "avc", "hevc", "vvc"])
@fuzz
@given(data=st.data())
def test_feature_streams(name, data):
    coder, stream = feature_stream(name)
    damaged = data.draw(damaged_bytes(stream, stop=17) | damaged_bytes(stream))
    with only_our_error():
        maps, size = coder.decode(damaged)
        assert [x.shape for x in maps] == shapes_for(size) and np.isfinite(maps).all()


@pytest.mark.parametrize("name", ["jpeg", "jpeg2000", "webp", "avif", "hevc"])
@fuzz
@given(data=st.data())
def test_the_note_of_a_shrunk_images_size(name, data):
    codec, stream = noted_stream(name)
    damaged = data.draw(damaged_bytes(stream, start=-5) | damaged_bytes(stream, start=-16))
    with only_our_error():
        height, width, _ = codec.decode(damaged).shape
        assert abs(height - 36) <= 128 and abs(width - 48) <= 128


@fuzz
@given(data=st.data())
def test_bundles(tmp_path, data):
    spec = ModelSpec("classification", "cnn3", ("a", "b"), (32, 32), (0.5,), (0.25,))
    settings, geometry = {"compact": True, "subsampling": "4:4:4"}, ResizeCrop(32, 24, (20, 20))
    sender = SenderSpec("jpeg", settings, 30, PixelRule(white=4095), geometry, scale=0.5)
    Bundle(sender, spec).write(tmp_path)
    path = tmp_path / "bundle.json"
    text = path.read_text()
    path.write_bytes(data.draw(damaged_json(json.loads(text)) | damaged_text(text)))
    with only_our_error():
        sender = Sender(tmp_path)
        spec = sender.bundle.spec
        received = spec.receive(sender.pipeline.decode(sender.encode(IMAGE.astype(np.uint16))))
        assert np.isfinite((received - spec.mean) / spec.std).all()
        assert all(isinstance(name, str) for name in (spec.network, *spec.classes))


@fuzz
@given(damaged_text("quality;bpp;value\n5;0,25;61%\n10;0,5;70%\npristine;;75%\n"))
def test_curves(tmp_path, content):
    (tmp_path / "curve.csv").write_bytes(content)
    with only_our_error():
        (rates, values), _ = read_curve(tmp_path / "curve.csv")
        assert min(rates) > 0 and np.isfinite([rates, values]).all()


@fuzz
@given(damaged_text("a: &a {b: 1, c: [2, 3.5]}\nd:\n  <<: *a\n  e: !!bool true\n"))
def test_yaml(tmp_path, content):
    (tmp_path / "study.yaml").write_bytes(content)
    with only_our_error():
        read_yaml(tmp_path / "study.yaml")
