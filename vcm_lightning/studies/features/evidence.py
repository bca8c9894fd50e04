"""What each end of a features study costs, and the frames that travel between them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.imaging.drawing import captioned, grid, tile
from vcm_lightning.imaging.images import Pixels, image_file, size_of
from vcm_lightning.models.base import Model
from vcm_lightning.models.split import SplitDetector
from vcm_lightning.pipelines import PRISTINE, FeaturePipeline, OperatingPoint, create_pipeline
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.studies.engine.steps import Steps
from vcm_lightning.studies.features.report import COSTS, FRAMES
from vcm_lightning.system.files import exists, write_bytes, write_json

MOST_REPEATS, ENOUGH_SECONDS = 5, 1.0
_SENT_FROM = "backbone.", "fpn.", "bridge.sender."


def gather_costs(study: StudyFolder, catalogue: Catalogue, steps: Steps) -> None:
    """On the middle test image, for the first seed of each procedure."""
    test = catalogue.splits["test"]
    image = catalogue.sent_image(test[len(test) // 2], study.manifest.spec)
    for record in study.first_seeds().values():
        if exists(record.folder / COSTS):
            continue
        points, model = record.run.points[1:], steps.model_of(record.run, PRISTINE).eval()
        costs = _costs(model, points[(len(points) - 1) // 2], image)
        if isinstance(model, SplitDetector):
            write_bytes(record.folder / FRAMES, image_file(_frames(model, points, image)))
        write_json(record.folder / COSTS, {"format_version": EVIDENCE_VERSION} | costs)


def _costs(model: Model, point: OperatingPoint, image: Pixels) -> dict[str, Any]:
    counts = {name: tensor.numel() for name, tensor in model.network.named_parameters()}
    pipeline = create_pipeline(point, model.spec, 3, lambda: model)
    sent, at_sender, stages = image, 0, {"sender": {"seconds": 0.0, "operations": 0}}
    if isinstance(model, SplitDetector):
        at_sender = sum(count for name, count in counts.items() if name.startswith(_SENT_FROM))
        sent, stages["sender"] = _measured(lambda: model.features(image))
    [stream], stages["encoder"] = _measured(lambda: pipeline.encode([sent]))
    received, stages["decoder"] = _measured(lambda: pipeline.decode(stream))
    _, stages["receiver"] = _measured(lambda: model.predict([received]))
    stages["sender"]["parameters"] = at_sender
    stages["receiver"]["parameters"] = sum(counts.values()) - at_sender
    facts = {"size": size_of(image), "quality": point.quality, "threads": torch.get_num_threads()}
    return facts | stages


def _measured(work: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    """The result, the multiply-adds of any network in it, and its quickest time."""
    with FlopCounterMode(display=False) as counter:
        result = work()
    seconds: list[float] = []
    while len(seconds) < MOST_REPEATS and sum(seconds) < ENOUGH_SECONDS:
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return result, {"seconds": min(seconds), "operations": counter.get_total_flops() // 2}


def _frames(model: SplitDetector, points: list[OperatingPoint], image: Pixels) -> Pixels:
    pipelines, features = [FeaturePipeline(point, model) for point in points], model.features(image)
    packed = pipelines[0].coder.frame(features.maps)
    frames = {f"uncoded: {packed.shape[1]}×{packed.shape[0]}": packed}
    for pipeline in pipelines:
        [stream] = pipeline.encode([features], cache=True)
        caption = f"{pipeline.point.setting}: {len(stream):,} bytes"
        frames[caption] = pipeline.coder.decoded_frame(stream)
    return grid([[captioned(tile((f >> 2).astype(np.uint8)), text) for text, f in frames.items()]])
