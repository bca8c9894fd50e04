"""Reading what cameras and phones write."""

import numpy as np
import pytest

from tests.video.support import SIZE, ffmpeg, film, played, scene
from vcm_lightning.errors import VcmError
from vcm_lightning.video.clips import TICKS, as_rgb, from_arrays, read_video

USUAL = "-crf 8 -pix_fmt yuv420p"
FILES = {
    "a.mp4": USUAL,
    "a.mkv": USUAL,
    "a.ts": USUAL,
    "a.h264": USUAL,
    "a.265": f"{USUAL} -c:v libx265 -x265-params log-level=none -f hevc",
    "a.avi": "-c:v mjpeg -q:v 1",
    "mpeg4.avi": "-c:v mpeg4 -q:v 1 -bf 2",
    "a.y4m": "-pix_fmt yuv420p",
    "full.mp4": "-crf 8 -vf scale=out_range=pc,format=yuv420p",
    "bt709.mp4": "-crf 8 -vf scale=out_color_matrix=bt709,format=yuv420p -colorspace bt709",
    "deep.mov": "-crf 8 -pix_fmt yuv422p10le",
    "a:b é.mp4": USUAL,
}


def frames_of(path):
    return np.array([*as_rgb(read_video(path).frames)])


def error(first, second):
    return np.abs(np.subtract(first, second, dtype=float)).mean()


@pytest.mark.parametrize("name", FILES)
def test_every_container_range_and_matrix_gives_the_scene(tmp_path, name):
    path = film(tmp_path / name, 12, FILES[name])
    frames = frames_of(path)
    assert read_video(path).fps == pytest.approx(10)
    assert error(frames, [*scene(12)]) < 3
    assert error(frames[0, 42:48, 54:60].mean((0, 1)), [200, 70, 70]) < 3


@pytest.mark.parametrize("flip", ["", "-display_hflip"])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_turned_as_ffmpeg_turns_them(tmp_path, degrees, flip):
    turned = tmp_path / "turned.mp4"
    ffmpeg(f"-display_rotation {degrees} {flip} -i", film(tmp_path / "a.mp4", 3), "-c copy", turned)
    assert error(frames_of(turned), played(turned, SIZE[:: -1 if degrees % 180 else 1])) < 2


def test_a_variable_rate_keeps_its_frames_and_their_times(tmp_path):
    path = film(tmp_path / "a.mkv", 20, f"{USUAL} -vf select='lt(n,5)+gt(n,9)' -fps_mode vfr")
    times = [frame.pts / TICKS for frame in read_video(path).frames]
    assert times == pytest.approx([n / 10 for n in [*range(5), *range(10, 20)]])


def test_a_capture_that_starts_between_key_frames_begins_at_the_next(tmp_path):
    path = film(tmp_path / "a.ts", 30, f"{USUAL} -g 10 -bf 0 -sc_threshold 0")
    path.write_bytes(path.read_bytes()[188 * 20 :])
    assert error(frames_of(path), [*scene(20, 10)]) < 3


@pytest.mark.parametrize("name", ["a.mp4", "fast.mp4", "a.mkv", "a.avi", "a.h264", "a.y4m"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_that_is_cut_short_is_named(tmp_path, name, kept):
    path = film(tmp_path / name, 40, FILES.get(name, f"{USUAL} -movflags faststart"))
    content = path.read_bytes()
    path.write_bytes(content[: int(kept * len(content)) + 100 * bool(kept)])
    with pytest.raises(VcmError, match=f"{name}: damaged"):
        frames_of(path)


def test_damage_in_the_middle_is_not_concealed(tmp_path):
    content = bytearray((path := film(tmp_path / "a.mp4", 40)).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 300] = bytes(range(150)) * 2
    path.write_bytes(content)
    with pytest.raises(VcmError, match="damaged"):
        frames_of(path)


def test_a_playlist_does_not_lead_to_other_files(tmp_path):
    film(tmp_path / "other.mp4", 3)
    (path := tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(VcmError, match="not a video"):
        frames_of(path)


@pytest.mark.parametrize(
    ("shapes", "words"), [([(64, 64), (64, 48)], "changes at frame 1"), ([(8, 64)], "64×8")]
)
def test_sizes_that_cannot_be_coded_are_refused(shapes, words):
    with pytest.raises(VcmError, match=words):
        list(from_arrays((np.zeros(shape, np.uint8) for shape in shapes), 10).frames)
