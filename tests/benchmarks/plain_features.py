"""The baseline for feature coding: a backbone pass and an encoder process for each image and QP.

It takes the networks from this project, and nothing else. plain_features.py FOLDER WEIGHTS
"""

import json
import subprocess
import sys
from pathlib import Path

import av
import imageio_ffmpeg
import numpy as np
import torch
from PIL import Image

from tests.benchmarks.plain_feed import as_input
from vcm_lightning.networks.detection.faster_rcnn import faster_rcnn_resnet18
from vcm_lightning.networks.detection.msfc import BRIDGES

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SETTINGS = (
    "intraperiod=1:gopsize=1:mctf=0:bim=0:intraqpoffset=0:threads=0:chromaformatidc=400:"
    "range=full:hrdparameterspresent=0:aspectratioinfopresent=0:sar=0x0"
)


def through_vvc(frame, qp):
    height, width = frame.shape
    chroma = np.full(frame.size // 2, 512, "<u2")
    arguments = (
        f"-y -loglevel error -f rawvideo -pix_fmt yuv420p10le -s {width}x{height} -r 1 "
        f"-color_range pc -colorspace bt470bg -i - -c:v libvvenc -threads 1 -preset medium "
        f"-qp {qp} -qpa 0 -vvenc-params {SETTINGS} -f vvc frame.266"
    )
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *arguments.split()]
    subprocess.run(
        command, input=frame.tobytes() + chroma.tobytes(), check=True, capture_output=True
    )
    with av.open("frame.266", format="vvc") as file:
        decoded = next(file.decode()).to_ndarray(format="gray10le")
    return decoded, 8 * Path("frame.266").stat().st_size


@torch.inference_mode()
def main(folder, weights):
    network = faster_rcnn_resnet18(2, pretrained=False)
    network.bridge = BRIDGES["emsfc_bottom_up"](network.design.width, 64)
    network.load_state_dict(torch.load(weights))
    network.to(DEVICE).eval()
    bits = dict.fromkeys((22, 27, 32, 37, 42, 47), 0)
    for qp in bits:
        for path in sorted(Path(folder, "JPEGImages").iterdir()):
            picture = Image.open(path)
            [sent] = network.bridge.reduce(network.pyramid(as_input(picture)[None].to(DEVICE)))
            low, span, (height, width) = sent.min(), sent.max() - sent.min(), sent.shape[2:]
            levels = ((sent - low) * 1023 / span).round().reshape(8, 8, height, width)
            frame = levels.transpose(1, 2).reshape(8 * height, -1).cpu().numpy().astype("<u2")
            decoded, size = through_vvc(frame, qp)
            levels = torch.from_numpy(decoded.astype(np.float32)).view(8, height, 8, width)
            received = levels.to(DEVICE).transpose(1, 2).reshape(sent.shape) * span / 1023 + low
            pyramid = network.bridge.restore([received], network.level_sizes([picture.size]))
            network.detect(pyramid, [picture.size])
            bits[qp] += size
    print(json.dumps({"bits": bits}))


if __name__ == "__main__":
    main(*sys.argv[1:])
