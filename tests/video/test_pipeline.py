"""A clip's way to a stream and back, and the limits that it keeps."""

import os
import sys
from io import BytesIO

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.video.support import FPS, SIZE, Red, corner, played, scene
from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.over_time import every_frame
from vcm_lightning.pipelines import OperatingPoint, VideoPipeline
from vcm_lightning.video.background import has_background
from vcm_lightning.video.clips import from_arrays
from vcm_lightning.video.coding import decoded
from vcm_lightning.video.settings import VideoSettings


def pipeline(codec="avc", quality=20, preset=None, scale=1.0, **video):
    settings = {"preset": preset}
    return VideoPipeline(
        OperatingPoint(codec, quality, settings, scale, video=VideoSettings(**video))
    )


def coded(sender, frames):
    return sender.encode([from_arrays(frames, FPS)])[0]


@pytest.mark.parametrize(
    ("codec", "preset", "profile"),
    [
        ("avc", None, "High"),
        ("hevc", None, "Main"),
        ("av1", None, "Main"),
        ("vvc", "faster", None),
    ],
)
def test_a_stream_is_an_ordinary_file_of_8_bits(tmp_path, codec, preset, profile):
    sender = pipeline(codec, 12, preset, 0.75, step=2, keyframe_every=2)
    (path := tmp_path / "sent.mp4").write_bytes(stream := coded(sender, scene(45)))
    assert stream == coded(sender, scene(45))
    assert len(played(path, (96, 72))) == 23
    with av.open(path) as container:
        frames, video = list(container.decode(video=0)), container.streams.video[0]
        assert (video.profile, frames[0].format.name) == (profile, "yuv420p")
    assert [frame.time for frame in frames] == pytest.approx(np.arange(23) / 5)
    assert np.diff([n for n, frame in enumerate(frames) if frame.key_frame] + [23]).max() <= 10
    received = np.array(list(sender.decode(stream)), float)
    assert np.abs(received - [*scene(45)][::2]).mean() < 6


@pytest.mark.parametrize(
    ("codec", "preset"),
    [("avc", None), ("avc", "veryslow"), ("hevc", None), ("hevc", "slow"), ("av1", None)],
)
@pytest.mark.parametrize(
    "video",
    [
        {"max_delay": 0},
        {"max_delay": 0.5},
        {"max_delay": 0.5, "step": 2, "smooth": True, "blur": 0.01},
        {"max_delay": 1.6, "denoise": True},
        {"max_delay": 3.6},
        {"smooth": True},
    ],
)
def test_no_answer_waits_longer_than_the_stated_delay(codec, preset, video):
    sender, taken = pipeline(codec, 35, preset, 0.5, **video), []
    frames = (taken.append(None) or frame for frame in scene(60))
    packets = map(bytes, sender.packets(from_arrays(frames, FPS)))
    answers = (np.array(0) for _ in decoded(packets, sender.codec))
    each = every_frame(answers, False, sender.video.step, sender.video.smooth)
    waits = [(len(taken) - 1 - number) / FPS for number, _ in enumerate(each)]
    assert len(waits) == 60
    assert max(waits) <= sender.delay(FPS) + 1e-9 <= video.get("max_delay", 9) + 2e-9


@pytest.mark.parametrize("codec", ["avc", "hevc"])
def test_no_second_exceeds_the_peak_rate_and_its_buffer(codec):
    sizes = {
        cap: [
            p.size for p in pipeline(codec, 10, max_kbps=cap).packets(from_arrays(scene(60), FPS))
        ]
        for cap in (None, 20)
    }
    assert sum(sizes[None]) > 3 * sum(sizes[20])
    assert np.convolve(sizes[20][1:], np.ones(FPS)).max() * 8 <= 2 * 20_000
    assert sum(sizes[20]) * 8 <= 7.3 * 20_000


@pytest.mark.parametrize(("codec", "limits"), [("vvc", {"max_delay": 1}), ("vvc", {"max_kbps": 9})])
def test_a_limit_that_an_encoder_cannot_keep_is_refused(codec, limits):
    with pytest.raises(VcmError, match=next(iter(limits))):
        pipeline(codec, **limits).options(FPS)


def test_someone_who_stops_stays_sharp_and_leaves_no_trace():
    def place(number):
        return corner(min(number, 20)) if number < 600 else None

    sender = pipeline(blur=0.03, step=2)
    received = list(sender.decode(coded(sender, scene(640, place=place))))
    left, top = corner(20)
    for frame in received[12:300:20]:
        assert Red().boxes(frame)[0][:4] == pytest.approx([left, top, left + 14, top + 18], abs=1)
    assert not Red().boxes(received[-1])
    # Where it began and where it stood, the ground is as blurred as elsewhere.
    assert np.abs(np.diff(received[-1][..., 1].astype(int))).max() < 12


def test_the_filter_saves_bits_even_when_the_exposure_changes():
    frames = [
        (frame * (0.7 if n > 20 else 1)).astype(np.uint8) for n, frame in enumerate(scene(80))
    ]
    plain, calm = (len(coded(pipeline(keyframe_every=2, blur=b), frames)) for b in (None, 0.03))
    assert calm < 0.7 * plain


@given(
    st.integers(1, 9),
    st.integers(1, 4),
    st.booleans(),
    st.sampled_from([None, 0.01]),
    st.integers(35, 100).map(lambda percent: percent / 100),
)
def test_every_frame_that_is_due_arrives_at_the_sources_size(count, step, denoise, blur, scale):
    sender = pipeline(scale=scale, step=step, denoise=denoise, blur=blur)
    received = sender.decode(coded(sender, (frame[:95, :127] for frame in scene(count))))
    assert [frame.shape for frame in received] == [(95, 127, 3)] * -(-count // step)


def test_a_panning_camera_has_no_background():
    panned = (np.roll(frame, 3 * number, axis=1) for number, frame in enumerate(scene(20)))
    assert has_background([from_arrays(scene(20), FPS)])
    assert not has_background([from_arrays(panned, FPS)])


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux's scheduler")
def test_av1_leaves_its_caller_at_an_ordinary_priority():
    coded(pipeline("av1"), scene(2))
    assert os.sched_getscheduler(0) not in (os.SCHED_FIFO, os.SCHED_RR)


def test_the_sizes_of_the_frames_add_up_to_less_than_the_file():
    sizes = pipeline(step=3).write(from_arrays(scene(31), FPS), file := BytesIO())
    assert len(sizes) == 11 and sizes[0] == 0 and 0 < sum(sizes) < len(file.getvalue())
    assert next(pipeline(step=3).decode(file.getvalue())).shape == (*SIZE[::-1], 3)


@given(st.integers(0, 9), st.integers(1, 5), st.booleans(), st.floats(-2, 2))
def test_a_steady_motion_is_filled_in_exactly(count, step, smooth, speed):
    def box(number):
        return np.array([[number * speed, 0, number * speed + 30, 40, 0.9, 1]])

    filled = list(every_frame((box(n * step) for n in range(count)), True, step, smooth))
    last = (count - 1) * step
    assert len(filled) == count * step
    for number, rows in enumerate(filled):
        assert rows == pytest.approx(box(min(number, last)))


def test_a_box_without_a_partner_fades_and_a_class_is_the_nearest_frames():
    car, person = np.array([[0, 0, 9, 9, 0.8, 0]]), np.array([[0, 0, 9, 9, 0.4, 1]])
    between = list(every_frame([car, person], True, 4, False))[1]
    assert between[:, 4:] == pytest.approx(np.array([[0.6, 0], [0.1, 1]]))
    assert list(every_frame(np.array([1, 2]), False, 3, False)) == [1, 1, 2, 2, 2, 2]
    assert list(every_frame(np.array([1, 2, 1, 3, 3]), False, 1, True)) == [1, 1, 1, 3, 3]
