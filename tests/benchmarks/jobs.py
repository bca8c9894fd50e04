"""The rows of the table. Each job writes its inputs, runs its commands and checks their answers."""

import csv
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from io import StringIO
from itertools import product
from pathlib import Path
from statistics import median

import torch

from tests.benchmarks import detectors, inputs
from tests.benchmarks.limits import loader_limit, matmul_rate, operations, quickest
from tests.benchmarks.table import Row, alone, compared, not_run, scaled
from tests.benchmarks.timing import Command, Run, timed
from tests.detection_support import write_shapes
from tests.video.support import film
from vcm_lightning.codecs import create_codec
from vcm_lightning.datasets.classification.imagenet import wordnet_ids
from vcm_lightning.datasets.synthetic import write_defects
from vcm_lightning.imaging.images import read_image
from vcm_lightning.networks.zoo import Preprocessing
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.system.hardware import cores_each

VCM = "-m", "vcm_lightning"
FIT_EPOCHS = 4
FEATURE_QPS = 22, 27, 32, 37, 42, 47
FEATURE_HEADER_BITS = 8 * 17  # Ours alone. Our closing unit is as long as their delimiter.
CNN3 = ModelSpec("classification", "cnn3", inputs.SMALL_CLASSES, **vars(Preprocessing((64, 64))))


@dataclass(frozen=True)
class Bench:
    """`epochs` is for the loaders."""

    folder: Path
    images: int
    repeats: int
    epochs: int

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "weights.ckpt"

    def in_turn(self, *commands: Command) -> list[tuple[Run, ...]]:
        """Each command's runs. Taking turns spreads any other load on the machine over all."""
        rounds = [[timed(c, self.folder) for c in commands] for _ in range(self.repeats)]
        return list(zip(*rounds, strict=True))

    def sweep(self, data: Path) -> Command:
        places = "--data", data, "--out", "study", "--weights", self.checkpoint
        return *VCM, "study", "sweep", *places

    def fit(self, data: Path, epochs: int, *options: str) -> Command:
        teacher = "--trainer.callbacks+=TeacherKL", "--model.weights", self.checkpoint
        length = f"--trainer.max_epochs={epochs}"
        return *VCM, "fit", *options, "--data.root", data, "--data.quality=30", *teacher, length


def sweep(bench: Bench) -> Iterator[Row]:
    data = inputs.photographs(bench.data, "test", bench.images)
    forward, _ = _classifier("resnet50", bench)
    baseline = _script("plain", "sweep", data, bench.checkpoint.with_suffix(".pt"), "resnet50")
    plain, ours = bench.in_turn(baseline, bench.sweep(data))
    results = (ours[0].folder / "study" / "results.csv").read_text()
    _require_same(_printed(plain[0])["bits"], _bits_in(results))
    limit = 6 * bench.images * forward / matmul_rate()
    yield compared("ResNet50 at six qualities", bench.images, plain, ours, limit, "Same bits")


def fit(bench: Bench) -> Iterator[Row]:
    data = inputs.photographs(bench.data, "train", bench.images)
    forward, step = _classifier("resnet18", bench)
    weights = bench.checkpoint.with_suffix(".pt")
    baseline = _script("plain", "fit", data, weights, "resnet18", FIT_EPOCHS)
    plain, ours = bench.in_turn(baseline, bench.fit(data, FIT_EPOCHS))
    limit = bench.images * (forward + FIT_EPOCHS * step) / matmul_rate()
    yield compared("ResNet18 with the teacher, four epochs", bench.images, plain, ours, limit)


def memory(bench: Bench) -> Iterator[Row]:
    data = inputs.photographs(bench.data, "train", bench.images)
    _classifier("resnet18", bench)
    unfed = bench.fit(data, FIT_EPOCHS, "--data=tests.benchmarks.from_memory.FromMemory")
    plain, ours = bench.in_turn(unfed, bench.fit(data, FIT_EPOCHS))
    yield compared("Our fit, against itself fed from memory", bench.images, plain, ours)


def feed(bench: Bench) -> Iterator[Row]:
    data = inputs.photographs(bench.data, "train", bench.images)
    peers = {"pillow": "plain", "torchvision": "`v2.JPEG`", "albumentations": "Albumentations"}
    present = [peer for peer in peers if peer != "albumentations" or find_spec(peer)]
    commands = [_script("plain_feed", peer, data, bench.epochs) for peer in present]
    *theirs, ours = bench.in_turn(*commands, _script("feed", "photographs", data, bench.epochs))
    _require_same(_printed(theirs[0][0])["bits"], _printed(ours[0])["bits"])
    source = next(data.rglob("*.jpg"))
    limit = loader_limit(source, (341, 256), (224, 224), bench.images, bench.epochs)
    runs = dict(zip(present, theirs, strict=True))
    for peer, name in peers.items():
        work = f"The loader at ImageNet size, {bench.epochs} epochs, against {name}"
        if peer in runs:
            note = _later_epochs(runs[peer], ours) + ("; same bits" if peer == "pillow" else "")
            yield compared(work, bench.images, runs[peer], ours, limit, note)
        else:
            yield not_run(work, f"{name} is not installed")


def crops(bench: Bench) -> Iterator[Row]:
    data = inputs.streets(bench.data, bench.images)
    commands = (_script(name, "crops", data, bench.epochs) for name in ("plain_feed", "feed"))
    plain, ours = bench.in_turn(*commands)
    source = data / "images" / "train" / "0.png"
    limit = loader_limit(source, None, inputs.CROP_SIZE, bench.images, bench.epochs)
    work = f"The loader on 512×1024 crops of 2048×1024 PNG files, {bench.epochs} epochs"
    yield compared(work, bench.images, plain, ours, limit, _later_epochs(plain, ours))


def features(bench: Bench) -> Iterator[Row]:
    data = inputs.shapes(bench.data, bench.images)
    split = {"bridge": "emsfc_bottom_up", "channels": 64} | vars(Preprocessing(None))
    spec = ModelSpec("detection", "faster_rcnn_resnet18", ("disc", "square"), **split)
    model = inputs.weights(spec, bench.checkpoint).requires_grad_(False)
    places = "--data.root", data, "--model.weights", bench.checkpoint
    plain, ours = bench.in_turn(
        _script("plain_features", data, bench.checkpoint.with_suffix(".pt")),
        (*VCM, "test", "--config", "procedures/emsfc_bottom_up", *places),
    )
    bits = {
        qp: n + bench.images * FEATURE_HEADER_BITS for qp, n in _printed(plain[0])["bits"].items()
    }
    # The order of a sum can move a feature by a level, and that changes the encoder's choices.
    for qp, count in _bits_in(ours[0].out).items():
        _require_same(bits[qp], count, tolerance=0.02)
    images = [read_image(path) for path in sorted(data.rglob("*.png"))[:8]]
    sent, size, coder = (
        [model.features(x).maps for x in images],
        (200, 200),
        model.coder(create_codec("vvc")),
    )
    jobs = [(maps, size, qp) for maps in sent for qp in FEATURE_QPS]
    coding = quickest(lambda: coder.encode_all(jobs, cache=False), 1) / len(sent) / cores_each()
    needed = operations(
        lambda: model.receive([model.features(images[0]).maps] * len(FEATURE_QPS), size)
    )
    limit = bench.images * (coding + needed / matmul_rate("float32"))
    yield compared(
        "Features through VVC at six QPs", bench.images, plain, ours, limit, "Bits within 2%"
    )


def decode(bench: Bench) -> Iterator[Row]:
    data, bundle, sent = bench.data, bench.folder / "bundle", bench.folder / "sent"
    inputs.small_images(data, "test", bench.images, (200, 200))
    few = inputs.small_images(bench.folder / "few", "test", 20, (200, 200))
    inputs.weights(CNN3, bench.checkpoint)
    study = timed((*bench.sweep(few), "--trainer.precision=32-true"), bench.folder).folder
    timed(
        (*VCM, "export", study / "study", "--quality=30", "--onnx", "--out", bundle), bench.folder
    )
    timed((*VCM, "encode", bundle, data, "--out", sent), bench.folder)
    plain, ours = bench.in_turn(
        _script("plain_decode", bundle, sent), (*VCM, "decode", bundle, sent)
    )
    lines = zip(plain[0].out.splitlines(), ours[0].out.splitlines(), strict=True)
    note = f"{sum(theirs != mine for theirs, mine in lines)} answers differ"
    yield compared("`vcm decode`, CNN3 on 200×200 JPEG files", bench.images, plain, ours, note=note)


def detr(bench: Bench) -> Iterator[Row]:
    model = detectors.detr(bench.folder / "detr")
    yield _detector_sweep(bench, "detr", "DETR", "--network", model)


def yolo(bench: Bench) -> Iterator[Row]:
    model = detectors.yolo(bench.folder / "yolo.onnx")
    yield _detector_sweep(bench, "yolo", "A small ONNX detector", "--weights", model)


def _detector_sweep(bench: Bench, kind: str, name: str, option: str, model: Path) -> Row:
    data = inputs.photographs(bench.data, "test", bench.images)
    options = (
        option,
        model,
        "--data",
        data,
        "--reference=pristine",
        "--threshold=0.01" if kind == "detr" else "--threshold=0.5",
    )
    plain, ours = bench.in_turn(
        _script("plain_detectors", kind, data, model),
        (*VCM, "study", "sweep", *options, "--out", "study"),
    )
    results = (ours[0].folder / "study" / "results.csv").read_text()
    _require_same(_printed(plain[0])["bits"], _bits_in(results))
    return compared(f"{name} at six qualities", bench.images, plain, ours, note="Same bits")


def video(bench: Bench) -> Iterator[Row]:
    """Our sweep also searches for each setting's scale. One script does not, and one does."""
    model, frames = detectors.yolo(bench.folder / "yolo.onnx"), max(bench.images, 60)
    clip = detectors.clip(bench.folder / "clip.mp4", frames)
    [ours] = bench.in_turn(
        (*VCM, "study", "sweep", "--weights", model, "--data", clip, "--out", "study")
    )
    study = StudyFolder(ours[0].folder / "study")
    reported = {
        f"{point.quality}:{point.scale}:0:{frames}"
        for _, _, point in study.results("test")
        if point.codec
    }
    tried = {
        f"{point.quality}:{point.scale}:{outcome.images[0]}:{len(outcome.images)}"
        for record, split in product(study.all, ("val", "test"))
        for point, outcome in record.outcomes(split).items()
        if point.codec
    }
    scripts = (_script("plain_detectors", "video", clip, model, *s) for s in (reported, tried))
    told, searching = bench.in_turn(*scripts)
    work = "That detector on 768×576 H.264"
    yield compared(f"{work}, at the {len(reported)} settings that we report", frames, told, ours)
    yield compared(f"{work}, at all that we try, on the same frames", frames, searching, ours)


def studies(bench: Bench) -> Iterator[Row]:
    """Every study that trains, cut short. It has no baseline, and shows a stage that is slow."""
    defects, shapes = bench.folder / "defects", bench.folder / "shapes"
    write_defects(defects, max(12, bench.images // 4))
    write_shapes(shapes, max(30, bench.images), (200, 200))
    classifier = f"--network cnn3 --qualities [30,10] --data {defects}"
    detector = f"--network faster_rcnn_resnet18 --model.pretrained false --data {shapes}"
    learned = "--task detection --codec learned --procedures shrink"
    rate_aware = "--codec hevc --procedures emsfc_rate_aware"
    for work, options in {
        "`shrink`": f"shrink {classifier} --budgets [500,300]",
        "`shrink --codec learned`": f"shrink {classifier} --codec learned --budgets [200,60]",
        "The same, for a detector": f"shrink {detector} {learned} --budgets 500",
        "`finetune`": f"finetune {classifier} --speed 1",
        "`steel`": f"steel {classifier}",
        "`features`": f"features {detector} --qualities [32] {rate_aware}",
    }.items():
        command = *VCM, "study", *options.split(), "--max_epochs=2", "--out", "study"
        yield alone(f"{work}, two epochs for each fit", bench.in_turn(command)[0], "")


def light(bench: Bench) -> Iterator[Row]:
    data = inputs.small_images(bench.data, "test", bench.images)
    inputs.weights(CNN3, bench.checkpoint)
    study = (
        timed((*bench.sweep(data), "--trainer.precision=32-true"), bench.folder).folder / "study"
    )
    bundle, curves = bench.folder / "bundle", [bench.folder / f"{name}.csv" for name in "ab"]
    timed((*VCM, "export", study, "--quality=30", "--out", bundle), bench.folder)
    for scale, path in enumerate(curves, 1):
        path.write_text("bpp,value\n" + "".join(f"{scale * n},{n / 9}\n" for n in range(1, 7)))
    image = next(data.rglob("*.jpg"))
    for work, command in {
        "`vcm --help`": ["--help"],
        "`vcm bdrate`": ["bdrate", *curves],
        "`vcm recommend`": ["recommend", study],
        "`vcm encode`, one image as JPEG": ["encode", bundle, image, "--out", "sent"],
    }.items():
        log = timed(("-X", "importtime", *VCM, *command), bench.folder).err
        heavy = "torch" in (line.rpartition("|")[2].strip() for line in log.splitlines())
        [runs] = bench.in_turn((*VCM, *command))
        yield alone(work, runs, "**Imports torch**" if heavy else "No torch")


def scaling(bench: Bench) -> Iterator[Row]:
    inputs.weights(CNN3, bench.checkpoint)
    for work, split, command in (
        ("A sweep of CNN3", "test", bench.sweep),
        ("An epoch of CNN3 with the teacher", "train", lambda data: bench.fit(data, 1)),
    ):
        counts = bench.images, 10 * bench.images
        sets = [inputs.small_images(bench.folder / f"{split}{n}", split, n) for n in counts]
        yield scaled(f"{work}, on 64×64 images", bench.images, *bench.in_turn(*map(command, sets)))


def growth(bench: Bench) -> Iterator[Row]:
    """As `scaling`, for a study without labels, the search for look-alikes, and video."""
    inputs.weights(CNN3, bench.checkpoint)

    def unlabelled(count: int) -> Command:
        data = inputs.small_images(bench.folder / f"images{count}", "images", count)
        options = "--weights", bench.checkpoint, "--data", data, "--reference=pristine"
        return *VCM, "study", "shrink", *options, "--out", "study"

    def footage(count: int) -> Command:
        options = "--predictor=tests.video.support.Red", "--out", "study"
        return (
            *VCM,
            "study",
            "sweep",
            "--data",
            film(bench.folder / f"{count}.mp4", count),
            *options,
        )

    for work, count, command in (
        ("A frozen shrink of CNN3 without labels", max(bench.images, 60), unlabelled),
        ("Finding look-alikes", 50 * bench.images, lambda count: _script("lookalikes", count)),
        ("A sweep of 128×96 video", max(bench.images, 60), footage),
    ):
        yield scaled(work, count, *bench.in_turn(command(count), command(10 * count)))


def _script(name: str, *arguments: object) -> Command:
    return "-m", f"tests.benchmarks.{name}", *arguments


def _classifier(network: str, bench: Bench) -> tuple[int, int]:
    """Writes its weights. Gives the operations for an image: of a test, and of a training step."""
    spec = ModelSpec("classification", network, wordnet_ids(), **vars(Preprocessing((224, 224))))
    model, image = inputs.weights(spec, bench.checkpoint), torch.zeros(1, 224, 224, 3)
    return operations(lambda: model(image)), operations(lambda: model(image).sum().backward())


def _printed(run: Run) -> dict:
    return json.loads(run.out.splitlines()[-1])


def _bits_in(table: str) -> dict[str, int]:
    rows = [row for row in csv.DictReader(StringIO(table)) if row["quality"] != "pristine"]
    by_split = {(row["quality"], row["split"]): int(row["bits"]) for row in rows}
    return {q: sum(bits for (own, _), bits in by_split.items() if own == q) for q, _ in by_split}


def _require_same(plain: object, ours: object, tolerance: float = 0) -> None:
    if plain != ours and not (tolerance and math.isclose(plain, ours, rel_tol=tolerance)):
        sys.exit(f"The bits differ: the baseline has {plain}, and we have {ours}")


def _later_epochs(plain: tuple[Run, ...], ours: tuple[Run, ...]) -> str:
    pairs = [
        [_printed(run)["later_epoch"] for run in pair] for pair in zip(plain, ours, strict=True)
    ]
    return f"{median(theirs / mine for theirs, mine in pairs):.1f}× after the first epoch"
