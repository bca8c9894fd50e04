"""What each end of a features study costs, and the frames that travel between them."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from vcm_lightning.card import Card
from vcm_lightning.codecs import ALL_CODECS, Codec
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.drawing import captioned, grid, tile
from vcm_lightning.files import write_bytes, write_json
from vcm_lightning.images import Pixels, png_bytes, size_of
from vcm_lightning.networks.models import Model
from vcm_lightning.networks.split import SplitDetector
from vcm_lightning.paths import exists
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.results.records import COSTS, FRAMES, Records
from vcm_lightning.results.runs import FORMAT_VERSION
from vcm_lightning.studies.steps import Steps

MOST_REPEATS, ENOUGH_SECONDS = 5, 1.0
_SENT_FROM = "backbone.", "fpn.", "bridge.sender."


def gather_split_evidence(records: Records, catalogue: Catalogue, steps: Steps) -> None:
    """On the middle test image, for the first seed of each procedure."""
    test = catalogue.splits["test"]
    image = catalogue.sent_image(test[len(test) // 2], Card.from_json(records.manifest["card"]))
    for record in records.first_seeds().values():
        if exists(record.folder / COSTS):
            continue
        run = record.run
        codec = ALL_CODECS[run.codec](**records.coding(run)["settings"])
        qualities = records.qualities(run.codec)
        model = steps.model_of(run, PRISTINE).eval()
        with torch.no_grad():
            costs = _costs(model, codec, qualities[(len(qualities) - 1) // 2], image)
            if isinstance(model, SplitDetector):
                sheet = _frames(model, codec, qualities, image)
                write_bytes(record.folder / FRAMES, png_bytes(sheet))
        write_json(record.folder / COSTS, {"format_version": FORMAT_VERSION} | costs)


def _costs(model: Model, codec: Codec, quality: int, image: Pixels) -> dict[str, Any]:
    size, stages = size_of(image), {}
    counts = {name: tensor.numel() for name, tensor in model.network.named_parameters()}
    if isinstance(model, SplitDetector):
        coder = model.coder(codec)
        sent = sum(count for name, count in counts.items() if name.startswith(_SENT_FROM))
        maps, stages["sender"] = _measured(lambda: model.send(image))
        stream, stages["encoder"] = _measured(lambda: coder.encode(maps, size, quality))
        (decoded, _), stages["decoder"] = _measured(lambda: coder.decode(stream))
        _, stages["receiver"] = _measured(lambda: model.receive([decoded], size))
    else:
        sent, stages["sender"] = 0, {"seconds": 0.0, "operations": 0}
        stream, stages["encoder"] = _measured(lambda: codec.encode(image, quality))
        decoded, stages["decoder"] = _measured(lambda: codec.decode(stream))
        _, stages["receiver"] = _measured(lambda: model.predict_one(decoded, 3))
    stages["sender"]["parameters"] = sent
    stages["receiver"]["parameters"] = sum(counts.values()) - sent
    return {"size": size, "quality": quality, "threads": torch.get_num_threads()} | stages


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


def _frames(model: SplitDetector, codec: Codec, qualities: list[int], image: Pixels) -> Pixels:
    coder, maps = model.coder(codec), model.send(image)
    streams = coder.encode_all([(maps, size_of(image), quality) for quality in qualities])
    packed = coder.frame(maps)
    frames = {f"uncoded: {packed.shape[1]}×{packed.shape[0]}": packed} | {
        f"{codec.scale.label(quality)}: {len(stream):,} bytes": coder.decoded_frame(stream)
        for quality, stream in zip(qualities, streams, strict=True)
    }
    return grid([[captioned(tile((f >> 2).astype(np.uint8)), text) for text, f in frames.items()]])
