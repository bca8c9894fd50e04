"""What the two ends of a video bundle make of the clips and the streams that they are given."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from vcm_lightning.codecs import create_video_encoder
from vcm_lightning.deploy.bundle import SenderSpec
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Pixels, Received, Size
from vcm_lightning.imaging.sizes import is_among
from vcm_lightning.pipelines.video import Note, even_size
from vcm_lightning.video.clips import Clip, as_rgb, read_video
from vcm_lightning.video.coding import decoded

if TYPE_CHECKING:
    from av import VideoFrame


class Arrival(NamedTuple):
    """Frames at the source's size. Each stands for `step` of its frames, `length` in all."""

    frames: Iterator[Pixels]
    step: int
    length: int | None = None


def as_measured(sender: SenderSpec, clip: Clip, name: object) -> Clip:
    """Refuses footage of another size or frame rate than the study's."""
    if (first := next(clip.frames, None)) is None:
        raise VcmError(f"{name}: has no frames")
    _check_size(sender, (first.width, first.height), name)
    if not sender.knows_rate(clip.fps):
        raise VcmError(
            f"{name}: has {clip.fps:.4g} frames a second, "
            f"but the study's footage had {sender.frame_rates[0]:.4g}"
        )
    return Clip(chain([first], clip.frames), clip.fps)


def from_file(sender: SenderSpec, source: Path | Received) -> Arrival:
    """Any encoder's: with the sender's frames or with all, at its size or at the source's."""
    step = sender.video.step if sender.video else 1
    clip, note = read_video(source, sender.frame_rates[0] / step), Note.read(source)
    if note:
        first, size = next(clip.frames), note[:2]
        if (note.step, even_size(size, sender.scale)) != (step, (first.width, first.height)):
            raise VcmError(f"{source}: is from a sender with another size or frame rate")
        _check_size(sender, size, source)
        return Arrival(as_rgb(chain([first], clip.frames), size), step, note.frames)
    if not sender.knows_rate(clip.fps * step):
        step = round(sender.frame_rates[0] / clip.fps)
        if not (
            0 < step <= (sender.video.step if sender.video else 1)
            and sender.knows_rate(clip.fps * step)
        ):
            raise VcmError(
                f"{source}: has {clip.fps:.4g} frames a second, unlike this bundle's sender"
            )
    return Arrival(_enlarged(sender, clip.frames, source), step)


def from_packets(sender: SenderSpec, packets: Iterable[bytes]) -> Arrival:
    frames = decoded(packets, create_video_encoder(sender.codec))
    return Arrival(
        _enlarged(sender, frames, "the stream"), sender.video.step if sender.video else 1
    )


def _enlarged(sender: SenderSpec, frames: Iterator[VideoFrame], name: object) -> Iterator[Pixels]:
    seen = sender.sizes or []
    for own, alike in groupby(frames, lambda frame: (frame.width, frame.height)):
        guess = round(own[0] / sender.scale), round(own[1] / sender.scale)
        exact = (size for size in seen if even_size(size, sender.scale) == own)
        size = next(exact, guess if is_among(guess, seen) and own not in seen else own)
        _check_size(sender, size, name)
        yield from as_rgb(alike, size)


def _check_size(sender: SenderSpec, size: Size, name: object) -> None:
    try:
        sender.check_size(size)
    except VcmError as error:
        raise VcmError(f"{name}: {error}") from error
