"""What the recipes for images and for video share."""

import shlex
from abc import ABC, abstractmethod

from vcm_lightning.deploy.bundle import Bundle
from vcm_lightning.errors import VcmError
from vcm_lightning.imaging.images import Size


class UnfitError(VcmError):
    """The message says why a tool cannot be this sender."""


class Recipe(ABC):
    """Each tool's method gives one `sh` command, and may add to `notes`."""

    def __init__(self, bundle: Bundle) -> None:
        self.sender, self.measured = bundle.sender, bundle.measured
        self.notes: list[str] = []

    @abstractmethod
    def menu(self) -> dict[str, str]:
        """The settings, by the names that cameras give them."""

    @abstractmethod
    def ffmpeg(self) -> str: ...

    @abstractmethod
    def gstreamer(self) -> str: ...

    @abstractmethod
    def cjpeg(self) -> str: ...

    def only_size(self) -> Size:
        if len(self.sender.sizes or ()) != 1 or not self.sender.sizes:
            raise UnfitError("it needs one fixed size, and the study's images have several")
        return self.sender.sizes[0]


def ffmpeg_command(filters: list[str], options: list[str]) -> str:
    """`file:` keeps a name with a colon from being taken for a protocol."""
    words = shlex.join(["-an", "-sn", "-map_metadata", "-1", "-vf", ",".join(filters), *options])
    return f'ffmpeg -nostdin -v error -y -i file:"$1" {words} file:"$2"'


def gstreamer_command(elements: list[list[str]]) -> str:
    upright = ["videoconvert"], ["videoflip", "video-direction=auto"]
    steps = " ! ".join(map(shlex.join, [["decodebin"], *upright, *elements]))
    return f'gst-launch-1.0 -q filesrc location="$1" ! {steps} ! filesink location="$2"'
