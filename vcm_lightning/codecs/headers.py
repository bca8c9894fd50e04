"""The fields that the headers of our own streams share. `kind` names a stream in errors."""

from vcm_lightning.errors import VcmError

_MOST_BYTES = 4  # Of seven bits each, which is enough for any side within the limit.


def mark_byte(mark: int, version: int) -> bytes:
    return bytes([mark << 4 | version])


def take_mark(stream: bytes, mark: int, version: int, kind: str) -> bytes:
    """The rest of the stream."""
    if not stream:
        raise _cut_short(kind)
    if stream[0] >> 4 != mark:
        raise VcmError(f"not a {kind}")
    if (found := stream[0] & 15) != version:
        raise VcmError(f"{kind} of unknown version {found}: this vcm reads version {version}")
    return stream[1:]


def side_bytes(side: int) -> bytes:
    """As unsigned LEB128."""
    return bytes([side]) if side < 128 else bytes([side & 127 | 128]) + side_bytes(side >> 7)


def take_side(stream: bytes, kind: str) -> tuple[int, bytes]:
    """The side, and the rest of the stream."""
    side = 0
    for place, byte in enumerate(stream[:_MOST_BYTES]):
        side |= (byte & 127) << 7 * place
        if byte < 128:
            return side, stream[place + 1 :]
    if len(stream) < _MOST_BYTES:
        raise _cut_short(kind)
    raise VcmError(f"{kind}: an image side of over {7 * _MOST_BYTES} bits is absurd")


def _cut_short(kind: str) -> VcmError:
    return VcmError(f"not a whole {kind}: it is cut short in its header")
