"""Other libraries' names for weights, turned into ours."""

import re
from collections.abc import Iterable


def renamed(key: str, renames: Iterable[tuple[str, str]]) -> str:
    """Each pair is a pattern and its replacement, and applies to the result of those before it."""
    for theirs, ours in renames:
        key = re.sub(theirs, ours, key)
    return key
