import shutil
from types import SimpleNamespace

from vcm_lightning.system.slots import SlotFile, open_cache


def test_only_whole_records_within_the_limit_come_back(tmp_path):
    slots = SlotFile(tmp_path / "slots", [4, 4, 4, 4], limit=36)
    for slot, content in ((0, b"abcd"), (2, bytes(4)), (3, b"past")):
        slots.write(slot, content)
    assert [slots.read(slot) for slot in range(4)] == [b"abcd", None, bytes(4), None]
    slots.path.write_bytes(slots.path.read_bytes().replace(b"abcd", b"abxx"))
    assert slots.read(0) is None
    assert slots.path.stat().st_size <= 36


def test_a_place_that_cannot_be_written_is_only_a_miss(tmp_path):
    (tmp_path / "file").touch()
    slots = SlotFile(tmp_path / "file" / "slots", [4], limit=100)
    slots.write(0, b"abcd")
    assert slots.read(0) is None


def test_part_of_a_record_is_checked_without_the_rest(tmp_path):
    content = bytes(range(251)) * 4000
    slots = SlotFile(tmp_path / "slots", [0, len(content)], limit=10**7)
    slots.write(1, content)
    for start, stop in ((0, len(content)), (5, 9), (262_140, 262_150), (900_000, len(content))):
        assert slots.read(1, start, stop) == content[start:stop]
    slots.path.write_bytes(slots.path.read_bytes()[:-1] + b"x")
    assert slots.read(1, 5, 9) == content[5:9]
    assert slots.read(1, 900_000, 900_001) is slots.read(1) is None


def test_a_cache_leaves_room_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("VCM_CACHE_DIR", str(tmp_path))
    disk = SimpleNamespace(total=10**12, free=2 * 10**9 + 250_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    slots = open_cache("kind", "name", [100_000] * 4)
    for slot in range(4):
        slots.write(slot, bytes(100_000))
    assert [slots.read(slot) is not None for slot in range(4)] == [True, True, False, False]
