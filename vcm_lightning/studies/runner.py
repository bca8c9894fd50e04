"""Runs a study's plan. A step is done when its file exists, so running again resumes."""

import shlex
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from vcm_lightning.reports.publish import publish
from vcm_lightning.results.recommendation import Advisor
from vcm_lightning.results.records import Records, Run
from vcm_lightning.results.wording import data_notes
from vcm_lightning.studies.evidence import gather_evidence
from vcm_lightning.studies.float32 import float32_meter
from vcm_lightning.studies.options import StudyOptions
from vcm_lightning.studies.plans import Job, Planner
from vcm_lightning.studies.preparation import Study, prepare
from vcm_lightning.studies.progress import Progress, length, say, title
from vcm_lightning.studies.split_evidence import gather_split_evidence
from vcm_lightning.studies.steps import Steps

Work = TypeVar("Work")


def run_study(options: StudyOptions) -> None:
    """Prints the report's path, or with `dry_run` the commands that are still to run."""
    study = prepare(options)
    runner = Runner(study, Planner(study).stages())
    for note in data_notes(study.manifest["data"]):
        say(note)
    if options.dry_run:
        print(*runner.script(), sep="\n")
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        print(runner.run())
    finally:
        signal.signal(signal.SIGTERM, previous)


class Runner:
    """Each run has a lock, so several commands on one folder share the work."""

    def __init__(self, study: Study, stages: list[list[Job]]) -> None:
        self.study, self.stages, self.folder = study, stages, study.folder
        self.jobs = [job for stage in stages for job in stage]
        self.steps = Steps(self.folder, study.manifest, devices=study.devices)
        self.has_validation = len(study.catalogue.splits["val"]) > 0
        self.progress = Progress(len(self.jobs))

    def run(self) -> Path:
        with self._lock(""):
            self.study.write()
        for stage in self.stages:
            self._share(stage, lambda job: job.run, self._fit_and_validate)
        # Only now is it known which variants validation has chosen.
        ready = [
            r.run for r in Records(self.folder).chosen if r.run.listed and self._validated(r.run)
        ]
        self.progress = Progress(len(ready))
        self._share(ready, lambda run: run, lambda run: self._test(run, ready))
        with self._lock(""):
            records = Records(self.folder)
            gather_evidence(records, self.study.catalogue)
            if self.study.options.study == "features":
                gather_split_evidence(records, self.study.catalogue, self.steps)
            say(Advisor(records, None, None, float32_meter(records)).advice())
            return publish(records)

    def script(self) -> Iterator[str]:
        """A shell script that does the runs outside the study, which then finds their files."""
        with self._lock(""):
            self.study.write()
        for number, stage in enumerate(filter(None, self.stages), 1):
            yield f"# Stage {number}. The commands of a stage are independent."
            for job in stage:
                done = job.fit is not None and self._fitted(job)
                yield f"# {title(job.run)}: {'done' if done else length(job)}"
                if job.fit is not None and not self._fitted(job):
                    yield shlex.join(["vcm", *self.steps.fit(job.run, job.start, job.fit)])
        yield "# Last stage. Afterwards, run the study again without --dry_run."
        runs = [job.run for job in self.jobs if job.run.listed]
        variants = Counter(key[:2] for key in {(r.procedure, r.codec, r.variant) for r in runs})
        for run in runs:
            # Where validation chooses among variants, the study tests the chosen one itself.
            splits = ["val"] * self.has_validation + ["test"] * (
                variants[run.procedure, run.codec] == 1
            )
            for split in splits:
                if not self._has(run, f"{split}.npz"):
                    yield shlex.join(["vcm", *self.steps.evaluate(run, split)])

    def is_done(self, job: Job) -> bool:
        return self._fitted(job) and self._has(job.run, "run.json") and self._validated(job.run)

    def _fitted(self, job: Job) -> bool:
        return job.fit is None or self._has(job.run, "fit.json")

    def _validated(self, run: Run) -> bool:
        return not self.has_validation or not run.listed or self._has(run, "val.npz")

    def _fit_and_validate(self, job: Job) -> None:
        if self.is_done(job):
            return
        if not (self._fitted(job) and self._validated(job.run)):
            # Validating afterwards, and testing at the end, take about an epoch each.
            waiting = [other.epochs + 2 for other in self.jobs if not self.is_done(other)]
            self.progress.begin(f"{title(job.run)}: {length(job)}", job.epochs + 2, waiting)
        job.run.write(self.folder)
        if job.fit is not None:
            if not self._fitted(job):
                self.steps.run(self.steps.fit(job.run, job.start, job.fit))
            self.steps.slim(job.run)
        if not self._validated(job.run):
            self.steps.run(self.steps.evaluate(job.run, "val"))

    def _test(self, run: Run, ready: list[Run]) -> None:
        if not self._has(run, "test.npz"):
            waiting = [len(other.qualities) for other in ready if not self._has(other, "test.npz")]
            self.progress.begin(f"Testing {title(run)}", len(run.qualities), waiting)
            self.steps.run(self.steps.evaluate(run, "test"))

    def _share(
        self, work: Sequence[Work], run_of: Callable[[Work], Run], do: Callable[[Work], None]
    ) -> None:
        """First takes whatever no other process holds, then waits for the rest."""
        for blocking in (False, True):
            for item in work:
                with suppress(Timeout), self._lock(run_of(item).folder).acquire(blocking=blocking):
                    do(item)

    def _lock(self, name: str) -> FileLock:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / name / ".lock")

    def _has(self, run: Run, name: str) -> bool:
        return (self.folder / run.folder / name).exists()
