"""Train, validation and test splits that depend on the data alone, never on a training seed."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from vcm_lightning.datasets.listing import Split
from vcm_lightning.errors import VcmError
from vcm_lightning.files import digest

Indices = NDArray[np.intp]

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.125  # Of what is left, so that unsplit data goes 70:10:20.
MOST_VALIDATION_IMAGES = 20_000


def find_groups(names: Sequence[str], contents: Sequence[str], group_by: str | None) -> Indices:
    """A number for each image, shared by identical images and by paths with the same match."""
    links = [_first_alike(contents)]
    if group_by is not None:
        links.append(_first_alike(_matches(names, group_by)))
    count = len(names)
    edges = np.tile(np.arange(count), len(links)), np.concatenate(links)
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


class Splitter:
    """Divides images by whole groups, taking the same share of each stratum."""

    def __init__(self, contents: Sequence[str], groups: Indices, strata: Sequence[int]) -> None:
        self.contents = contents
        self.groups = groups.tolist()
        self.strata = strata

    def complete(self, given: Sequence[Split | None]) -> dict[Split, Indices]:
        """Fills in the splits that the data does not have. Any of them may stay empty."""
        train, val, test = (
            np.flatnonzero([(split or "train") == name for split in given])
            for name in ("train", "val", "test")
        )
        if not len(test):
            val, test = test, val
        if not len(test):
            test, train = self.divide(train, TEST_SHARE)
        if len(train) and not len(val):
            share = min(VALIDATION_SHARE, MOST_VALIDATION_IMAGES / len(train))
            val, train = self.divide(train, share)
        return {"train": train, "val": val, "test": test}

    def divide(self, indices: Indices, share: float) -> tuple[Indices, Indices]:
        """About `share` of the images, and the rest."""
        members = defaultdict(list)
        for index in indices.tolist():
            members[self.groups[index]].append(index)
        by_stratum = defaultdict(list)
        # Hashing the pixels is a seeded shuffle that survives renaming and NumPy's versions.
        order = sorted(members.values(), key=lambda g: digest(share, self.contents[g[0]]))
        for group in order:
            strata = [self.strata[index] for index in group]
            by_stratum[max(set(strata), key=strata.count)].append(group)
        taken: list[int] = []
        owed = 0.0  # Carried from stratum to stratum, so that rounding does not add up.
        for _, groups in sorted(by_stratum.items()):
            owed += share * sum(map(len, groups))
            # Keep a group of each class for training; halving trains nothing.
            for group in groups if share >= 0.5 else groups[:-1]:
                if owed >= len(group) / 2:
                    taken += group
                    owed -= len(group)
        if not taken and len(order) > 1:
            largest = max(by_stratum.values(), key=len)
            taken = min(largest, key=len)
        return np.array(sorted(taken), np.intp), np.setdiff1d(indices, taken)


def _first_alike(keys: Sequence[Hashable]) -> list[int]:
    first: dict[Hashable, int] = {}
    return [first.setdefault(key, index) for index, key in enumerate(keys)]


def _matches(names: Sequence[str], group_by: str) -> list[Hashable]:
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise VcmError(f"group_by: {group_by!r} is not a regular expression ({error})") from error
    keys: list[Hashable] = []
    for name in names:
        match = pattern.search(name)
        if match is None:
            raise VcmError(f"group_by: {group_by!r} does not match {name}")
        keys.append(match.groups() or match.group())
    return keys
