import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vcm_lightning.datasets.splits import Splitter, find_groups
from vcm_lightning.errors import VcmError


def split(given, labels=None):
    contents = list(map(str, range(len(given))))
    return Splitter(contents, np.arange(len(given)), labels or [0] * len(given)).complete(given)


def test_unsplit_data_goes_70_10_20_in_every_class():
    labels = [0] * 300 + [1] * 100 + [2] * 10
    counts = {
        name: np.bincount(np.take(labels, images)).tolist()
        for name, images in split([None] * 410, labels).items()
    }
    assert counts == {"train": [210, 70, 7], "val": [30, 10, 1], "test": [60, 20, 2]}


@pytest.mark.parametrize(
    ("given", "sizes", "tested"),
    [
        (["train"] * 16 + ["val"] * 3, [14, 2, 3], "val"),
        (["train"] * 16 + ["test"] * 3, [14, 2, 3], "test"),
        (["train"] * 16 + ["val"] * 5 + ["test"] * 3, [16, 5, 3], "test"),
        (["val"] * 9, [0, 0, 9], "val"),
    ],
)
def test_missing_splits_are_filled_in(given, sizes, tested):
    splits = split(given)
    assert [len(images) for images in splits.values()] == sizes
    assert {given[image] for image in splits["test"]} == {tested}


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12), st.integers(0, 80)), min_size=1))
def test_every_image_has_one_split_which_its_copies_and_its_group_share(images):
    labels, coils, pictures = zip(*images, strict=True)
    names, contents = (
        [f"coil{coil}/{n}.png" for n, coil in enumerate(coils)],
        list(map(str, pictures)),
    )
    splitter = Splitter(contents, find_groups(names, contents, r"coil\d+"), labels)
    splits = splitter.complete([None] * len(images)).values()
    assert sorted(np.concatenate(list(splits))) == list(range(len(images)))
    for keys in (coils, pictures):
        assert sum(len({keys[image] for image in part}) for part in splits) == len(set(keys))


@pytest.mark.parametrize("pattern", ["(", r"coil\d"])
def test_a_pattern_that_cannot_group_is_refused(pattern):
    with pytest.raises(VcmError, match="group_by"):
        find_groups(["a.png"], ["0"], pattern)
