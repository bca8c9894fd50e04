"""Encoders that are missing, fail or hang."""

import os
import sys

import pytest

from vcm_lightning.codecs import Vvc, encode_all
from vcm_lightning.codecs.programs import time_limit
from vcm_lightning.errors import VcmError

WRITE = "open('stream.bin', 'wb').write(b'\\0\\0\\1\\0\\x79half a header')"
# Passes the check of the installation, which codes a 16×16 picture.
INSTALLED = f"if '16x16' in sys.argv: {WRITE}; sys.exit()\n"


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        (f"{WRITE}; sys.exit('out of memory')", "status 1: out of memory"),
        (f"{WRITE}; os.kill(os.getpid(), 9)", "status -9"),
        ("print('bad option')", "wrote nothing: bad option"),
        (WRITE, "wrote no picture"),
        ("open('stream.bin', 'wb').write(open('source.yuv', 'rb').read())", "wrote no picture"),
    ],
)
def test_a_failure_is_reported_and_not_cached(
    behaviour, message, mock_program, photo, stream_cache, monkeypatch
):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", mock_program(INSTALLED + behaviour))
    with pytest.raises(VcmError, match=message):
        encode_all(Vvc(), [(photo, 32), (photo[::-1], 32)])
    assert not stream_cache.exists()


def test_a_hung_encoder_is_ended(mock_program, photo, tmp_path, monkeypatch):
    record = tmp_path / "pid"
    hang = f"open({str(record)!r}, 'w').write(str(os.getpid())); time.sleep(60)"
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", mock_program(INSTALLED + hang))
    Vvc().describe()
    monkeypatch.setenv("VCM_ENCODER_TIMEOUT", "1")
    with pytest.raises(VcmError, match="no result after 1 s"):
        Vvc().encode(photo, 32)
    with pytest.raises(ProcessLookupError):
        os.kill(int(record.read_text()), 0)


def test_a_hung_run_has_each_pictures_time_and_is_not_repeated(mock_program, photo, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", mock_program(INSTALLED + "time.sleep(60)"))
    Vvc().describe()
    monkeypatch.setenv("VCM_ENCODER_TIMEOUT", "0.1")
    with pytest.raises(VcmError, match=r"no result after 0\.2 s"):
        encode_all(Vvc(), [(photo, 32), (photo[::-1], 32)])


def test_the_time_limit_grows_with_the_picture():
    assert time_limit(2_000_000, 100) - time_limit(1_000_000, 100) == pytest.approx(100)
    assert time_limit(1_000_000, 100, pictures=2) == time_limit(2_000_000, 100)


@pytest.mark.parametrize("setting", ["soon", "0", "nan", "inf"])
def test_a_bad_time_limit_is_refused(setting, monkeypatch):
    monkeypatch.setenv("VCM_ENCODER_TIMEOUT", setting)
    with pytest.raises(VcmError, match="VCM_ENCODER_TIMEOUT"):
        time_limit(1, 1)


def test_without_imageio_ffmpeg_the_extra_is_named_and_decoding_works(photo, monkeypatch):
    stream = Vvc("faster").encode(photo, 32)
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    with pytest.raises(VcmError, match="pip install imageio-ffmpeg"):
        Vvc().describe()
    assert Vvc().decode(stream).shape == photo.shape


def test_an_ffmpeg_without_vvenc_says_what_to_install(mock_program, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", mock_program("sys.exit('Unknown encoder')"))
    with pytest.raises(VcmError, match=r"pip install.*Unknown encoder"):
        Vvc().describe()


def test_a_missing_ffmpeg_is_named(photo, tmp_path, monkeypatch):
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(tmp_path / "absent"))
    with pytest.raises(VcmError, match="absent: cannot be run"):
        Vvc().encode(photo, 32)


def test_vtm_needs_its_program_and_its_config(mock_program, tmp_path):
    with pytest.raises(VcmError, match="both or neither"):
        Vvc(vtm="EncoderApp")
    with pytest.raises(VcmError, match=r"vtm_config: .* is not a file"):
        Vvc(vtm=mock_program(""), vtm_config=str(tmp_path / "absent.cfg")).describe()


def test_vtm_is_described_by_the_content_of_its_config(mock_program, tmp_path):
    program = mock_program(f"{WRITE}; print('VTM Encoder Version 23.13')")
    descriptions = set()
    for tool in ("ALF", "SAO"):
        config = tmp_path / tool / "intra.cfg"
        config.parent.mkdir()
        config.write_text(f"{tool}: 0")
        codec = Vvc(vtm=program, vtm_config=str(config))
        descriptions.add(Vvc(**codec.settings()).describe())
    assert [description[:9] for description in descriptions] == 2 * ["VTM 23.13"]
