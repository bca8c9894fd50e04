import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from vcm_lightning.codecs import Hevc, Jpeg, encode_all
from vcm_lightning.codecs import stream_cache as module


class Counting(Jpeg):
    slow = True

    def __init__(self, version="1", effort=0):
        self.version, self.effort, self.calls = version, effort, 0

    def _encode(self, image, quality):
        self.calls += 1
        return super()._encode(image, quality)

    def settings(self):
        return {"effort": self.effort}

    def describe(self):
        return self.version


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def distinct_jobs(count):
    images = np.random.default_rng(0).integers(0, 256, (count, 8, 8), np.uint8)
    return [(image, 30) for image in images]


def test_a_stream_is_encoded_once(photo):
    codec, jobs = Counting(), [(photo, 30), (photo, 10), (photo.copy(), np.int64(30))]
    expected = [Jpeg().encode(*job) for job in jobs]
    assert encode_all(codec, jobs) == encode_all(codec, jobs) == expected
    assert codec.calls == 2


def test_the_key_has_pixels_shape_settings_and_version(photo):
    encode_all(Counting(), [(photo, 30)])
    touched = photo.copy()
    touched[-1, -1, -1] ^= 1
    for codec, image in [
        (Counting(), touched),
        (Counting(), photo.reshape(80, 64, 3)),
        (Counting(effort=1), photo),
        (Counting(version="2"), photo),
    ]:
        encode_all(codec, [(image, 30)])
        assert codec.calls == 1


def test_fast_codecs_and_cache_false_leave_no_files(photo, stream_cache):
    encode_all(Jpeg(), [(photo, 30)])
    encode_all(Counting(), [(photo, 30)], cache=False)
    assert not stream_cache.exists()


@pytest.mark.parametrize(
    "tear", [lambda old: b"", lambda old: old[:200], lambda old: old[:200] + bytes(len(old) - 200)]
)
def test_a_torn_entry_is_replaced(photo, stream_cache, tear):
    codec, jobs = Counting(), [(photo, 30)]
    expected = encode_all(codec, jobs)
    [entry] = entries(stream_cache)
    entry.write_bytes(tear(entry.read_bytes()))
    assert encode_all(codec, jobs) == encode_all(codec, jobs) == expected
    assert codec.calls == 2


def test_an_unwritable_cache_costs_only_time(photo, stream_cache):
    stream_cache.parent.write_text("a file where the folder should be")
    assert encode_all(Counting(), [(photo, 30)]) == [Jpeg().encode(photo, 30)]


def test_the_limit_holds_and_spares_what_was_used_last(stream_cache, monkeypatch):
    monkeypatch.setenv("VCM_CACHE_GB", "0.00004")
    codec, (favourite, *others) = Counting(), distinct_jobs(30)
    for job in others:
        for entry in entries(stream_cache):  # File times can be too coarse to order a fast loop.
            os.utime(entry, (0, entry.stat().st_mtime - 1))
        encode_all(codec, [favourite, job])
        assert 0 < sum(entry.stat().st_size for entry in entries(stream_cache)) <= 40_000
    assert codec.calls == 30


def test_a_limit_of_zero_turns_the_cache_off(stream_cache, monkeypatch):
    monkeypatch.setenv("VCM_CACHE_GB", "0")
    encode_all(Counting(), distinct_jobs(1))
    assert not stream_cache.exists()


def test_a_large_cache_scans_rarely_and_one_subfolder_at_a_time(stream_cache, monkeypatch):
    monkeypatch.setenv("VCM_CACHE_GB", "1.024")
    scans = []
    monkeypatch.setattr(module, "trim", lambda folder, limit: scans.append((folder, limit)))
    encode_all(Counting(), distinct_jobs(400))
    assert 0 < len(scans) < 50
    assert {(folder.parent, limit) for folder, limit in scans} == {(stream_cache, 3_600_000)}


def test_threads_and_processes_share_a_cache_that_is_being_trimmed(monkeypatch):
    monkeypatch.setenv("VCM_CACHE_GB", "0.00003")
    jobs = 5 * distinct_jobs(10)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn) as processes, ThreadPoolExecutor(2) as threads:
        for pool in (processes, threads):
            pool.submit(int).result()
        runs = [pool.submit(encode_all, Hevc(), jobs) for pool in 2 * (processes, threads)]
        expected = encode_all(Hevc(), jobs, cache=False)
        assert [run.result() for run in runs] == 4 * [expected]
