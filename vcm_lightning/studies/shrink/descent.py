"""A model for each operating point. Each goes on from the weights of the next costlier one."""

from collections.abc import Callable, Container
from typing import Any

from msgspec.structs import replace

from vcm_lightning.codecs import Learned
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import Run
from vcm_lightning.studies.engine.config import Config, arguments, merged, procedure_config
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.shrink.causes import SHRINK


def descent(
    planner: Planner,
    seeds: list[int],
    points: list[OperatingPoint],
    config_for: Callable[[OperatingPoint], Config],
    later_epochs: int,
) -> list[list[Job]]:
    """A stage for each point, with a fit for each seed and variant."""
    stages: list[list[Job]] = []
    for place, point in enumerate(points):
        config, stage = config_for(point), list[Job]()
        epochs = planner.capped(later_epochs if place else config["trainer"]["max_epochs"])
        for seed in seeds:
            for variant, fit in planner.annealed(config, epochs):
                run, first = _run(planner, point, place, seed, variant), planner.start(seed)
                start = stages[-1][len(stage)].run.weights if place else first
                teacher = first and str(planner.setup.folder.absolute() / first)
                stage.append(Job(run, merged(arguments({"teacher": teacher}), fit), start, epochs))
        stages.append(stage)
    return stages


def _run(
    planner: Planner, point: OperatingPoint, place: int, seed: int, variant: dict[str, Any]
) -> Run:
    """A learned codec's is named after its budget, and a search's winner after its place."""
    if point.codec == Learned.name:
        return planner.run(SHRINK, point.codec, seed, variant, [point], point.quality)
    # The first may beat the starting model, and is then what advice compares with.
    tested, codec = [PRISTINE] * (not place) + [point], next(iter(planner.manifest.codecs))
    return replace(planner.run(SHRINK, codec, seed, variant, tested, place=place), searched=True)


def dedicated(planner: Planner) -> Config:
    """The fit for one point of a standard codec."""
    model = {"learning_rate": planner.task.dedicated_learning_rate}
    return merged(procedure_config("dedicated"), arguments(model, {"quality": "tested"}))


def least_loss(study: StudyFolder, points: Container[OperatingPoint] | None = None) -> float:
    """In percentage points on validation data, of any model at one of the points or at any."""
    scores: dict[bool, list[float]] = {False: [], True: []}
    for result in study.results("val"):
        if (is_pristine := result.point == PRISTINE) or points is None or result.point in points:
            scores[is_pristine].append(float(result.outcome("val").score(study.scoring.guard)))
    return 100 * (max(scores[True], default=0) - max(scores[False], default=0))
