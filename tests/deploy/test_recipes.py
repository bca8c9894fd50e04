"""Other programs as the sender of images. tests/video has those for video."""

import shutil

import numpy as np
import pytest
from PIL import Image

from tests.adapters.models import COLOURS, Tints, frames
from tests.support import vcm
from tests.video.support import run_recipe
from vcm_lightning.deploy import Receiver, Sender
from vcm_lightning.deploy.bundle import Bundle, SenderSpec
from vcm_lightning.imaging.images import PixelRule
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.predictors.spec import ModelSpec

TABLES = [[*range(20, 84)], [*range(90, 26, -1)]]
FITTED = {"compact": True, "tables": TABLES, "subsampling": "4:4:4"}
PROGRAMS = {"cjpeg": "cjpeg", "gstreamer": "gst-launch-1.0", "ffmpeg": "sh"}
SLOW = pytest.mark.slow


def bundle(folder, codec="jpeg", settings=(), crop=None, **more):
    crop = crop or ResizeCrop()
    sender = SenderSpec(
        codec, dict(settings), 50, PixelRule(), crop, [crop.size((192, 128))], **more
    )
    spec = ModelSpec("segmentation", "predictor", tuple(COLOURS), None, (0, 0, 0), (1, 1, 1))
    Bundle(sender, spec, {"bits": 8000, "images": 2}).write(folder / "bundle")
    return folder / "bundle"


@pytest.mark.parametrize(
    ("tool", "options", "tolerance"),
    [
        ("cjpeg", {}, 0),
        ("cjpeg", {"settings": FITTED}, 0.02),
        ("cjpeg", {"grey": True}, 0),
        ("ffmpeg", {"settings": FITTED, "scale": 0.5}, 0.2),
        ("ffmpeg", {"settings": {"compact": True}, "crop": ResizeCrop(96, 80)}, 0.2),
        ("ffmpeg", {"settings": {"compact": True}, "grey": True}, 0.2),
        ("ffmpeg", {"codec": "webp"}, 0.05),
        pytest.param("gstreamer", {"scale": 0.5}, 0.1, marks=SLOW),
        pytest.param("gstreamer", {"grey": True}, 0.1, marks=SLOW),
    ],
)
def test_the_command_writes_what_the_sender_would(tmp_path, tool, options, tolerance):
    if not shutil.which(PROGRAMS[tool]):
        pytest.skip(f"{tool} is not installed")
    folder, source = bundle(tmp_path, **options), frames(tmp_path, 1, (192, 128)) / "frame_0.png"
    if tool == "cjpeg":  # Older ones read no PNG.
        Image.open(source).save(source := source.with_suffix(".ppm"))
    sender, receiver = Sender(folder), Receiver(folder, Tints())
    command = vcm("recipe", folder, "--tool", tool).succeeded().out
    theirs, ours = (
        run_recipe(command, source, tmp_path / "a b.out").read_bytes(),
        sender.encode(source),
    )
    assert len(theirs) == pytest.approx(len(ours), rel=tolerance)
    assert receiver.predict(theirs).shape == receiver.predict(ours).shape
    pixels = [sender.pipeline.decode(stream).astype(float) for stream in (theirs, ours)]
    assert np.abs(np.subtract(*pixels)).mean() < (0.001 if tool == "cjpeg" else 3.5)


@pytest.mark.parametrize(
    ("tool", "options", "words"),
    [
        ("cjpeg", {"scale": 0.5}, "cannot resize"),
        ("gstreamer", {"settings": FITTED}, "tables"),
        ("ffmpeg", {"codec": "hevc"}, "does not write hevc"),
        ("ffmpeg", {"codec": "source"}, "source files"),
    ],
)
def test_a_tool_that_cannot_be_the_sender_says_why(tmp_path, tool, options, words):
    vcm("recipe", bundle(tmp_path, **options), "--tool", tool).refused(tool, words)


def test_the_menu_has_the_size_to_send(tmp_path):
    menu = vcm("recipe", bundle(tmp_path, scale=0.5)).succeeded().out
    assert all(words in menu for words in ("96×64", "Q 50", "500 bytes", "starting point"))
