from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from vcm_lightning.codecs import Avif, Jpeg, Jpeg2000, Webp
from vcm_lightning.errors import VcmError


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("quality", [5, 30, 96])
def test_jpeg_is_what_pillow_saves(photo, mode, quality):
    image, file = Image.fromarray(photo).convert(mode), BytesIO()
    image.save(file, "JPEG", quality=quality)
    stream = Jpeg().encode(np.asarray(image), quality)
    assert stream == file.getvalue()
    assert np.array_equal(Jpeg().decode(stream), Image.open(file))


@pytest.mark.parametrize(("quality", "bpp"), [(64, 1), (52, 0.5)])
def test_jpeg2000_quality_sets_the_rate(photo, quality, bpp):
    image = np.tile(photo, (4, 4, 1))
    for planes in (image, image[..., 0]):
        bits = 8 * len(Jpeg2000().encode(planes, quality))
        assert bits / image[..., 0].size == pytest.approx(bpp, rel=0.05)


def test_a_size_that_the_format_cannot_hold_is_our_error():
    with pytest.raises(VcmError, match="webp encoder failed"):
        Webp().encode(np.zeros((1, 20_000), np.uint8), 50)


def test_frames_are_refused():
    with pytest.raises(VcmError, match="cannot code"):
        Jpeg2000().encode(np.zeros((8, 8), np.uint16), 50)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_100, 60_000])
def test_a_header_that_claims_a_huge_size_is_refused(photo, side):
    stream = bytearray(Jpeg().encode(photo, 30))
    size = stream.index(b"\xff\xc0") + 5
    stream[size : size + 4] = 2 * side.to_bytes(2)
    with pytest.raises(VcmError, match="larger than the limit"):
        Jpeg().decode(bytes(stream))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setattr("PIL.features.check", lambda feature: False)
    with pytest.raises(VcmError, match="libavif: pip install"):
        Avif().describe()
