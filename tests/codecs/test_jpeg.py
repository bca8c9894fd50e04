from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vcm_lightning.codecs import Jpeg
from vcm_lightning.errors import VcmError


def by_pillow(image, **options):
    file = BytesIO()
    Image.fromarray(image).save(file, "JPEG", **options)
    return file.getvalue()


def opened(stream):
    return Image.open(BytesIO(stream))


@given(st.integers(1, 80), st.integers(1, 64), st.integers(1, 100), st.booleans())
def test_compact_changes_no_pixel_and_is_shorter_than_pillows_optimised_file(
    photo, width, height, quality, grey
):
    image = photo[:height, :width, 0] if grey else photo[:height, :width]
    stream = Jpeg(compact=True).encode(image, quality)
    assert np.array_equal(opened(stream), opened(by_pillow(image, quality=quality)))
    # JFIF's 18 bytes, and 4 for each segment that joins another.
    saved = 18 + 4 * (1 if grey else 4)
    assert len(stream) == len(by_pillow(image, quality=quality, optimize=True)) - saved


@given(st.integers(1, 100))
def test_own_tables_scale_as_the_standard_ones_do(photo, quality):
    standard = list(opened(by_pillow(photo, quality=50)).quantization.values())
    assert Jpeg(tables=standard).encode(photo, quality) == by_pillow(photo, quality=quality)


@pytest.mark.parametrize("subsampling", ["4:2:0", "4:4:4"])
def test_ffmpeg_sees_the_same_colours_without_jfif(photo, ffmpeg, psnr, subsampling):
    codec = Jpeg(compact=True, subsampling=subsampling, tables=[[8] * 64, [9] * 64])
    stream = codec.encode(photo, 50)
    done = ffmpeg(codec, stream, "-f", "rawvideo", "-pix_fmt", "rgb24", "-")
    assert f"yuvj{subsampling.replace(':', '')}p" in done.stderr.decode()
    assert psnr(np.frombuffer(done.stdout, np.uint8).reshape(photo.shape), photo) > 32


@pytest.mark.parametrize("tables", [[[1] * 64], [[1] * 64, [0] * 64], [[1] * 63] * 2, "flat"])
def test_bad_tables_are_refused(tables):
    with pytest.raises(VcmError, match="tables"):
        Jpeg(tables=tables)


def test_noise_that_pillow_cannot_optimise_is_still_coded():
    noise = np.random.default_rng(0).integers(256, size=(400, 400, 3), dtype=np.uint8)
    stream = Jpeg(compact=True, subsampling="4:4:4").encode(noise, 90)
    assert np.array_equal(opened(stream), opened(by_pillow(noise, quality=90, subsampling=0)))
