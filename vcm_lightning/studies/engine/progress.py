"""One line for each step, with the time that is left."""

import re
import sys
import time
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import NamedTuple

from vcm_lightning.results.runs import Run
from vcm_lightning.results.wording import duration
from vcm_lightning.studies.engine.planner import Job

_SECONDS_TO_START, _SECONDS_TO_DRAW = 1.5, 3
_COST_OF_TRAINING = 3  # On an image, in times that of measuring it.
REPORT = "report"


def title(run: Run) -> str:
    trained = "" if run.train_quality is None else f" at {run.train_quality}"
    trained += "" if run.place is None else f" setting {run.place + 1}"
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


class Step(NamedTuple):
    """One line of a study's progress, with the images that it will train on and measure."""

    key: str
    codec: str
    trained: float = 0
    measured: float = 0


def testing_key(run: Run) -> str:
    """The same for every variant, since only one of them is tested."""
    return f"test {run.procedure} {run.codec} {run.seed} {run.train_quality} {run.place}"


def round_key(folder: str) -> str:
    """The repeats of a search's round count as one step."""
    return re.sub(r"\d+$|-[0-9a-f]{6}$", "", folder)


class Progress:
    """One count and one estimate for a whole command, at the pace of its steps so far."""

    def __init__(
        self, steps: Iterable[Step] = (), done: Callable[[str], bool] = lambda _: False
    ) -> None:
        every = {step.key: step for step in steps}
        self.count = len(every)
        self.waiting = {key: step for key, step in every.items() if not done(key)}
        self.timed: list[tuple[Step, float]] = []
        self.current: Step | None = None
        self.began = time.monotonic()

    def begin(self, key: str, text: str) -> None:
        """A step that was not foreseen counts as a part of the one before."""
        now = time.monotonic()
        if key in self.waiting:
            if self.current:
                self.timed.append((self.current, now - self.began))
            earlier = takewhile(lambda other: other != key, list(self.waiting))
            for other in [*earlier]:  # They were not needed, or another command has them.
                del self.waiting[other]
            self.current, self.began = self.waiting.pop(key), now
        line = f"[{max(1, self.count - len(self.waiting))}/{self.count}] {text}"
        if self.timed and self.current:
            rest = max(_SECONDS_TO_START, self._seconds(self.current) - (now - self.began))
            line += (
                f"; about {duration(rest + sum(map(self._seconds, self.waiting.values())))} left"
            )
        say(line)

    def in_order[Item](self, items: list[Item], key_of: Callable[[Item], str]) -> list[Item]:
        """As they were foreseen."""
        places = {key: place for place, key in enumerate(self.waiting)}
        return sorted(items, key=lambda item: places.get(key_of(item), -1))

    def _seconds(self, step: Step) -> float:
        """At the pace of the steps that are most like it."""

        def likeness(other: Step) -> tuple[bool, bool]:
            return bool(other.trained) == bool(step.trained), other.codec == step.codec

        nearest = max(likeness(other) for other, _ in self.timed)
        alike = [(other, seconds) for other, seconds in self.timed if likeness(other) == nearest]
        start = min(_SECONDS_TO_START, *(0.8 * seconds for _, seconds in self.timed))
        pace = sum(seconds - start for _, seconds in alike) / sum(_cost(one) for one, _ in alike)
        return start + pace * _cost(step) + _SECONDS_TO_DRAW * (step.key == REPORT)


def _cost(step: Step) -> float:
    return 1 + _COST_OF_TRAINING * step.trained + step.measured
