"""Many pictures in one run of VVenC give the bytes that each gives alone."""

import numpy as np
import pytest

from vcm_lightning.codecs import Vvc, annexb, encode_all, vvc_headers, vvenc
from vcm_lightning.errors import VcmError


@pytest.fixture
def runs(monkeypatch):
    """The number of pictures in each run of the encoder."""
    Vvc().describe()
    counts, run = [], vvenc._run

    def counted(ffmpeg, preset, pictures, *others):
        counts.append(len(pictures))
        return run(ffmpeg, preset, pictures, *others)

    monkeypatch.setattr(vvenc, "_run", counted)
    return counts


def frames(count, side=16, spread=200):
    return list(np.random.default_rng(0).integers(0, spread, (count, side, side), np.uint16))


def alone(codec, jobs):
    return [codec.encode(*job) for job in jobs]


@pytest.mark.parametrize("preset", ["faster", "medium"])
@pytest.mark.slow
def test_mixed_jobs_keep_their_bytes_and_their_order(preset, photo, runs):
    grey = photo[:24, :24, 0]
    images = [*frames(2, 24), grey, photo[:21, :19], photo[30:51, 30:49], photo[:16, :16]]
    codec, jobs = Vvc(preset), [(image, qp) for image in images for qp in (17, 22)]
    together = encode_all(codec, jobs)
    assert runs == [3, 3, 2, 2, 1, 1]
    assert together == alone(codec, jobs)


def test_the_encoder_carries_nothing_from_one_picture_to_the_next(photo, runs):
    """Filters that are sent with a picture, and screen content, are what it could remember."""
    large = np.tile(photo, (2, 2, 1))
    glyphs = np.random.default_rng(0).integers(0, 2, (2, 8, 16, 1), np.uint8) * np.uint8(255)
    screens = [np.tile(np.pad(x, [(0, 24), (0, 16), (0, 0)]), (4, 5, 3)) for x in glyphs]
    jobs = [(image, 27) for image in (large, *screens, large[::-1], large)]
    together = encode_all(Vvc("faster"), jobs, cache=False)
    assert runs == [5]
    assert annexb.VVC.units(together[-1], [17])
    assert together == alone(Vvc("faster"), jobs)


def test_a_run_ends_before_the_order_count_outgrows_its_byte(runs):
    jobs = 33 * [(frame, 22) for frame in frames(2)]
    together = encode_all(Vvc("faster"), jobs, cache=False)
    assert runs == [64, 2]
    assert together == 33 * alone(Vvc("faster"), jobs[:2])


def test_a_run_is_limited_in_pixels(runs, monkeypatch):
    monkeypatch.setattr(vvenc, "_RUN_PIXELS", 600)
    encode_all(Vvc("faster"), [(frame, 22) for frame in frames(3) + frames(2, 32)])
    assert runs == [2, 1, 1, 1]


def test_only_what_the_cache_lacks_is_encoded(runs):
    jobs = [(frame, 22) for frame in frames(5)]
    known = encode_all(Vvc("faster"), jobs[1::2])
    assert encode_all(Vvc("faster"), jobs)[1::2] == known
    assert runs == [2, 3]


def test_a_picture_that_fills_the_buffer_does_not_fail_the_others():
    jobs = [(frame, 0) for frame in (*frames(1, 24, 2), *frames(1, 24, 1024), *frames(1, 24, 3))]
    together = encode_all(Vvc("faster"), jobs)
    assert len(together[1]) > 24 * 24
    assert together == alone(Vvc("faster"), jobs)


@pytest.mark.parametrize("option", ["decodingrefreshtype=cra", "decodingrefreshtype=unknown"])
def test_an_encoder_that_behaves_otherwise_codes_each_picture_alone(option, runs, monkeypatch):
    monkeypatch.setattr(vvenc, "_ALL_IDR", option)
    jobs = [(frame, 22) for frame in frames(2)]
    together = encode_all(Vvc("faster"), jobs)
    assert runs == [2, 1, 1]
    assert together == alone(Vvc("faster"), jobs)


def test_bad_jobs_are_refused_before_any_is_encoded(runs):
    [frame] = frames(1)
    for job, message in [((frame, 64), "out of range"), ((frame + 1024, 22), "takes 10 bits")]:
        with pytest.raises(VcmError, match=message):
            encode_all(Vvc(), [(frame, 22), job], cache=False)
    assert not runs


def test_both_parameter_sets_give_the_size(photo):
    assert vvc_headers.picture_sizes(Vvc("faster").encode(photo, 32)) == 2 * [(80, 64)]
