"""The side of an image in a stream's header, as unsigned LEB128."""

from vcm_lightning.errors import VcmError

_MOST_BYTES = 4  # Of seven bits each, which is enough for any side within the limit.


def side_bytes(side: int) -> bytes:
    return bytes([side]) if side < 128 else bytes([side & 127 | 128]) + side_bytes(side >> 7)


def take_side(stream: bytes, kind: str) -> tuple[int, bytes]:
    """The side, and the rest of the stream. `kind` names the stream in errors."""
    side = 0
    for place, byte in enumerate(stream[:_MOST_BYTES]):
        side |= (byte & 127) << 7 * place
        if byte < 128:
            return side, stream[place + 1 :]
    if len(stream) < _MOST_BYTES:
        raise VcmError(f"not a whole {kind}: it is cut short in its header")
    raise VcmError(f"{kind}: an image side of over {7 * _MOST_BYTES} bits is absurd")
