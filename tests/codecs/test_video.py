"""AVC, HEVC and VVC. Set VCM_TEST_VTM and VCM_TEST_VTM_CONFIG to include a build of VTM."""

import os
import re

import av
import numpy as np
import pytest

from vcm_lightning.codecs import Avc, Hevc, Vvc, annexb, create_codec, video, x26x
from vcm_lightning.codecs.planes import Layout, Source
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import with_planes

RAMP = np.linspace(0, 1023, 32 * 32).round().astype(np.uint16).reshape(32, 32)


@pytest.fixture(params=["avc", "hevc", "vvc", "vtm"])
def codec(request):
    if request.param != "vtm":
        return create_codec(request.param)
    if "VCM_TEST_VTM" not in os.environ:
        pytest.skip("VCM_TEST_VTM does not name an EncoderApp")
    return Vvc(vtm=os.environ["VCM_TEST_VTM"], vtm_config=os.environ["VCM_TEST_VTM_CONFIG"])


@pytest.fixture
def trace(ffmpeg):
    """ffmpeg's reading of a stream's headers, as text."""

    def read(codec, stream):
        arguments = "-c", "copy", "-bsf:v", "trace_headers", "-f", "null", "-"
        return ffmpeg(codec, stream, *arguments).stderr.decode().partition("Packet:")[2]

    return read


def field(headers, name):
    [value] = set(re.findall(rf"\s\w*{name} +[01]+ = (-?\d+)", headers))
    return int(value)


@pytest.mark.parametrize("qp", [0, 22, 51])
def test_the_stream_has_the_qp_that_was_asked_for(codec, photo, trace, qp):
    headers = trace(codec, codec.encode(photo[:24, :24], qp))
    assert 26 + field(headers, "init_qp_minus26") + field(headers, "(?:slice|sh)_qp_delta") == qp
    if codec.name != "avc":
        assert field(headers, "cu_qp_delta_enabled_flag") == 0


def test_images_are_full_range_420_at_ten_bits(codec, photo, trace):
    headers = trace(codec, codec.encode(photo[:24, :24], 32))
    assert field(headers, "chroma_format_idc") == 1
    assert field(headers, "(?:bit_depth_luma|bitdepth)_minus8") == 2
    assert field(headers, "full_range_flag") == 1
    assert not re.search("Supplemental|Delimiter", headers, re.IGNORECASE)


def test_a_ramp_keeps_its_whole_range_as_400(codec, trace, ffmpeg):
    stream = codec.encode(RAMP, 4)
    decoded = codec.decode(stream)
    assert decoded.dtype == np.uint16
    assert np.abs(decoded.astype(int) - RAMP).max() <= 3
    assert field(trace(codec, stream), "chroma_format_idc") == 0
    assert ffmpeg(codec, stream, "-f", "rawvideo", "-").stdout.startswith(decoded.tobytes())


def test_an_odd_frame_keeps_its_shape(codec, psnr):
    frame = RAMP[:5, :31]
    assert psnr(frame, codec.decode(codec.encode(frame, 4)), white=1023) > 50


@pytest.mark.parametrize("shape", [(21, 27, 3), (21, 27)])
def test_noise_at_qp_0_needs_over_8_bits_a_pixel_and_gets_them(codec, shape, ffmpeg, psnr):
    top, dtype = (256, np.uint8) if len(shape) == 3 else (1024, np.uint16)
    noise = np.random.default_rng(0).integers(0, top, shape, dtype)
    stream = codec.encode(noise, 0)
    assert len(stream) > 22 * 28
    assert b"28x22" in ffmpeg(codec, stream, "-f", "null", "-").stderr
    luma = [with_planes(x, 1) for x in (noise, codec.decode(stream))]
    assert psnr(*luma, white=top - 1) > 33


def test_black_and_white_survive(codec):
    image = np.zeros((16, 32), np.uint8)
    image[:, 16:] = 255
    assert np.array_equal(codec.decode(codec.encode(image, 0)), image)


def test_a_frame_deeper_than_ten_bits_is_refused():
    with pytest.raises(VcmError, match="reaches 1024"):
        Hevc().encode(RAMP + 1, 32)


def test_header_bits_are_the_parameter_sets(codec, photo, ffmpeg):
    stream = codec.encode(photo[:24, :24], 22)
    form, types = {"avc": ("h264", "7-8"), "hevc": ("hevc", "32-34"), "vvc": ("vvc", "14-16")}[
        codec.name
    ]
    only_sets = "-c", "copy", "-bsf:v", f"filter_units=pass_types={types}", "-f", form, "-"
    sets = ffmpeg(codec, stream, *only_sets).stdout
    # ffmpeg may put a delimiter first.
    assert codec.header_bits(stream) == 8 * (len(sets) - sets.index(stream[:6]))


def test_every_truncation_is_refused(codec, photo):
    stream = codec.encode(photo[:17, :17], 32)
    for length in range(len(stream)):
        with pytest.raises(VcmError, match="cut short"):
            codec.decode(stream[:length])


def test_two_streams_in_one_file_are_refused(codec):
    with pytest.raises(VcmError, match="damaged"):
        codec.decode(2 * codec.encode(RAMP, 32))


def test_a_grey_picture_labelled_as_colour_is_refused():
    picture, _ = annexb.HEVC.open(Hevc().encode(RAMP, 32))
    with pytest.raises(VcmError, match="colour planes"):
        Hevc().decode(annexb.HEVC.close(picture, Layout(0, 0, Source.RGB)))


@pytest.mark.parametrize(
    ("kind", "before_size"),
    [
        (16, "00000100000"),
        (15, f"{0:016b}00"),
        # Two sublayers, constraints with six more bits, a sublayer's level and a sub-profile.
        (15, f"{0b001_0101_1:016b}{'1' * 90}{6:08b}{'1' * 6}{0x80FF01:024b}{'1' * 32}011"),
    ],
    ids=["picture", "sequence", "sequence with every option"],
)
def test_a_huge_vvc_picture_never_reaches_the_decoder(kind, before_size, monkeypatch):
    monkeypatch.delattr("vcm_lightning.codecs.video.open_context")
    side = f"{20_000 + 1:029b}"
    bits = f"{kind << 3 | 1:016b}{before_size}{side}{side}1"
    stream = annexb.VVC.close(
        b"\0\0\0\1" + np.packbits(list(map(int, bits))).tobytes(), Layout(0, 0, Source.RGB)
    )
    with pytest.raises(VcmError, match="20000×20000"):
        Vvc().decode(stream)


@pytest.mark.parametrize("kind", [Avc, Hevc, Vvc])
def test_the_preset_is_checked_used_and_named(kind, photo):
    assert "preset faster" in kind("faster").describe()
    assert kind("faster").encode(photo, 32) != kind().encode(photo, 32)
    with pytest.raises(VcmError, match="preset"):
        kind("quick")


def test_a_pyav_without_the_encoder_says_what_to_install(photo, monkeypatch):
    monkeypatch.setattr(Hevc, "encoder", "absent")
    with pytest.raises(VcmError, match="libabsent: pip install"):
        Hevc().encode(photo, 32)


@pytest.mark.parametrize("kind", [Avc, Hevc])
def test_ffmpeg_knows_every_option(kind, photo, monkeypatch):
    """It passes over unknown ones: with a warning for the encoder's own, and else in silence."""
    contexts, real = [], video.open_context
    for module in (video, x26x):
        monkeypatch.setattr(
            module, "open_context", lambda *args: contexts.append(real(*args)) or contexts[-1]
        )
    av.logging.set_level(av.logging.WARNING)
    try:
        with av.logging.Capture() as logs:
            kind().decode(kind().encode(photo[:24, :24], 32))
    finally:
        av.logging.set_level(None)
    assert not logs and [context.options for context in contexts] == [{}, {}]
