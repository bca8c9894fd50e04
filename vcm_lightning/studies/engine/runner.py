"""A study from its options to its report, or to a script of the commands that it would run."""

import shlex
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np

from vcm_lightning.datasets.sequences import sequences
from vcm_lightning.datasets.video.footage import Footage
from vcm_lightning.reports.publish import publish
from vcm_lightning.results.bounds import margin, unseen_loss
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.recommendation import USUAL_DROP, Advisor
from vcm_lightning.results.resampling import blocks_of, stretches_of
from vcm_lightning.results.wording import in_points, rounded_up
from vcm_lightning.studies.engine.evidence import gather_example, gather_flips
from vcm_lightning.studies.engine.fidelity import measure_fidelity
from vcm_lightning.studies.engine.float32 import float32_meter
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.preparation import Setup, prepare
from vcm_lightning.studies.engine.progress import REPORT, length, say, title
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.studies.engine.worker import Worker


def run_study(study: Study) -> None:
    """Prints the report's path, or with `dry_run` the commands that are still to run."""
    setup = prepare(study)
    worker, stages = Worker(setup), study.plan(Planner(setup))
    say("\n".join([*setup.manifest.data.notes(), *_shortage_of_images(setup)]))
    with worker.lock():
        setup.write(study.procedures)
    if study.options.dry_run:
        print(*_script(study, stages, worker), sep="\n")
        return
    worker.foresee([*chain(*stages), *study.foresee()])
    worker.train(*stages)
    study.follow_up(worker)
    # Only now is it known which variants validation has chosen.
    worker.test(list(filter(worker.validated, StudyFolder(setup.folder).runs_to_test())))
    worker.progress.begin(REPORT, "Writing the report")
    with worker.lock():
        folder = StudyFolder(setup.folder)
        advisor = Advisor(folder, None, None, float32_meter(folder))
        advice = advisor.advice()
        if not folder.manifest.data.video:
            gather_flips(folder, setup.catalogue)
            gather_example(advisor, setup.catalogue)
        if study.options.fidelity:
            measure_fidelity(folder, setup.catalogue)
        study.gather_evidence(folder, worker)
        print(publish(folder, study.report), flush=True)
    say(advice)


def _shortage_of_images(setup: Setup) -> Iterator[str]:
    """Whether the test images are too few for the limit, whatever the models will do."""
    data, settings, limit = setup.catalogue, setup.manifest.settings, setup.options.max_drop
    images = np.setdiff1d(data.splits["test"], np.concatenate([data.choosing, data.leaks()]))
    limit, least = USUAL_DROP if limit is None else limit, 100.0
    if len(images):
        labels = [0 if data.unlabelled else data.listing.samples[index].label for index in images]
        classes = np.array(labels) if settings.task == "classification" else None
        unseen = unseen_loss(settings.task, settings.scoring.guard, data.groups[images], classes)
        if isinstance(data, Footage):
            blocks = stretches_of(data.timeline[images])
        else:
            blocks = blocks_of(images, data.groups, sequences(data.names))
        least = rounded_up(min(100, 100 * margin(unseen, len(np.unique(blocks)))))
    if least > limit:
        yield (
            f"The {len(images):,} test images are too few to show a loss of at most "
            f"{in_points(limit)}. The smallest limit that they can show is {least:g}."
        )


def _script(study: Study, stages: list[list[Job]], worker: Worker) -> Iterator[str]:
    """A shell script that does the runs outside the study, which then finds their files."""
    for number, stage in enumerate(filter(None, stages), 1):
        yield f"# Stage {number}. The commands of a stage are independent."
        for job in stage:
            done = job.fit is not None and worker.fitted(job)
            yield f"# {title(job.run)}: {'done' if done else length(job)}"
            if job.fit is not None and not done:
                yield shlex.join(["vcm", *worker.steps.fit(job.run, job.start, job.fit)])
    yield "# Last stage. Afterwards, run the study again without --dry_run."
    if more := study.describe_follow_up():
        yield f"# {more}"
    runs = [job.run for stage in stages for job in stage if job.run.listed]
    variants = Counter(key[:2] for key in {(r.procedure, r.codec, r.variant) for r in runs})
    for run in runs:
        # Where validation chooses among variants, the study tests the chosen one itself.
        alone = variants[run.procedure, run.codec] == 1
        for split in ["val"] * worker.has_validation + ["test"] * alone:
            if not worker.has(run, f"{split}.npz"):
                yield shlex.join(["vcm", *worker.steps.evaluate(run, split)])
