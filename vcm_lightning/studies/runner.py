"""A study from its options to its report, or to a script of the commands that it would run."""

import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vcm_lightning.reports.publish import publish
from vcm_lightning.results.bounds import margin, unseen_loss
from vcm_lightning.results.recommendation import USUAL_DROP, Advisor
from vcm_lightning.results.records import COMPACT_ANCHOR, SHRINK, Records, scoring_of
from vcm_lightning.results.resampling import blocks_of
from vcm_lightning.sequences import sequences
from vcm_lightning.studies.evidence import gather_evidence
from vcm_lightning.studies.float32 import float32_meter
from vcm_lightning.studies.options import StudyOptions
from vcm_lightning.studies.plans import Planner
from vcm_lightning.studies.preparation import Study, prepare
from vcm_lightning.studies.progress import length, say, title
from vcm_lightning.studies.shrink.anchor import compact_anchors
from vcm_lightning.studies.shrink.search import Search
from vcm_lightning.studies.split_evidence import gather_split_evidence
from vcm_lightning.studies.worker import Worker
from vcm_lightning.wording import data_notes, in_points, rounded_up


def run_study(options: StudyOptions) -> None:
    """Prints the report's path, or with `dry_run` the commands that are still to run."""
    runner = Runner(prepare(options))
    for note in data_notes(runner.study.manifest["data"]):
        say(note)
    if shortage := _shortage_of_images(runner.study):
        say(shortage)
    with runner.worker.lock():
        runner.study.write()
    if options.dry_run:
        print(*runner.script(), sep="\n")
        return
    report, advice = runner.run()
    print(report, flush=True)
    say(advice)


def _shortage_of_images(study: Study) -> str | None:
    """Whether the test images are too few for the limit, whatever the models will do."""
    data, settings = study.catalogue, study.manifest["settings"]
    images = np.setdiff1d(data.splits["test"], np.concatenate([data.choosing, data.leaks()]))
    task, limit = settings["task"], study.options.max_drop
    limit, least = USUAL_DROP if limit is None else limit, 100.0
    if len(images):
        labels = [data.listing.samples[index].label for index in images]
        classes = np.array(labels) if task == "classification" else None
        unseen = unseen_loss(task, scoring_of(settings).guard, data.groups[images], classes)
        blocks = len(np.unique(blocks_of(images, data.groups, sequences(data.names))))
        least = rounded_up(min(100, 100 * margin(unseen, blocks)))
    if least <= limit:
        return None
    return (
        f"The {len(images):,} test images are too few to vouch for a loss of at most "
        f"{in_points(limit)}. The least that they can vouch for is {least:g}."
    )


class Runner:
    def __init__(self, study: Study) -> None:
        self.study, self.worker, planner = study, Worker(study), Planner(study)
        self.stages, self.search = planner.stages(), None
        if SHRINK in study.options.wanted_procedures():
            self.search = Search(study, planner, self.worker)
            self.stages[-1] += self.search.scouts
        if COMPACT_ANCHOR in study.options.wanted_procedures():
            self.stages.append(list(compact_anchors(self.stages[-1], study.manifest)))

    def run(self) -> tuple[Path, str]:
        """The report's path, and the recommendation."""
        study, worker = self.study, self.worker
        worker.train(*self.stages)
        if self.search:
            self.search.run()
        # Only now is it known which variants validation has chosen.
        records = Records(study.folder)
        runs = [r.run for r in records.chosen if r.run.procedure in records.procedures]
        worker.test([run for run in runs if worker.validated(run)])
        with worker.lock():
            records = Records(study.folder)
            gather_evidence(records, study.catalogue)
            if study.options.study == "features":
                gather_split_evidence(records, study.catalogue, worker.steps)
            advice = Advisor(records, None, None, float32_meter(records)).advice()
            return publish(records), advice

    def script(self) -> Iterator[str]:
        """A shell script that does the runs outside the study, which then finds their files."""
        worker, steps = self.worker, self.worker.steps
        for number, stage in enumerate(filter(None, self.stages), 1):
            yield f"# Stage {number}. The commands of a stage are independent."
            for job in stage:
                done = job.fit is not None and worker.fitted(job)
                yield f"# {title(job.run)}: {'done' if done else length(job)}"
                if job.fit is not None and not done:
                    yield shlex.join(["vcm", *steps.fit(job.run, job.start, job.fit)])
        yield "# Last stage. Afterwards, run the study again without --dry_run."
        if self.search:
            budgets = ", ".join(map(str, self.search.budgets))
            yield f"# It will then find senders for {budgets} bytes an image, and train for them."
        runs = [job.run for stage in self.stages for job in stage if job.run.listed]
        variants = Counter(key[:2] for key in {(r.procedure, r.codec, r.variant) for r in runs})
        for run in runs:
            # Where validation chooses among variants, the study tests the chosen one itself.
            splits = ["val"] * worker.has_validation + ["test"] * (
                variants[run.procedure, run.codec] == 1
            )
            for split in splits:
                if not worker.has(run, f"{split}.npz"):
                    yield shlex.join(["vcm", *steps.evaluate(run, split)])
