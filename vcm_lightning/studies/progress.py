"""One line for each run, with the time that is left."""

import sys
import time

from vcm_lightning.results.records import Run
from vcm_lightning.results.wording import duration
from vcm_lightning.studies.plans import Job


def title(run: Run) -> str:
    trained = "" if run.train_quality is None else f" at {run.train_quality}"
    return " ".join(f"{run.procedure} {run.codec}{trained} {run.variant} seed {run.seed}".split())


def length(job: Job) -> str:
    if job.fit is None:
        return "no training"
    epochs = job.fit["trainer"]["max_epochs"]
    if not job.exact:
        return f"until validation stops improving, at most {epochs} epochs"
    if epochs in (-1, job.epochs):
        return f"{job.epochs} epochs"
    return f"{epochs} epochs, each over {job.epochs // epochs} qualities"


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Progress:
    """Takes the pace from the jobs that this process has done. A test counts as one epoch."""

    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = jobs
        self.began = time.monotonic()
        self.epochs_done = 0

    def begin(self, job: Job, waiting: list[Job]) -> None:
        number = len(self.jobs) - len(waiting) + 1
        line = f"[{number}/{len(self.jobs)}] {title(job.run)}: {length(job)}"
        if self.epochs_done:
            pace = (time.monotonic() - self.began) / self.epochs_done
            line += f"; about {duration(pace * sum(other.epochs + 1 for other in waiting))} left"
        say(line)
        self.epochs_done += job.epochs + 1
