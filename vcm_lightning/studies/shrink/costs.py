"""What a learned codec's sender costs, beside a sender that runs the whole network."""

import lzma
import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vcm_lightning.codecs import Learned
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.sequences import evenly_spaced
from vcm_lightning.imaging.drawing import palette_png
from vcm_lightning.imaging.images import size_of
from vcm_lightning.metrics.agreement import USUAL_THRESHOLD
from vcm_lightning.models.learned import operations
from vcm_lightning.predictors.spec import ModelSpec
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.studies.engine.steps import Steps
from vcm_lightning.studies.shrink.causes import SHRINK
from vcm_lightning.studies.shrink.report import COSTS
from vcm_lightning.system.files import exists, write_json

IMAGES = 8
_BOX_BYTES = 10  # Four corners of two bytes, a score and a class.


def gather_costs(study: StudyFolder, data: Catalogue, steps: Steps) -> None:
    """For the largest budget. The others have the same layers."""
    results, spec = study.tested(SHRINK, Learned.name), study.manifest.spec
    if not results or exists(study.folder / COSTS):
        return
    run, point = results[0].run, results[0].point
    codec = Learned.from_file(steps.learned_codec(run), run.weights)
    model, transforms = steps.model_of(run, point).eval(), codec.weights.transforms
    images = [data.sent_image(index, spec) for index in evenly_spaced(data.splits["test"], IMAGES)]
    sizes = [spec.input_size or size_of(image) for image in images]
    streams, encoding = _timed(partial(codec.encode, quality=point.quality), images)
    decoded, decoding = _timed(codec.decode, streams)
    answers, answering = _timed(lambda image: model.predict([image])[0], decoded)
    costs = {
        "sender_operations": np.mean(list(map(transforms.sender_operations, sizes))),
        "network_operations": np.mean([operations(model, size) for size in sizes]),
        "seconds": {"encode": encoding, "decode": decoding, "network": answering},
        "answer_bytes": np.mean([_answer_bytes(spec, labels) for labels in answers]),
    }
    write_json(study.folder / COSTS, {"format_version": EVIDENCE_VERSION} | costs)


def _timed[Input, Output](
    work: Callable[[Input], Output], inputs: list[Input]
) -> tuple[list[Output], float]:
    """The outputs, and the median seconds for one."""
    outputs, times = [], [time.perf_counter()]
    for one in inputs:
        outputs.append(work(one))
        times.append(time.perf_counter())
    return outputs, float(np.median(np.diff(times)))


def _answer_bytes(spec: ModelSpec, labels: NDArray) -> int:
    """Without loss, and with ordinary tools."""
    count = len(spec.classes)
    if spec.task == "classification":
        return math.ceil(math.log(count, 256))
    if spec.task == "detection":
        return _BOX_BYTES * int((labels[:, 4] >= USUAL_THRESHOLD).sum())
    packed = lzma.compress(labels.astype(np.min_scalar_type(count)).tobytes(), lzma.FORMAT_ALONE)
    return min(len(packed), len(palette_png(labels, count)))
