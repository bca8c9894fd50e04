"""Damaged files for hypothesis. VCM_SLOW=1 tries many more of them."""

import copy
import json
import os
import re
from contextlib import contextmanager

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from vcm_lightning.errors import VcmError

_SLOW = os.environ.get("VCM_SLOW") == "1"
fuzz = settings(
    derandomize=True,
    deadline=None,
    max_examples=1000 if _SLOW else 15,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

_WORDS = [
    *(
        b"",
        b"0",
        b"-1",
        b"0.5",
        b"1e308",
        b"1e999",
        b"nan",
        b"9" * 400,
        b"9" * 5000,
        b"\0",
        b"\xff",
    ),
    *(b'"', b"\n", b"\r", b",", b";", b"<a>", b"&a", b"*a", b"[", b"{", b"? ", b"<<", b"!!int "),
    *(word.encode() for word in ("²", "٣", "\u2028", "2024-13-45", "null", "#ff0000")),
]
_VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 0.5, 3, 10**5, 10**400, 1e308, "", "a", "\0", "\ud800"])
    | st.floats()
    | st.integers(-300, 300),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("a"), inner),
    max_leaves=4,
)


@contextmanager
def only_our_error():
    try:
        yield
    except VcmError as error:
        assert "\n" not in str(error)


@st.composite
def damaged_bytes(draw, content, start=0, stop=None):
    """With a few bytes between `start` and `stop` replaced, dropped or added."""
    for _ in range(draw(st.integers(1, 3))):
        place = draw(st.sampled_from(range(len(content) + 1)[start:stop]))
        noise, cut = draw(st.binary(max_size=3)), draw(st.sampled_from([None, None, 0, 1, 4]))
        content = content[:place] + noise + content[place + (len(noise) if cut is None else cut) :]
    return content


@st.composite
def damaged_text(draw, text):
    """With a few words, numbers or marks replaced."""
    tokens = re.findall(rb"[\w.]+|.", text.encode(), re.DOTALL)
    for _ in range(draw(st.integers(1, 3))):
        tokens[draw(st.integers(0, len(tokens) - 1))] = draw(st.sampled_from(_WORDS + tokens))
    return b"".join(tokens)


@st.composite
def damaged_json(draw, content):
    """Still JSON, with one or two values of any depth replaced or dropped."""
    content = copy.deepcopy(content)
    for _ in range(draw(st.integers(1, 2))):
        parent, key = draw(st.sampled_from(list(_places(content))))
        if draw(st.integers(0, 5)):
            parent[key] = copy.deepcopy(draw(_VALUES))
        else:
            del parent[key]
    return json.dumps(content).encode()


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
