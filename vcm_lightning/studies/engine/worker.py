"""Does a study's runs. A step is done when its file exists, so running again resumes."""

from collections.abc import Callable, Sequence

from filelock import FileLock, Timeout

from vcm_lightning.results.runs import Run, StoredRun
from vcm_lightning.studies.engine.planner import Job
from vcm_lightning.studies.engine.preparation import Setup
from vcm_lightning.studies.engine.progress import Progress, length, say, title
from vcm_lightning.studies.engine.steps import Steps
from vcm_lightning.system.files import exists, remove_partial_files


class Worker:
    """Each run has a lock, so several commands on one folder share the work."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.folder = setup, setup.folder
        self.steps = Steps(self.folder, setup.manifest, devices=setup.devices)
        self.has_validation = len(setup.catalogue.splits["val"]) > 0

    def train(self, *stages: list[Job]) -> None:
        """Fits and validates. The jobs of a stage need only those of earlier stages."""
        jobs = [job for stage in stages for job in stage]
        progress = Progress(len(jobs))

        def do(job: Job) -> None:
            if not (self.fitted(job) and self.validated(job.run)):
                # Validating afterwards, and testing at the end, take about an epoch each.
                waiting = [other.epochs + 2 for other in jobs if not self._is_done(other)]
                progress.begin(f"{title(job.run)}: {length(job)}", job.epochs + 2, waiting)
            if not self._is_done(job):
                self._fit_and_validate(job)

        for stage in stages:
            self._share(stage, lambda job: job.run, do)

    def test(self, runs: list[Run]) -> None:
        progress = Progress(len(runs))

        def do(run: Run) -> None:
            if not self.has(run, "test.npz"):
                waiting = [len(one.points) for one in runs if not self.has(one, "test.npz")]
                progress.begin(f"Testing {title(run)}", len(run.points), waiting)
                self.steps.run(self.steps.evaluate(run, "test"))

        self._share(runs, lambda run: run, do)

    def measure(self, folder: str, split: str, plan: Callable[[str], Run]) -> StoredRun:
        """A run that trains nothing. The first command to reach it plans it for all."""
        with self.lock(folder):
            if not exists(self.folder / folder / "run.json"):
                plan(folder).write(self.folder)
            record = StoredRun(self.folder / folder, self.setup.manifest)
            if (run := record.run).points and not self.has(run, f"{split}.npz"):
                say(f"Measuring settings for {folder.removeprefix('runs/')}: {len(run.points)}")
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
