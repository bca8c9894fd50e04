"""The worst stretch of the test footage beside its source, and how fast the sender runs."""

import time
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
import torch

from vcm_lightning.datamodules.video import Stream
from vcm_lightning.datasets.sequences import evenly_spaced
from vcm_lightning.imaging.drawing import captioned, grid
from vcm_lightning.imaging.images import Pixels, image_file, resize, size_of
from vcm_lightning.pipelines import PRISTINE, VideoPipeline
from vcm_lightning.predictors.answers import illustrate
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.recommendation import Advisor
from vcm_lightning.results.resampling import stretches_of
from vcm_lightning.results.runs import EVIDENCE_VERSION, Result
from vcm_lightning.studies.engine.steps import Steps
from vcm_lightning.studies.video.report import STRETCH, STRETCH_PICTURE
from vcm_lightning.system.files import write_bytes, write_json
from vcm_lightning.video.settings import VideoSettings

_SHOWN, _TILE_WIDTH = 3, 372
_SECONDS_TIMED = 20


def gather(study: StudyFolder, steps: Steps) -> None:
    """For the recommended point, or else for one in the middle of the last procedure's curve."""
    advisor = Advisor(study, None, None, study.in_float32)
    coded = [result for result in advisor.results if result.point.codec]
    last = [result for result in coded if result.procedure == coded[-1].procedure]
    result = last[len(last) // 2]
    if advisor.recommended and advisor.recommended.result.point.codec:
        result = advisor.recommended.result
    cli: Any = steps.on_cpu(result.run)
    data, task = cli.datamodule, cli.model
    task.build(data.catalogue, "test")
    task.model.eval()
    frames, scores = _worst(study, result, advisor.reference)
    part = next(p for p in data.parts("test") if frames[0] in data.catalogue.frames_of(p))
    step, fps = (result.point.video or VideoSettings()).step, data.catalogue.surveys[part.clip].fps
    places = evenly_spaced((frames - data.catalogue.frames_of(part)[0]) // step * step, _SHOWN)
    with torch.no_grad():
        rows = [
            _pictures(task, data.stream(point, part), places, title, fps)
            for title, point in (("source", PRISTINE), ("received", result.point))
        ]
    clip, start, _ = data.catalogue.timeline[frames[0]]
    facts = {
        "procedure": result.procedure,
        "setting": study.describe(result.point),
        "clip": data.catalogue.sources[int(clip)].path.name,
        "seconds": [start, start + data.catalogue.timeline[frames, 2].sum()],
        "scores": scores,
        "speed": _speed(data.catalogue, result, part),
    }
    write_json(study.folder / STRETCH, {"format_version": EVIDENCE_VERSION} | facts)
    write_bytes(study.folder / STRETCH_PICTURE, image_file(grid(rows)))


def _worst(study: StudyFolder, result: Result, reference: Result) -> tuple[np.ndarray, list[float]]:
    """Its frames, and its pristine and its coded score."""
    images = result.outcome("test").images
    stretches = stretches_of(study.images["timeline"][images])
    scores = np.nan_to_num(
        [
            [
                one.outcome("test").score(study.scoring.guard, 1.0 * (stretches == number))
                for one in (reference, result)
            ]
            for number in range(stretches.max() + 1)
        ]
    )
    sizes = np.bincount(stretches)
    # The few frames at the end of a part would be the worst by chance.
    worst = np.where(2 * sizes > np.median(sizes), scores[:, 0] - scores[:, 1], -np.inf).argmax()
    return images[stretches == worst], scores[worst].tolist()


def _pictures(task: Any, stream: Stream, places: list[int], title: str, fps: float) -> list[Pixels]:
    """The frames of the source at these `places` in the part, as received, with the answers."""
    step, tiles = stream.point.video.step if stream.point.video else 1, []
    sent = enumerate(islice(stream.frames, places[-1] // step + 1))
    for place, frame in ((n * step, frame) for n, frame in sent if n * step in places):
        width, height = size = size_of(frame)
        small = _TILE_WIDTH, max(1, round(height * _TILE_WIDTH / width))
        [answer] = task.answer([frame], size)
        if task.task == "detection":
            answer = answer * ([small[0] / width] * 4 + [0.5 / task.threshold, 1])
        picture = illustrate(task.model.spec, resize(frame, small), answer)
        tiles.append(captioned(picture, f"{title}, {(stream.part.start + place) / fps:.1f} s"))
    return tiles


def _speed(footage: Any, result: Result, part: Any) -> float:
    """Seconds of footage for a second of one core, with the decoding of the source."""
    clip = footage.read(
        part._replace(
            start=0, stop=min(part.stop, int(_SECONDS_TIMED * footage.surveys[part.clip].fps) + 1)
        )
    )
    began = time.process_time()
    sizes = VideoPipeline(result.point).write(clip, BytesIO())
    assert result.point.video is not None
    return len(sizes) * result.point.video.step / clip.fps / (time.process_time() - began)
