"""The marker segments that begin a JPEG or a JPEG 2000 stream."""


def header_segments(stream: bytes, last: bytes) -> tuple[list[bytes], bytes]:
    """Of an encoder's own stream: those after its first marker, and all from the marker `last`."""
    segments, start = [], 2
    while stream[start : start + 2] not in (last, b""):
        end = start + 2 + int.from_bytes(stream[start + 2 : start + 4])
        segments.append(stream[start:end])
        start = end
    return segments, stream[start:]
