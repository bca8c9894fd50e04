"""One line for each run, with the time that is left."""

import sys
import time

from vcm_lightning.results.runs import Run
from vcm_lightning.results.wording import duration
from vcm_lightning.studies.engine.planner import Job


def title(run: Run) -> str:
    trained = "" if run.train_quality is None else f" at {run.train_quality}"
    return " ".join(f"{run.procedure} {run.codec}{trained} {run.variant} seed {run.seed}".split())


def length(job: Job) -> str:
    if job.fit is None:
        return "no training"
    epochs = job.fit["trainer"]["max_epochs"]
    if not job.exact:
        limit = f", at most {epochs} epochs" if epochs > 0 else " at each quality"
        return f"until validation stops improving{limit}"
    if epochs in (-1, job.epochs):
        return f"{job.epochs} epoch{'s' * (job.epochs != 1)}"
    return f"{epochs} epoch{'s' * (epochs != 1)}, each over {job.epochs // epochs} qualities"


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Progress:
    """Takes the pace from the steps that this process has done, by their relative costs."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.began = time.monotonic()
        self.done = 0

    def begin(self, step: str, cost: int, waiting: list[int]) -> None:
        """`waiting` has the cost of every unfinished step, this one included."""
        line = f"[{self.count - len(waiting) + 1}/{self.count}] {step}"
        if self.done:
            pace = (time.monotonic() - self.began) / self.done
            line += f"; about {duration(pace * sum(waiting))} left"
        say(line)
        self.done += cost
