import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from torchvision.transforms import v2

from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule, read_image, size_of
from vcm_lightning.imaging.resize_crop import IMAGENET_CROP, ResizeCrop

COLOURS = np.random.default_rng(0).integers(256, size=(6, 10, 3), dtype=np.uint8)


def deep_colour_png(values):
    def chunk(kind, content):
        check = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + check

    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(tmp_path, orientation, suffix):
    image = Image.fromarray(COLOURS[..., 0])
    image.getexif()[ExifTags.Base.Orientation] = orientation
    image.save(tmp_path / f"a{suffix}", exif=image.getexif())
    upright = np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(PixelRule(grey=True).read(tmp_path / f"a{suffix}"), upright)


@pytest.mark.parametrize(("white", "shift"), [(4095, 4), (65535, 8)])
def test_deep_images_keep_their_top_bits_and_are_not_stretched(tmp_path, white, shift):
    dim = COLOURS // 2
    deep = (dim.astype(np.uint16) << shift) + 7
    Image.fromarray(deep[..., 0]).save(tmp_path / "grey.png")
    (tmp_path / "colour.png").write_bytes(deep_colour_png(deep))
    assert np.array_equal(PixelRule(True, white).read(tmp_path / "grey.png"), dim[..., 0])
    assert np.array_equal(PixelRule(False, white).read(tmp_path / "colour.png"), dim)


def test_transparency_shows_white_and_palettes_and_cmyk_show_their_colours(tmp_path):
    Image.new("RGBA", (2, 2), (200, 0, 0, 0)).save(tmp_path / "clear.png")
    Image.new("RGB", (2, 2), (0, 102, 255)).quantize().save(tmp_path / "palette.png")
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "cyan.jpg")
    names = "clear.png", "palette.png", "cyan.jpg"
    corners = [PixelRule().read(tmp_path / name)[0, 0].tolist() for name in names]
    assert corners == [[255, 255, 255], [0, 102, 255], [0, 255, 255]]


@given(st.integers(20, 700), st.integers(20, 700))
def test_imagenet_framing_is_torchvisions(width, height):
    image = Image.fromarray(COLOURS).resize((width, height))
    theirs = v2.CenterCrop(224)(v2.Resize(256)(image))
    assert np.array_equal(IMAGENET_CROP.apply(np.asarray(image)), theirs)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(1, 300))
def test_send_size_fits_and_never_enlarges(width, height, side):
    sent = size_of(ResizeCrop(send_size=(side, side)).apply(np.zeros((height, width), np.uint8)))
    assert max(sent) == min(side, max(width, height))
    assert sent[0] <= width and sent[1] <= height


@pytest.mark.parametrize("values", [np.uint16([[5000, 9000]]), np.float32([[0.2, 0.9]])])
def test_a_new_image_on_another_scale_is_refused(values):
    with pytest.raises(VcmError, match="ran from 0 to 4095"):
        PixelRule(True, 4095).check(values)


def test_a_file_of_several_pages_is_refused_but_a_preview_does_not_count(tmp_path):
    page = Image.fromarray(COLOURS)
    page.save(tmp_path / "pages.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "preview.tif", save_all=True, append_images=[page.reduce(2)])
    assert np.array_equal(read_image(tmp_path / "preview.tif"), COLOURS)
    with pytest.raises(VcmError, match="several pages"):
        read_image(tmp_path / "pages.tif")


def twelve_bit_colour():
    return np.random.default_rng(0).integers(4096, size=(32, 48, 3), dtype=np.uint16)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("planar", [False, True])
def test_deep_colour_tiffs_keep_every_bit(tmp_path, compression, planar):
    values, path = twelve_bit_colour(), tmp_path / "deep.tif"
    stored, layout = (values.transpose(2, 0, 1), "separate") if planar else (values, "contig")
    tifffile.imwrite(path, stored, photometric="rgb", planarconfig=layout, compression=compression)
    assert np.array_equal(read_image(path), values)


@pytest.mark.parametrize("layout", [{"tile": (16, 16)}, {"bigtiff": True}])
def test_deep_colour_that_would_be_misread_is_refused(tmp_path, layout):
    tifffile.imwrite(tmp_path / "deep.tif", twelve_bit_colour(), photometric="rgb", **layout)
    with pytest.raises(VcmError, match=r"deep\.tif.*in strips"):
        read_image(tmp_path / "deep.tif")


def test_a_deep_ppm_keeps_every_bit(tmp_path):
    values = twelve_bit_colour()
    (tmp_path / "deep.ppm").write_bytes(b"P6 48 32 65535\n" + values.astype(">u2").tobytes())
    assert np.array_equal(read_image(tmp_path / "deep.ppm"), values)


def test_a_broken_exif_block_is_passed_over(tmp_path):
    Image.new("L", (4, 2), 9).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense here")
    assert read_image(tmp_path / "a.png").tolist() == [[9] * 4] * 2
