"""The baseline for a receiver: a loop over files, with Pillow and ONNX Runtime.

plain_decode.py BUNDLE FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

if __name__ == "__main__":
    bundle, folder = map(Path, sys.argv[1:])
    spec = json.loads((bundle / "bundle.json").read_text())["receiver"]
    session = onnxruntime.InferenceSession(bundle / "model.onnx")
    mean, std = np.float32(spec["mean"]), np.float32(spec["std"])
    for path in sorted(folder.rglob("*.jpg")):
        image = Image.open(path).convert("RGB").resize(spec["input_size"], Image.BILINEAR)
        inputs = ((np.asarray(image, np.float32) / 255 - mean) / std).transpose(2, 0, 1)
        [logits] = session.run(None, {"images": inputs[None]})
        print(json.dumps({"file": str(path), "prediction": spec["classes"][logits.argmax()]}))
