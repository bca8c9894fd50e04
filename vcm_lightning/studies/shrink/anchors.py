"""What a trained shrink study is compared with: T0, on plain files and on compact ones."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from vcm_lightning.studies.engine.config import Config, arguments, merged
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.shrink.candidates import compact
from vcm_lightning.studies.shrink.causes import COMPACT_ANCHOR


def t0_jobs(
    planner: Planner, config: Config, all_epochs: int, name: str, codec: str, seed: int
) -> Iterator[Job]:
    """A fit for each quality. Together they train for as long as the method does."""
    points = planner.manifest.points(codec)
    epochs = planner.capped(math.ceil(all_epochs / len(points)))
    for variant, fit in planner.annealed(config, epochs):
        for point in points:
            run = planner.run(name, codec, seed, variant, [point], point.quality)
            own = merged(fit, arguments(data={"quality": point.quality}))
            yield Job(run, own, planner.start(seed), epochs)


def compact_jobs(jobs: list[Job]) -> Iterator[Job]:
    """For each of T0's fits, a test of its weights on the same pixels in compact files."""
    for run in (job.run for job in jobs if (job.run.procedure, job.run.codec) == ("t0", "jpeg")):
        [point] = map(compact, run.points)
        folder = run.folder.replace("/t0/", f"/{COMPACT_ANCHOR}/")
        run = replace(run, folder=folder, procedure=COMPACT_ANCHOR, searched=True)
        yield Job(replace(run, points=[point], listed={COMPACT_ANCHOR: [point.id]}))
