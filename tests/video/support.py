"""Generated footage, a detector for it, and FFmpeg as an independent witness."""

import os
import subprocess

import imageio_ffmpeg
import numpy as np
from scipy import ndimage

SIZE, FPS = (128, 96), 10


def corner(number):
    """Of the red square in this frame."""
    return round(50 + 40 * np.sin(number / 9)), round(36 + 26 * np.sin(number / 14))


def scene(count, start=0, place=corner):
    random = np.random.default_rng(0)
    ground = 110 + ndimage.gaussian_filter(random.normal(0, 70, SIZE[::-1]), 1)[..., None]
    for number in range(start, start + count):
        frame = ground + np.random.default_rng(number).normal(0, 2, (*SIZE[::-1], 3))
        if at := place(number):
            frame[at[1] : at[1] + 18, at[0] : at[0] + 14] = 200, 70, 70
        yield frame.clip(0, 255).astype(np.uint8)


def ffmpeg(*words, feed=None):
    args = [w for part in words for w in (part.split() if isinstance(part, str) else [str(part)])]
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y", *args]
    return subprocess.run(command, input=feed, capture_output=True, check=True).stdout


def film(path, count, options="-crf 8 -pix_fmt yuv420p", start=0, fps=FPS, labels=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    raw = f"-f rawvideo -pix_fmt rgb24 -s {SIZE[0]}x{SIZE[1]} -r {fps} -i -"
    ffmpeg(raw, options, path, feed=np.array([*scene(count, start)]).tobytes())
    if labels:
        (path.parent / "gt").mkdir()
        places = enumerate(map(corner, range(start, start + count)), 1)
        lines = (f"{n},1,{left + 1},{top + 1},14,18,1,1,1\n" for n, (left, top) in places)
        (path.parent / "gt" / "gt.txt").write_text("".join(lines))
    return path


def played(path, size=SIZE):
    """Every frame, as FFmpeg shows it."""
    raw = ffmpeg("-i", path, "-fps_mode passthrough -f rawvideo -pix_fmt rgb24 -")
    return np.frombuffer(raw, np.uint8).reshape(-1, *size[::-1], 3)


def run_recipe(command, source, target):
    """As a user's shell does, with imageio's program as `ffmpeg`."""
    folder = target.parent / "bin"
    if not folder.exists():
        folder.mkdir()
        (folder / "ffmpeg").symlink_to(imageio_ffmpeg.get_ffmpeg_exe())
    path = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", command, "sh", source, target], env=os.environ | path, check=True)
    return target


class Red:
    task, classes = "detection", ("person", "car")

    def __call__(self, images):
        return list(map(self.boxes, images))

    def boxes(self, image):
        redness = image[..., 0].astype(int) - image[..., 1]
        rows, columns = np.nonzero(redness > 65)
        if not len(rows):
            return []
        score = min(1, redness[rows, columns].mean() / 140)
        return [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, score, 0]]


class RedPixels:
    task, classes = "segmentation", ("ground", "square")

    def __call__(self, images):
        return [1 * (image[..., 0].astype(int) - image[..., 1] > 65) for image in images]


class RedSide:
    task, classes = "classification", ("left", "right")

    def __call__(self, images):
        halves = (np.array_split(mask, 2, axis=1) for mask in RedPixels()(images))
        return [[half.sum() for half in both] for both in halves]
