"""FFmpeg's filters, named as on its command line."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av import VideoFrame


def filtered(frames: Iterable[VideoFrame], filters: list[str]) -> Iterator[VideoFrame]:
    import av.filter

    graph = av.filter.Graph()
    graph.threads = 1
    for frame in chain(frames, [None]):
        if not graph.configured:
            if frame is None:
                return
            nodes = (graph.add(*one.split("=", 1)) for one in [*filters, "buffersink"])
            graph.link_nodes(graph.add_buffer(frame), *nodes).configure()
        graph.vpush(frame)
        try:
            while True:
                yield graph.vpull()
        except av.BlockingIOError, av.EOFError:
            pass
