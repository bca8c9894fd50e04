"""Clips that have been checked frame by frame and divided. Each frame is a sample."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.folders import composed, split_of
from vcm_lightning.datasets.listing import IGNORE, Listing, Reader, Reference, Sample, Split
from vcm_lightning.datasets.lookalikes import Indices
from vcm_lightning.datasets.unlabelled import ModelFacts, list_images
from vcm_lightning.datasets.video import mot
from vcm_lightning.datasets.video.parts import Part, divide
from vcm_lightning.datasets.video.sources import (
    Source,
    frame_folders,
    holds_video_files,
    video_files,
)
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import PixelRule
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.system.cache import Descriptions
from vcm_lightning.system.files import digest, is_file
from vcm_lightning.system.hardware import on_every_core
from vcm_lightning.video.clips import TICKS, Clip, stated_length
from vcm_lightning.video.settings import USUAL_KEYFRAME_SECONDS

MOST_FRAMES = 250_000
_SECONDS_ALIKE = 0.2  # Frames this close count as one observation.


class Survey(NamedTuple):
    frames: int
    fps: float
    width: int
    height: int
    file_bytes: int
    content: str


@dataclass(frozen=True)
class Footage(Catalogue):
    """`sources` and `surveys` have an entry for each clip, and `timeline` a row for each frame.

    Attributes:
        timeline: The number of the frame's clip, its time in that, and how long it lasts.
    """

    sources: list[Source]
    surveys: list[Survey]
    parts: dict[Split, list[Part]]
    timeline: NDArray[np.float64]

    def frames_of(self, part: Part) -> Indices:
        first = int(np.searchsorted(self.timeline[:, 0], part.clip))
        return np.arange(first + part.start, first + part.stop)

    def read(self, part: Part) -> Clip:
        frames = self.sources[part.clip].read(part.start).frames
        return Clip(_from_zero(islice(frames, part.stop - part.start)), self.surveys[part.clip].fps)

    def sent_sizes(self) -> list[tuple[int, int]]:
        """A model's own crop is made by the receiver."""
        return sorted(set(self.sizes), key=lambda size: (size[0] * size[1], size))


def build_footage(
    root: Path,
    reader: Reader,
    task: str,
    model: ModelFacts,
    reference: Reference | None = None,
    fps: float | None = None,
    key_seconds: float = USUAL_KEYFRAME_SECONDS,
) -> Footage:
    if not model.classes:
        raise VcmError("network: video needs a trained model whose classes are known")
    is_video = holds_video_files(root)
    sources = video_files(root, fps) if is_video else frame_folders(root, reader.inputs(root), fps)
    base = root.parent if is_file(root) else root
    surveys, stamp = _survey(root, sources)
    listing = None if reference == "pristine" else _labelled(sources, surveys, task, model)
    if not (listing or is_video):
        listing = _as_stills(list_images(root, reader, model, reference), sources)
    if not listing:
        if reference == "labels":
            raise VcmError(f"reference: {root} has no labels, such as gt/gt.txt beside the video")
        listing = _listing(model.classes, sources, [[IGNORE] * s.frames for s in surveys])
        listing = replace(listing, reference="pristine")
    counts, rates = [s.frames for s in surveys], [s.fps for s in surveys]
    clips = np.repeat(np.arange(len(counts)), counts)
    numbers = np.concatenate([np.arange(count) for count in counts])
    timeline = np.column_stack(
        [clips, numbers / np.array(rates)[clips], 1 / np.array(rates)[clips]]
    )
    ticks = np.column_stack([clips, (timeline[:, 1] + 1e-6) // _SECONDS_ALIKE])
    groups = np.unique(ticks, axis=0, return_inverse=True)[1].astype(np.intp)
    given = [split_of(base, (source.frames or [source.path])[0]) for source in sources]
    parts, firsts = divide(counts, rates, given, key_seconds), np.cumsum([0, *counts])
    splits = {
        split: np.array([firsts[p.clip] + n for p in own for n in range(p.start, p.stop)], np.intp)
        for split, own in parts.items()
    }
    titles = [source.path.relative_to(base).as_posix() for source in sources]
    names = [
        source.frames[n].relative_to(base).as_posix() if source.frames else f"{title}#{n}"
        for source, title, count in zip(sources, titles, counts, strict=True)
        for n in range(count)
    ]
    labels = [getattr(sample.label, "digest", sample.label) for sample in listing.samples]
    shares = [np.diff(np.linspace(0, s.file_bytes, s.frames + 1).round()) for s in surveys]
    return Footage(
        root, listing, names, [surveys[clip][2:4] for clip in clips],
        np.concatenate(shares).astype(np.int64), groups, splits, splits["val"][:0], PixelRule(),
        model.resize_crop or ResizeCrop(), digest(titles, surveys, labels, listing.classes, parts),
        stamp, "ordered", True, None, sources, surveys, parts, timeline,
    )  # fmt: skip


def _survey(root: Path, sources: list[Source]) -> tuple[list[Survey], str]:
    """Decodes every frame once, and remembers that until a file changes."""
    too_long = VcmError(f"{root}: has more than the limit of {MOST_FRAMES:,} frames; give a part")
    if sum(len(s.frames) or stated_length(s.path) for s in sources) > MOST_FRAMES:
        raise too_long

    def describe(source: Source) -> list[Any]:
        clip, count, content = source.read(), 0, 0
        for frame in clip.frames:
            if (count := count + 1) > MOST_FRAMES:
                raise too_long
            # Every decoder gives the same samples, whatever it pads its lines with.
            lines = np.frombuffer(frame.planes[0], np.uint8)
            content = zlib.crc32(lines.reshape(frame.height, -1)[:, : frame.width].copy(), content)
        fps = (count - 1) * TICKS / frame.pts if frame.pts else clip.fps
        fps = clip.fps if abs(fps / clip.fps - 1) < 0.02 else fps
        size = sum(path.stat().st_size for path in source.frames or [source.path])
        return [count, fps, frame.width, frame.height, size, str(content)]

    def remembered(number: int) -> tuple[Survey, str]:
        source = sources[number]
        paths = source.frames or [source.path]
        known = Descriptions(paths[0], paths, f"clip-1-{source.fps}-{len(paths)}")
        entry = describe(source) if known.missing else []
        return Survey(*known.complete(lambda _: entry)[0]), known.stamp

    surveys, stamps = zip(*on_every_core(remembered, range(len(sources))), strict=True)
    if sum(survey.frames for survey in surveys) > MOST_FRAMES:
        raise too_long
    return list(surveys), digest(stamps)


def _labelled(
    sources: list[Source], surveys: list[Survey], task: str, model: ModelFacts
) -> Listing | None:
    """By MOT's file beside each clip, or by the class that a video file's folder is named for."""
    folders = [composed(source.path.absolute().parent.name) for source in sources]
    if task == "classification" and not sources[0].frames:
        if not set(folders) & set(map(composed, model.classes)):
            return None
        classes = tuple(sorted(set(folders)))
        each = zip(folders, surveys, strict=True)
        return _listing(classes, sources, [[classes.index(name)] * s.frames for name, s in each])
    files = [mot.labels_beside(source.path) for source in sources]
    if task != "detection" or not any(files):
        return None
    boxes, uses = [], Counter(files)
    for source, survey, file in zip(sources, surveys, files, strict=True):
        instead = "or do without labels with --reference pristine"
        if file is None:
            raise VcmError(
                f"{source.path}: lacks gt/gt.txt, which other clips have; add it, {instead}"
            )
        beside = [] if source.frames else video_files(source.path.parent, None)
        if uses[file] > 1 or sum(one.path.parent == source.path.parent for one in beside) > 1:
            raise VcmError(f"{file}: lies beside several clips; give each a folder, {instead}")
        boxes.append(mot.read_mot(file, survey.frames, survey[2:4]))
    person = next((name for name in model.classes if name.lower() == mot.PERSON), mot.PERSON)
    return _listing((person,), sources, boxes)


def _as_stills(listing: Listing, sources: list[Source]) -> Listing:
    """In the order of the frames."""
    samples = {sample.path: sample for sample in listing.samples}
    frames = [path for source in sources for path in source.frames]
    if bare := next((path for path in frames if path not in samples), None):
        raise VcmError(f"{bare}: has no label; label every frame, or use --reference pristine")
    return replace(listing, samples=[samples[path] for path in frames])


def _listing(classes: tuple[str, ...], sources: list[Source], labels: list[list[Any]]) -> Listing:
    clips = zip(sources, labels, strict=True)
    return Listing(classes, [Sample(source.path, label) for source, own in clips for label in own])


def _from_zero(frames: Any) -> Any:
    start = None
    for frame in frames:
        start = frame.pts if start is None else start
        frame.pts -= start
        yield frame
