"""The baselines for a detector's sweep, with no part of this project. They score nothing.

plain_detectors.py detr|yolo FOLDER MODEL
plain_detectors.py video CLIP MODEL CRF:SCALE:FIRST_FRAME:FRAMES ...
"""

import json
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image


def detr(folder):
    import torch
    import transformers

    device = "cuda" if torch.cuda.is_available() else "cpu"
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = transformers.AutoModelForObjectDetection.from_pretrained(folder, use_kernels=False)
    model.to(device)

    @torch.inference_mode()
    def detect(image):
        outputs = model(**processor(image, return_tensors="pt").to(device))
        return processor.post_process_object_detection(outputs, 0.5, [image.size[::-1]])

    return detect


def yolo(path):
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    side = session.get_inputs()[0].shape[2]

    def detect(image):
        ratio, canvas = side / max(image.size), Image.new("RGB", (side, side), (114,) * 3)
        canvas.paste(image.resize([round(ratio * n) for n in image.size], Image.BILINEAR))
        inputs = np.asarray(canvas, np.float32).transpose(2, 0, 1)[None] / 255
        output = session.run(None, {"images": inputs})[0][0]
        return suppressed(output[:, output[4:].max(0) > 0.5])

    return detect


def suppressed(output):
    low, high, kept = output[:2] - output[2:4] / 2, output[:2] + output[2:4] / 2, []
    order, areas = np.argsort(-output[4:].max(0)), output[2] * output[3]
    while len(order):
        kept.append(best := order[0])
        sides = np.minimum(high[:, [best]], high[:, order]) - np.maximum(
            low[:, [best]], low[:, order]
        )
        shared = sides.clip(0).prod(0)
        order = order[1:][(shared / (areas[best] + areas[order] - shared))[1:] < 0.7]
    return output[:, kept]


def sweep(folder, detect):
    bits = dict.fromkeys((30, 20, 15, 10, 7, 5), 0)
    for path in sorted(Path(folder).rglob("*.jpg")):
        detect(image := Image.open(path).convert("RGB"))
        for quality in bits:
            image.save(file := BytesIO(), "JPEG", quality=quality)
            bits[quality] += 8 * file.tell()
            detect(Image.open(file))
    print(json.dumps({"bits": bits}))


def video(clip, path, *settings):
    import av
    import imageio_ffmpeg

    detect, files = yolo(path), [clip]
    for crf, scale, first, count in (setting.split(":") for setting in settings):
        files.append(f"{crf}-{scale}-{first}.mp4")
        filters = f"trim=start_frame={first},setpts=PTS-STARTPTS,scale=trunc(iw*{scale}/2)*2:-2"
        options = f"-v error -vf {filters} -frames:v {count} -c:v libx264 -crf {crf}".split()
        subprocess.run(
            [imageio_ffmpeg.get_ffmpeg_exe(), "-i", clip, *options, files[-1]], check=True
        )
    for file in files:
        for frame in av.open(file).decode(video=0):
            detect(frame.to_image())


if __name__ == "__main__":
    kind, data, model, *settings = sys.argv[1:]
    if kind == "video":
        video(data, model, *settings)
    else:
        sweep(data, {"detr": detr, "yolo": yolo}[kind](model))
