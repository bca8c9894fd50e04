"""What each field of `bundle.json` may hold. A bundle travels, and people edit it by hand."""

import math
from collections.abc import Callable
from typing import Any

from vcm_lightning.codecs import ALL_CODECS
from vcm_lightning.errors import VcmError
from vcm_lightning.images import MAX_PIXELS

Test = Callable[[Any], bool]

SOURCE = "source"
"""In place of a codec: the source files are sent as they are."""
_LONGEST_SIDE = math.isqrt(MAX_PIXELS)


def _a(kind: type) -> Test:
    return lambda value: type(value) is kind


def _whole(low: int, high: int = 2**32) -> Test:
    return lambda value: type(value) is int and low <= value <= high


def _number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**32


def _list(test: Test) -> Test:
    return lambda value: type(value) is list and bool(value) and all(map(test, value))


def _size(value: Any) -> bool:
    return _list(_whole(1))(value) and len(value) == 2


def _or_null(test: Test) -> Test:
    return lambda value: value is None or test(value)


_OBJECT, _TEXT, _FLAG = (_a(dict), "an object"), (_a(str), "text"), (_a(bool), "true or false")
_COUNT = _or_null(_whole(1)), "null or a positive whole number"
_SIDE = _or_null(_whole(1, _LONGEST_SIDE)), f"null or a whole number from 1 to {_LONGEST_SIDE:,}"
_WHITE = _or_null(lambda value: _number(value) and value > 0), "null or a positive number"
_NUMBERS = _list(_number), "a list of numbers"

# An object comes before its members.
_FIELDS: dict[str, tuple[Test, str]] = {
    "sender": _OBJECT,
    "sender.codec": (lambda name: name in [*ALL_CODECS, SOURCE], f"one of {', '.join(ALL_CODECS)}"),
    "sender.codec_settings": _OBJECT,
    "sender.codec_settings.compact": _FLAG,
    "sender.quality": (_whole(-(2**32)), "a whole number"),
    "sender.scale": (_number, "a number"),
    "sender.grey": _FLAG,
    "sender.pixels": _OBJECT,
    "sender.pixels.grey": _FLAG,
    "sender.pixels.white": _WHITE,
    "sender.pixels.black": (_number, "a number"),
    "sender.sizes": (_or_null(_list(_size)), "null or a list of [width, height]"),
    "sender.framing": _OBJECT,
    "sender.framing.short_side": _SIDE,
    "sender.framing.centre_crop": _SIDE,
    "sender.framing.send_size": (_or_null(_size), "null or [width, height]"),
    "receiver": _OBJECT,
    "receiver.task": _TEXT,
    "receiver.network": _TEXT,
    "receiver.classes": (_list(_a(str)), "a list of names in quotes"),
    "receiver.input_size": (
        _or_null(lambda size: _size(size) and math.prod(size) <= MAX_PIXELS),
        f"null or [width, height] of at most {MAX_PIXELS:,} pixels",
    ),
    "receiver.mean": _NUMBERS,
    "receiver.std": _NUMBERS,
    "receiver.white": _WHITE,
    "receiver.black": (_number, "a number"),
    "receiver.bridge": (_or_null(_a(str)), "null or text"),
    "receiver.channels": _COUNT,
}
_OPTIONAL = {
    *("sender.scale", "sender.grey", "sender.codec_settings.compact"),
    *("sender.sizes", "sender.pixels.black", "receiver.black"),
    *("receiver.white", "receiver.bridge", "receiver.channels"),
}


def check_fields(content: dict[str, Any]) -> None:
    found = {"": content}
    for name, (test, expected) in _FIELDS.items():
        parent, _, key = name.rpartition(".")
        if key in found[parent]:
            found[name] = found[parent][key]
            if not test(found[name]):
                raise VcmError(f"{name} is not {expected}")
        elif name not in _OPTIONAL:
            raise VcmError(f"{name} is missing")
