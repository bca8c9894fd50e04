"""A model for each operating point. Each goes on from the weights of the next costlier one."""

from collections.abc import Callable, Container

from msgspec.structs import replace

from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.studies.engine.config import Config, arguments, merged, procedure_config
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.shrink.causes import SHRINK


def descent(
    planner: Planner,
    codec: str,
    points: list[OperatingPoint],
    config_for: Callable[[OperatingPoint], Config],
    later_epochs: int,
    searched: bool,
) -> list[list[Job]]:
    """A stage for each point, with a fit for each seed and variant."""
    stages: list[list[Job]] = []
    for place, point in enumerate(points):
        config, stage = config_for(point), list[Job]()
        epochs = planner.capped(later_epochs if place else config["trainer"]["max_epochs"])
        for seed in planner.seeds:
            for variant, fit in planner.annealed(config, epochs):
                if searched:
                    # The first may beat the starting model, and is then what advice compares with.
                    tested = [PRISTINE] * (not place) + [point]
                    run = planner.run(SHRINK, codec, seed, variant, tested, place=place)
                    run = replace(run, searched=True)
                else:
                    run = planner.run(SHRINK, codec, seed, variant, [point], point.quality)
                start = stages[-1][len(stage)].run.weights if place else planner.start(seed)
                stage.append(Job(run, fit, start, epochs))
        stages.append(stage)
    return stages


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
