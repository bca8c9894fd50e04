"""How often the advice breaks its promise, on samples from populations whose losses are known.

python -m tests.results.simulation
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.signal import lfilter
from scipy.stats import norm

from tests.results.conftest import write_study
from tests.support import jpegs
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.results.recommendation import Advisor, NoSettingError

QUALITIES = -1, 80, 60, 45, 34, 25, 19, 14, 10
GRADUAL = 0.2, 0.5, 1, 1.7, 2.5, 3.3, 4.5, 7
JUST_OVER = (3.1,) * 8


@dataclass(frozen=True)
class Population:
    """An image goes wrong where its difficulty, plus noise for each setting, passes a threshold.

    Attributes:
        losses: Of each setting, in points of accuracy.
        run: For how many frames both stay alike.
    """

    count: int
    losses: tuple = GRADUAL
    run: float = 1
    shares: tuple = (0.25,) * 4
    errors: float = 0.05
    noise: float = 0.2

    def outcomes(self, count, first, random):
        memory = 1 - 1 / self.run
        draws = random.normal(size=(len(QUALITIES) + 1, count + 200))
        hard, *noises = lfilter([np.sqrt(1 - memory**2)], [1, -memory], draws)[:, 200:]
        images, ones = np.arange(first, first + count), np.ones(count, int)
        truths = np.searchsorted(np.cumsum(self.shares), (np.arange(count) + 0.5) / count)
        classes = tuple(map(str, range(len(self.shares))))
        for quality, loss, noise in zip(QUALITIES, (0, *self.losses), noises, strict=True):
            difficulty = (hard + self.noise * noise) / np.hypot(1, self.noise)
            wrong = difficulty > norm.isf(self.errors + loss / 100)
            confusions = np.column_stack([images, truths, (truths + wrong) % len(classes), ones])
            rates = ones, 80 * max(quality, 0) * ones, -ones
            yield Outcome("classification", classes, *jpegs(quality), images, *rates, confusions)

    @cached_property
    def true_losses(self):
        """In points of macro F1, from each setting's expected confusions."""
        shares, scores = np.array(self.shares), []
        for errors in self.errors + np.array((0, *self.losses)) / 100:
            hits = shares * (1 - errors)
            scores.append(np.mean(2 * hits / (shares + hits + np.roll(shares, 1) * errors)))
        return dict(zip(QUALITIES, 100 * (scores[0] - np.array(scores)), strict=True))

    def advise(self, limit, seed):
        """The quality and the limit of our advice, and the quality that validation alone picks."""
        random, half = np.random.default_rng(seed), self.count // 2
        val, test = (
            list(self.outcomes(half, 0, random)),
            list(self.outcomes(self.count, half, random)),
        )
        floor = val[0].score("f1") - (limit or 1) / 100
        naive = min((o.quality for o in val[1:] if o.score("f1") >= floor), default=None)
        with TemporaryDirectory() as folder:
            runs = {("baseline", 0): {"val": val, "test": test}}
            records = write_study(Path(folder), runs, half + self.count, max_drop=limit)
            try:
                result, limit, _ = Advisor(records, None, None, records.in_float32).choose()
            except NoSettingError:
                return None, limit, naive
        return result.point.quality, limit, naive

    def simulate(self, limit, samples):
        """The shares of broken promises, ours and validation's; of advice given; and its cost."""
        advice = [self.advise(limit, seed) for seed in range(samples)]
        losses = self.true_losses | {None: -np.inf}
        both = [ours / naive for ours, _, naive in advice if ours and naive]
        return {
            "broken": np.mean([losses[ours] > (kept or 0) for ours, kept, _ in advice]),
            "broken by validation alone": np.mean([losses[q] > (limit or 1) for *_, q in advice]),
            "advised": np.mean([ours is not None for ours, *_ in advice]),
            "more bits": np.exp(np.mean(np.log(both))) - 1 if both else np.nan,
        }


CASES = {
    "360 test images": (Population(360), 3),
    "2,000 test images": (Population(2000), 3),
    "360 frames that stay alike for about 5": (Population(360, run=5), 3),
    "360, with one class of 5%": (Population(360, shares=(0.45, 0.3, 0.2, 0.05)), 10),
    "120, without a limit": (Population(120), None),
    "360, every setting just over the limit": (Population(360, JUST_OVER), 3),
    "The same, and the model is nearly perfect": (Population(360, JUST_OVER, errors=0.001), 3),
    "The same in frames that stay alike": (Population(360, JUST_OVER, run=5, errors=0.001), 3),
}

if __name__ == "__main__":
    for name, (population, limit) in CASES.items():
        figures = population.simulate(limit, 500)
        print(name, limit, *(f"{key}: {value:.1%}" for key, value in figures.items()), sep=" | ")
