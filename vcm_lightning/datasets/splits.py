"""Train, validation and test splits that depend on the data alone, never on a training seed."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import median
from typing import Literal

import numpy as np

from vcm_lightning.datasets.listing import Split
from vcm_lightning.datasets.lookalikes import Indices, components
from vcm_lightning.errors import VcmError
from vcm_lightning.system.files import digest

SplitRule = Literal["ordered", "random", "independent"]
"""The last is `random` without the search for look-alikes, as versions before 0.4 divided data."""

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.125  # Of what is left, so that unsplit data goes 70:10:20.
FROZEN_VALIDATION_SHARE = 0.3
MOST_VALIDATION_IMAGES = 20_000


def find_groups(
    names: Sequence[str],
    contents: Sequence[str],
    group_by: str | None,
    lookalikes: Indices | None = None,
) -> Indices:
    """A number for each image, shared by copies, look-alikes and paths with the same match."""
    links = [_first_alike(contents)]
    if group_by is not None:
        links.append(_first_alike(_matches(names, group_by)))
    if lookalikes is not None:
        links.append(lookalikes.tolist())
    count = len(names)
    return components(count, np.tile(np.arange(count), len(links)), np.concatenate(links))


class Splitter:
    """Divides images by whole groups, taking the same share of each stratum.

    Args:
        ordered: The images' sequences, whose ends are then taken. Otherwise, any images are.
    """

    def __init__(
        self,
        contents: Sequence[str],
        groups: Indices,
        strata: Sequence[int],
        ordered: list[list[int]] | None = None,
    ) -> None:
        self.contents = contents
        self.groups = groups.tolist()
        self.strata = strata
        self.ordered = ordered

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

    def without_training(self, given: Sequence[Split | None]) -> dict[Split, Indices]:
        """For a model that stays as it is. Images marked for training may have trained it."""
        train, val, test = (
            np.flatnonzero([split == name for split in given]) for name in ("train", "val", "test")
        )
        if not (len(val) and len(test)):
            held = np.union1d(val, test) if len(val) or len(test) else np.arange(len(given))
            test, val = self.divide(held, 1 - FROZEN_VALIDATION_SHARE)
        return {"train": np.setdiff1d(train, np.union1d(val, test)), "val": val, "test": test}

    def divide(self, indices: Indices, share: float) -> tuple[Indices, Indices]:
        """About `share` of the images, and the rest."""
        members = defaultdict(list)
        for index in indices.tolist():
            members[self.groups[index]].append(index)
        by_stratum = defaultdict(list)
        # Hashing the pixels is a seeded shuffle that survives renaming and NumPy's versions.
        order = sorted(members.values(), key=lambda g: digest(share, self.contents[g[0]]))
        if self.ordered is not None:
            progress = self._progress(self.ordered, set(indices.tolist()))
            order.sort(key=lambda group: -median(progress[index] for index in group))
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

    def _progress(self, ordered: list[list[int]], present: set[int]) -> dict[int, float]:
        """From 0 to 1: how late each image comes among those of its sequence and its stratum."""
        runs = defaultdict(list)
        for number, sequence in enumerate(ordered):
            for index in filter(present.__contains__, sequence):
                runs[number, self.strata[index]].append(index)
        return {i: (n + 0.5) / len(run) for run in runs.values() for n, i in enumerate(run)}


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
