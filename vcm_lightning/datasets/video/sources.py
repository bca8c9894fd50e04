"""Finds the clips in what `--data` names."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from vcm_lightning.datasets.folders import find_files, is_clutter
from vcm_lightning.datasets.sequences import give_an_order, sequences
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging import images
from vcm_lightning.system.files import is_file, is_folder
from vcm_lightning.video.clips import SUFFIXES, Clip, read_frames, read_video

_MOST_PREVIEWS = 2  # Cameras write thumbnails beside each clip.
_IMAGES_THAT_SETTLE_IT = 1000


@dataclass(frozen=True)
class Source:
    """A video file, or a folder with these `frames`."""

    path: Path
    frames: tuple[Path, ...] = ()
    fps: float | None = None

    def read(self, start: int = 0) -> Clip:
        """A file is decoded up to `start`, since not every format can seek exactly."""
        if self.frames:
            return read_frames(self.frames[start:], self.fps or 1)
        clip = read_video(self.path, self.fps)
        for _ in range(start):
            next(clip.frames, None)
        return clip


def holds_video_files(root: Path) -> bool:
    """Rather than images, beside which a video is only a stray file."""
    if not is_folder(root):
        return is_file(root) and root.suffix.lower() in SUFFIXES
    videos = stills = 0
    for _, folders, files in root.walk():
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        suffixes = [Path(name).suffix.lower() for name in files if not is_clutter(name)]
        videos += sum(suffix in SUFFIXES for suffix in suffixes)
        stills += sum(suffix in images.SUFFIXES for suffix in suffixes)
        if stills > _MOST_PREVIEWS * videos + _IMAGES_THAT_SETTLE_IT:
            break
    return videos > 0 and stills <= _MOST_PREVIEWS * videos


def video_files(root: Path, fps: float | None) -> list[Source]:
    found = find_files(root).others if is_folder(root) else [root]
    return [Source(path, fps=fps) for path in found if path.suffix.lower() in SUFFIXES]


def frame_folders(root: Path, frames: list[Path], fps: float | None) -> list[Source]:
    """A clip for each run of names that differ only in their last number."""
    if not fps:
        raise VcmError(f"{root}: holds no video files; for numbered frames, give --fps")
    families = defaultdict(list)
    for path in frames:
        families[path.parent, path.stem.rstrip("0123456789")].append(path)
    found = []
    for paths in families.values():
        found += [[paths[n] for n in order] for order in sequences([path.name for path in paths])]
    if not give_an_order([[0] * len(paths) for paths in found]):
        raise VcmError(f"{root}: the names of its images do not number the frames of a video")
    return [Source(paths[0].parent, tuple(paths), fps) for paths in found]
