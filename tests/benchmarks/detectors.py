"""Detectors with random weights, and footage for them."""

from pathlib import Path

import numpy as np
import timm
import torch
from torch import nn

from tests.benchmarks.inputs import noise
from tests.video.support import ffmpeg

YOLO_SIDE, CLIP_SIZE = 416, (768, 576)


def detr(folder: Path) -> Path:
    """As large as facebook/detr-resnet-50."""
    import transformers

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    transformers.DetrForObjectDetection(config).save_pretrained(folder)
    transformers.DetrImageProcessor().save_pretrained(folder)
    return folder


class _Yolo(nn.Module):
    """About YOLOX-nano's arithmetic. It gives a dozen boxes of one class that reach 0.5."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = timm.create_model("mobilenetv2_050", features_only=True, out_indices=[3])
        self.head = nn.Sequential(nn.Conv2d(48, 128, 3, padding=1), nn.ReLU(), nn.Conv2d(128, 5, 1))

    def forward(self, images):
        raw = self.head(self.backbone(images)[0]).flatten(2)
        raw = (raw - raw.mean(2, keepdim=True)) / raw.std(2, keepdim=True)
        centres, sizes = YOLO_SIDE * raw[:, :2].sigmoid(), 20 + 60 * raw[:, 2:4].sigmoid()
        return torch.cat([centres, sizes, (8 * (raw[:, 4:] - 2)).sigmoid()], 1)


def yolo(path: Path) -> Path:
    """In the form that Ultralytics exports."""
    torch.manual_seed(0)
    network, images = _Yolo(), torch.rand(1, 3, YOLO_SIDE, YOLO_SIDE)
    with torch.no_grad():
        for _ in range(30):  # BatchNorm's statistics keep the signal alive.
            network(images)
    program = torch.onnx.export(network.eval(), (images,), input_names=["images"], verbose=False)
    noted = {"names": "['thing']", "stride": "32", "task": "detect"}
    program.model.metadata_props.update(noted)
    program.save(path, external_data=False)
    return path


def clip(path: Path, frames: int) -> Path:
    """A slow pan at 10 frames a second."""
    width, height = CLIP_SIZE
    scene = np.asarray(noise((2 * width, height), {60: 0.6, 8: 0.3, 2: 0.1}, 0))
    raw = b"".join(scene[:, n % width :][:, :width].tobytes() for n in range(frames))
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r 10 -i -"
    ffmpeg(source, "-preset veryfast -crf 16 -pix_fmt yuv420p", path, feed=raw)
    return path
