"""One small model of each kind, with its answers as its own library gives them."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch
import torchvision
import transformers as hf
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor, to_tensor

COLOURS = ["red", "green", "blue"]
HALVES = {"mean": [0.5] * 3, "std": [0.25] * 3}


def frames(folder, count=24, size=(96, 64)):
    """Unlabelled images, each with a noisy patch of one colour on grey."""
    folder.mkdir(parents=True, exist_ok=True)
    random, (width, height) = np.random.default_rng(0), size
    for number in range(count):
        image = random.normal(110, 14, (height, width, 3))
        left, top = random.integers(width // 2), random.integers(height // 2)
        image[top : top + height // 2, left : left + width // 3, number % 3] += 90
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(folder / f"frame_{number}.png")
    return folder


def words(options):
    values = (json.dumps(v) if isinstance(v, list) else v for v in options.values())
    return [
        word
        for pair in zip((f"--{name}" for name in options), map(Path, values), strict=True)
        for word in pair
    ]


class Tint:
    task, classes = "classification", COLOURS

    def __call__(self, images):
        return [image.mean((0, 1)) for image in images]


class Tints:
    task, classes = "segmentation", COLOURS

    def __call__(self, images):
        return [image.argmax(2) for image in images]


class Patch:
    task, classes = "detection", COLOURS

    def __call__(self, images):
        return [self.answer(image) for image in images]

    def answer(self, image):
        rows = []
        for plane in range(3):
            bright = image[..., plane] > 160
            across, down = (np.flatnonzero(bright.mean(axis) > 0.1) for axis in (0, 1))
            if len(across) and len(down):
                rows.append([across[0], down[0], across[-1] + 1, down[-1] + 1, 0.9, plane])
        return rows


def predictor(kind):
    def make(folder):
        def answer(image):
            [found] = kind()([np.asarray(image)])
            return np.argmax(found) if kind is Tint else np.array(found)

        return {"predictor": f"{__name__}.{kind.__name__}"}, answer

    return make


def rows_of(found, first_class=0):
    return torch.column_stack([found["boxes"], found["scores"], found["labels"] - first_class])


def from_transformers(task, model_class, config, processor):
    def make(folder):
        torch.manual_seed(0)
        names = dict(enumerate(COLOURS))
        model = getattr(hf, model_class)(config(id2label=names)).eval()
        model.save_pretrained(folder / "model")
        (steps := processor()).save_pretrained(folder / "model")

        @torch.no_grad()
        def answer(image):
            outputs, sizes = model(**steps(image, return_tensors="pt")), [image.size[::-1]]
            if task == "classification":
                return outputs.logits[0].numpy()
            if task == "segmentation":
                return steps.post_process_semantic_segmentation(outputs, sizes)[0].numpy()
            return rows_of(steps.post_process_object_detection(outputs, 0, sizes)[0]).numpy()

        return {"network": str(folder / "model")}, answer

    return make


def from_torchvision(task, name, **more):
    def make(folder):
        torch.manual_seed(0)
        model = torchvision.models.get_model(name, num_classes=3 + (task == "detection"), **more)
        for layer in model.modules():  # Fresh statistics would give every image one answer.
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
        steps = torchvision.models.get_model_weights(name).DEFAULT.transforms()
        batch = [steps(Image.open(path)) for path in sorted(frames(folder / "seen", 2).iterdir())]
        box = {"boxes": torch.tensor([[1.0, 1, 30, 30]]), "labels": torch.tensor([1])}
        with torch.no_grad():
            model.train()(*((batch, [box] * 2) if task == "detection" else [torch.stack(batch)]))
        torch.save(model.eval().state_dict(), folder / "weights.pth")

        @torch.no_grad()
        def answer(image):
            if task == "detection":
                return rows_of(model([to_tensor(image)])[0], 1).numpy()
            outputs = model(
                steps(image if task == "classification" else pil_to_tensor(image))[None]
            )
            if task == "classification":
                return outputs[0].numpy()
            size = image.size[::-1]
            return (
                torch.nn.functional.interpolate(outputs["out"], size, mode="bilinear")[0]
                .argmax(0)
                .numpy()
            )

        return {
            "network": f"torchvision:{name}",
            "weights": folder / "weights.pth",
            "classes": COLOURS,
        }, answer

    return make


def write_onnx(path, nodes, kind, shape, constants=None, output=TensorProto.FLOAT, **metadata):
    ends = (
        helper.make_tensor_value_info("x", kind, shape),
        helper.make_tensor_value_info("y", output, None),
    )
    constants = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", [ends[0]], [ends[1]], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def onnx_classifier(kind, planes_last):
    def make(folder):
        axes, shape = ([1, 2], [2, 32, 32, 3]) if planes_last else ([2, 3], ["n", 3, 32, 32])
        nodes = [
            helper.make_node("Cast", ["x"], ["f"], to=TensorProto.FLOAT),
            helper.make_node("ReduceMean", ["f"], ["y"], axes=axes, keepdims=0),
        ]
        options = {"weights": write_onnx(folder / "m.onnx", nodes, kind, shape), "classes": COLOURS}
        scaled = kind != TensorProto.UINT8

        def answer(image):
            means = np.mean(image.resize((32, 32), Image.Resampling.BILINEAR), (0, 1))
            return (means / 255 - 0.5) / 0.25 if scaled else means

        return options | (HALVES if scaled else {}), answer

    return make


def onnx_segmenter(gives_masks):
    def make(folder):
        node = (
            helper.make_node("ArgMax", ["x"], ["y"], axis=1)
            if gives_masks
            else helper.make_node("Identity", ["x"], ["y"])
        )
        output = TensorProto.INT64 if gives_masks else TensorProto.FLOAT
        path = write_onnx(
            folder / "m.onnx", [node], TensorProto.FLOAT, [1, 3, 64, 96], output=output
        )
        return {"weights": path, "classes": COLOURS, **HALVES}, lambda image: np.argmax(image, 2)

    return make


def ultralytics(layout):
    """It always finds two overlapping red boxes and a blue one, in a letterbox of 128×128."""

    def make(folder):
        centred = np.array([[64, 64, 40, 20], [65, 64, 40, 20], [30, 41, 20, 20]], "f4")
        scores = np.array([[0.9, 0, 0], [0.8, 0, 0], [0, 0, 0.6]], "f4")
        noted = {
            "names": dict(enumerate(COLOURS)),
            "stride": 32,
            "task": "detect",
            "imgsz": [128, 128],
        }
        output = np.hstack([centred, scores]).T
        if layout == "v5":
            output, noted = (
                np.hstack([centred, np.ones((3, 1), "f4"), scores]),
                {"names": COLOURS, "stride": 32},
            )
        elif layout == "end2end":
            output, noted["end2end"] = (
                np.array([[44, 54, 84, 74, 0.9, 0], [20, 31, 40, 51, 0.6, 2], [0] * 6], "f4"),
                True,
            )
        nodes = [helper.make_node("Identity", ["found"], ["y"])]
        path = write_onnx(
            folder / "m.onnx",
            nodes,
            TensorProto.FLOAT,
            [1, 3, 128, 128],
            {"found": output[None]},
            **noted,
        )
        # 96×64 is fitted to 128×85, with 21 rows above it.
        rows = np.array([[44, 33, 84, 53, 0.9, 0], [20, 10, 40, 30, 0.6, 2]]) * [
            *[96 / 128, 64 / 85] * 2,
            1,
            1,
        ]
        return {"weights": path}, lambda image: rows

    return make


def _tiny(config, **sizes):
    return lambda **names: getattr(hf, config)(**sizes, **names)


_RESNET = {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1], "layer_type": "basic"}
_VIT = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "initializer_range": 0.5,
}
_SEGFORMER = {
    "hidden_sizes": [8] * 4,
    "depths": [1] * 4,
    "num_attention_heads": [1] * 4,
    "decoder_hidden_size": 8,
    "initializer_range": 0.5,
}
KINDS = {
    "classification": {
        "predictor": predictor(Tint),
        "transformers-crop": from_transformers(
            "classification",
            "ResNetForImageClassification",
            _tiny("ResNetConfig", **_RESNET),
            lambda: hf.ConvNextImageProcessor(size={"shortest_edge": 56}),
        ),
        "transformers-squash": from_transformers(
            "classification",
            "ViTForImageClassification",
            _tiny("ViTConfig", image_size=32, patch_size=8, **_VIT),
            lambda: hf.ViTImageProcessor(size={"height": 32, "width": 32}),
        ),
        "transformers-bgr": from_transformers(
            "classification",
            "ResNetForImageClassification",
            _tiny("ResNetConfig", **_RESNET),
            lambda: hf.MobileViTImageProcessor(
                size={"shortest_edge": 40}, crop_size={"height": 32, "width": 32}
            ),
        ),
        "torchvision": from_torchvision("classification", "shufflenet_v2_x0_5"),
        "onnx-float16": onnx_classifier(TensorProto.FLOAT16, False),
        "onnx-nhwc": onnx_classifier(TensorProto.FLOAT, True),
        "onnx-uint8": onnx_classifier(TensorProto.UINT8, True),
    },
    "segmentation": {
        "predictor": predictor(Tints),
        "transformers": from_transformers(
            "segmentation",
            "SegformerForSemanticSegmentation",
            _tiny("SegformerConfig", **_SEGFORMER),
            lambda: hf.SegformerImageProcessor(size={"height": 64, "width": 64}),
        ),
        "torchvision": from_torchvision(
            "segmentation", "lraspp_mobilenet_v3_large", weights_backbone=None
        ),
        "onnx-fixed-size": onnx_segmenter(False),
        "onnx-masks": onnx_segmenter(True),
    },
    "detection": {
        "predictor": predictor(Patch),
        "transformers": from_transformers(
            "detection",
            "YolosForObjectDetection",
            _tiny(
                "YolosConfig", image_size=[32, 48], patch_size=16, num_detection_tokens=5, **_VIT
            ),
            lambda: hf.YolosImageProcessor(size={"shortest_edge": 32, "longest_edge": 48}),
        ),
        "torchvision": from_torchvision(
            "detection", "fasterrcnn_mobilenet_v3_large_320_fpn", weights_backbone=None
        ),
        "ultralytics": ultralytics("v8"),
        "ultralytics-v5": ultralytics("v5"),
        "ultralytics-end2end": ultralytics("end2end"),
    },
}
