from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vcm_lightning.codecs import CODECS, Jpeg, encode_all
from vcm_lightning.codecs.ladder import Ladder
from vcm_lightning.codecs.shrunk import Shrunk


@given(st.integers(1, 300), st.integers(1, 300), st.floats(1 / 64, 1), st.booleans())
def test_any_size_comes_back(width, height, factor, grey):
    codec = Shrunk(Jpeg(compact=True), factor, grey)
    decoded = codec.decode(codec.encode(np.full((height, width, 3), 90, np.uint8), 50))
    assert decoded.shape == ((height, width) if grey else (height, width, 3))


def test_a_size_that_divides_evenly_costs_nothing(photo):
    small, file = Image.fromarray(photo).resize((40, 32), Image.LANCZOS), BytesIO()
    small.save(file, "JPEG", quality=30)
    codec = Shrunk(Jpeg(), 0.5)
    assert codec.encode(photo, 30) == file.getvalue()
    enlarged = Image.open(file).resize((80, 64), Image.BICUBIC)
    assert np.array_equal(codec.decode(file.getvalue()), enlarged)


@pytest.mark.parametrize("name", CODECS)
def test_other_decoders_skip_the_note(name, photo, ffmpeg, psnr):
    inner, image = CODECS[name](), photo[:63, :79]
    codec, quality = Shrunk(inner, 0.5), inner.scale.high
    [stream] = encode_all(codec, [(image, quality)])
    bare = inner.encode(codec.small(image), quality)
    assert 0 < len(stream) - len(bare) <= 10
    assert psnr(codec.decode(stream), image) > 25
    raw = "-f", "rawvideo", "-pix_fmt", "rgb24", "-"
    assert ffmpeg(inner, stream, *raw).stdout == ffmpeg(inner, bare, *raw).stdout != b""
    if not inner.takes_frames:
        assert np.array_equal(Image.open(BytesIO(stream)), inner.decode(bare))


def test_a_ladders_qualities_are_its_rungs(photo):
    ladder = Ladder(
        [{"codec": "webp", "quality": 9, "factor": 0.5}, {"codec": "jpeg", "quality": 7}]
    )
    plain, shrunk = encode_all(ladder, [(photo, 1), (photo, 0)])
    assert plain == Jpeg().encode(photo, 7)
    assert Image.open(BytesIO(shrunk), formats=["WEBP"]).size == (40, 32)
    assert ladder.at(0).decode(shrunk).shape == photo.shape
