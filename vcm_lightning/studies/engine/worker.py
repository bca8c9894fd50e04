"""Does a study's runs. A step is done when its file exists, so running again resumes."""

from collections.abc import Callable, Sequence
from functools import cache

from filelock import FileLock, Timeout

from vcm_lightning.results.runs import Run, StoredRun
from vcm_lightning.studies.engine.planner import Job
from vcm_lightning.studies.engine.preparation import Setup
from vcm_lightning.studies.engine.progress import (
    REPORT,
    Progress,
    Step,
    length,
    round_key,
    say,
    testing_key,
    title,
)
from vcm_lightning.studies.engine.steps import Steps
from vcm_lightning.system.files import exists, matching, remove_partial_files


class Worker:
    """Each run has a lock, so several commands on one folder share the work."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.folder = setup, setup.folder
        self.steps = Steps(self.folder, setup.manifest, devices=setup.devices)
        self.has_validation = len(setup.catalogue.splits["val"]) > 0
        self.progress = Progress()

    def foresee(self, jobs: list[Job | Step]) -> None:
        """Sets up the count of steps: these in order, the tests of their runs, and the report."""
        splits, steps, tests = self.setup.catalogue.splits, [], {}
        done = {job.run.folder for job in jobs if isinstance(job, Job) and self._is_done(job)}
        for job in jobs:
            if isinstance(job, Step):
                steps.append(job)
                done |= {job.key} if matching(self.folder, f"{job.key}*/*.npz") else set()
                continue
            run, trained = job.run, job.epochs * len(splits["train"])
            passes = job.epochs + len(run.points) * bool(run.listed)
            if job.fit is not None or self.has_validation:
                steps.append(
                    Step(run.folder, run.codec, trained, job.share * passes * len(splits["val"]))
                )
            if run.listed:
                measured = job.share * len(run.points) * len(splits["test"])
                tests[testing_key(run)] = Step(testing_key(run), run.codec, 0, measured)
                done |= {testing_key(run)} if self.has(run, "test.npz") else set()
        last = Step(REPORT, self.setup.options.study, 0, len(splits["test"]))
        self.progress = Progress([*steps, *tests.values(), last], done.__contains__)

    def train(self, *stages: list[Job]) -> None:
        """Fits and validates. The jobs of a stage need only those of earlier stages."""

        def do(job: Job) -> None:
            if not (self.fitted(job) and self.validated(job.run)):
                self.progress.begin(job.run.folder, f"{title(job.run)}: {length(job)}")
            if not self._is_done(job):
                self._fit_and_validate(job)

        for stage in stages:
            self._share(stage, lambda job: job.run, do)

    def test(self, runs: list[Run]) -> None:
        def do(run: Run) -> None:
            if not self.has(run, "test.npz"):
                self.progress.begin(testing_key(run), f"Testing {title(run)}")
                self.steps.run(self.steps.evaluate(run, "test"))

        self._share(self.progress.in_order(runs, testing_key), lambda run: run, do)

    def measure(self, folder: str, split: str, plan: Callable[[str], Run]) -> StoredRun:
        """A run that trains nothing. The first command to reach it plans it for all."""
        with self.lock(folder):
            name = folder.removeprefix("runs/")
            begin = cache(lambda: self.progress.begin(round_key(folder), f"Measuring {name}"))
            if not exists(self.folder / folder / "run.json"):
                begin()
                plan(folder).write(self.folder)
            record = StoredRun(self.folder / folder, self.setup.manifest)
            if (run := record.run).points and not self.has(run, f"{split}.npz"):
                begin()
                self.steps.run(self.steps.evaluate(run, split))
        return record

    def fitted(self, job: Job) -> bool:
        return job.fit is None or self.has(job.run, "fit.json")

    def validated(self, run: Run) -> bool:
        return not self.has_validation or not run.listed or self.has(run, "val.npz")

    def has(self, run: Run, name: str) -> bool:
        return exists(self.folder / run.folder / name)

    def lock(self, name: str = "") -> FileLock:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / name / ".lock")

    def _is_done(self, job: Job) -> bool:
        return self.fitted(job) and self.has(job.run, "run.json") and self.validated(job.run)

    def _fit_and_validate(self, job: Job) -> None:
        remove_partial_files(self.folder / job.run.folder)
        job.run.write(self.folder)
        if job.fit is not None:
            if not self.fitted(job):
                self.steps.run(self.steps.fit(job.run, job.start, job.fit))
            self.steps.slim(job.run)
        if not self.validated(job.run):
            self.steps.run(self.steps.evaluate(job.run, "val"))

    def _share[Work](
        self, work: Sequence[Work], run_of: Callable[[Work], Run], do: Callable[[Work], None]
    ) -> None:
        """First takes whatever no other process holds, then waits for the rest."""
        held = []
        for item in work:
            try:
                with self.lock(run_of(item).folder).acquire(blocking=False):
                    do(item)
            except Timeout:
                held.append(item)
        for item in held:
            say(f"Waiting for another command, which has {title(run_of(item))}")
            with self.lock(run_of(item).folder):
                do(item)
