from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vcm_lightning.codecs import CODECS, Jpeg
from vcm_lightning.pipelines import PRISTINE, OperatingPoint, PixelPipeline, deliver


def pipeline(codec, quality, scale=1.0, grey=False, **settings):
    return PixelPipeline(OperatingPoint(codec, quality, settings, scale, grey), 1 if grey else 3)


@given(st.integers(1, 300), st.integers(1, 300), st.floats(1 / 64, 1), st.booleans())
def test_any_size_comes_back(width, height, factor, grey):
    scaled = pipeline("jpeg", 50, factor, grey, compact=True)
    decoded = scaled.decode(*scaled.encode([np.full((height, width, 3), 90, np.uint8)]))
    assert decoded.shape == ((height, width) if grey else (height, width, 3))


def test_a_size_that_divides_evenly_costs_nothing(photo):
    small, file = Image.fromarray(photo).resize((40, 32), Image.LANCZOS), BytesIO()
    small.save(file, "JPEG", quality=30)
    codec = pipeline("jpeg", 30, 0.5)
    assert codec.encode([photo]) == [file.getvalue()]
    enlarged = Image.open(file).resize((80, 64), Image.BICUBIC)
    assert np.array_equal(codec.decode(file.getvalue()), enlarged)


@pytest.mark.parametrize("name", CODECS)
def test_other_decoders_skip_the_note(name, photo, ffmpeg, psnr):
    inner, image = CODECS[name](), photo[:63, :79]
    codec = pipeline(name, inner.scale.high, 0.5)
    [stream] = codec.encode([image])
    bare = inner.encode(codec.reduce(image), inner.scale.high)
    assert 0 < len(stream) - len(bare) <= 10
    assert psnr(codec.decode(stream), image) > 25
    raw = "-f", "rawvideo", "-pix_fmt", "rgb24", "-"
    assert ffmpeg(inner, stream, *raw).stdout == ffmpeg(inner, bare, *raw).stdout != b""
    if not inner.takes_frames:
        assert np.array_equal(Image.open(BytesIO(stream)), inner.decode(bare))


def test_each_input_meets_its_own_pipeline(photo):
    jpeg, webp = pipeline("jpeg", 7), pipeline("webp", 9, 0.5)
    jobs = [(jpeg, photo), (webp, photo), (None, photo), (jpeg, photo[::-1])]
    first, shrunk, uncoded, last = deliver(jobs)
    assert [first.bits, last.bits] == [8 * len(Jpeg().encode(x, 7)) for x in (photo, photo[::-1])]
    assert shrunk.received.shape == photo.shape and shrunk.bits == 8 * len(*webp.encode([photo]))
    assert uncoded.received is photo and uncoded.bits == 0


def test_an_id_never_changes_and_tells_points_apart():
    settings = {"compact": True, "subsampling": "4:4:4"}
    points = [
        PRISTINE,
        OperatingPoint("jpeg", 30),
        OperatingPoint("jpeg", 30, settings, 0.5),
        OperatingPoint("jpeg", 30, dict(reversed(settings.items())), 0.5),
    ]
    assert [point.id for point in points] == ["pristine", "jpeg-30", *["jpeg-30-57567f"] * 2]
    assert OperatingPoint("jpeg", 30, settings, 0.5, True).id != points[-1].id
