from vcm_lightning.slots import SlotFile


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
