"""One-sided confidence bounds: on what a setting loses, and on how well a model works at all.

docs/advice.md gives the method and its simulation.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import AGREEMENT, Floats, balanced_accuracy
from vcm_lightning.results.resampling import FEWEST_GROUPS, resampling_weights

Numbers = NDArray[np.integer]

_CONFIDENCE = 0.95  # The promise is 0.9. The rest is for what the approximations leave out.
_CONFIDENCE_ABOVE_CHANCE = 0.99
_CHANCE_MAP = 0.01


def unseen_loss(task: str, metric: str, groups: Numbers, labels: Numbers | None) -> float:
    """What one more independent image could cost. Resampling cannot show errors that it never saw.

    Args:
        labels: For classification, each image's class. In a macro mean, the rarest counts most.
    """
    if labels is None:  # An image seldom loses all of its pixels.
        return (0.5 if task == "segmentation" else 1) / len(np.unique(groups))
    labels = 0 * labels if metric in ("top1", AGREEMENT) else labels
    (classes, _), sizes = np.unique([labels, groups], axis=1, return_counts=True)
    _, classes = np.unique(classes, return_inverse=True)
    independent = np.bincount(classes, sizes) ** 2 / np.bincount(classes, sizes**2)  # Kish's count.
    return float(1 / (len(independent) * independent.min()))


def margin(
    unseen: float, blocks: int, variance: float = 0, confidence: float = _CONFIDENCE
) -> float:
    """How far a bound lies from the measured figure, as if one more image had gone wrong."""
    if blocks < FEWEST_GROUPS:
        return np.inf
    error = np.sqrt(variance * blocks / (blocks - 1) + unseen**2)
    return float(unseen + stdtrit(blocks - 1, confidence) * error)


class LossBounds:
    """For outcomes on the images of `reference`, which have these `groups` and `blocks`."""

    def __init__(self, reference: Outcome, metric: str, groups: Numbers, blocks: Numbers) -> None:
        self.reference, self.metric, self.groups = reference, metric, groups
        self.blocks, self.weights = len(np.unique(blocks)), resampling_weights(blocks)
        self.labels = reference.confusions[:, 1] if reference.task == "classification" else None
        # Where few frames hold objects, each of those counts for more.
        counted = groups[reference.occupied()] if reference.occupied().any() else groups
        self.unseen = unseen_loss(reference.task, metric, counted, self.labels)
        self.least = min(1, margin(self.unseen, self.blocks))
        """No setting gets a lower bound, however well it does."""

    def loss(self, outcome: Outcome) -> float:
        return float(self.reference.score(self.metric) - outcome.score(self.metric))

    def run_length(self, outcome: Outcome) -> float:
        """About how many neighbouring frames go wrong together: the blocks' design effect."""
        if self.blocks == len(np.unique(self.groups)):
            return 1
        weights, resampled = self._unblocked
        independent = _variance(resampled - outcome.score(self.metric, weights))
        return max(1, self._variance(outcome) / independent) if 0 < independent < np.inf else 1

    def margin(self, outcome: Outcome, run_length: float = 1) -> float:
        return margin(run_length * self.unseen, self.blocks, self._variance(outcome))

    def most_loss(self, outcome: Outcome, run_length: float = 1) -> float:
        """`run_length` is what other images show. A lucky sample has short runs, or none."""
        above = self.margin(outcome, max(run_length, self.run_length(outcome)))
        return float(np.clip(np.nan_to_num(self.loss(outcome) + above, nan=1), self.least, 1))

    def against_chance(self) -> tuple[float, float, bool]:
        """The reference's balanced accuracy or mAP50, that of chance, and if it is surely above."""
        reference, weights = self.reference, np.vstack([np.ones(len(self.groups)), self.weights])
        if reference.task == "detection":
            scores, chance = reference.score("map50", weights), _CHANCE_MAP
        else:
            scores = balanced_accuracy(reference.counts(weights))
            chance = 1 / max(1, int(np.count_nonzero(reference.images_of_classes())))
        # Had one more image been answered by chance.
        unseen = unseen_loss(reference.task, "recall", self.groups, self.labels) * (
            scores[0] - chance
        )
        below = margin(unseen, self.blocks, _variance(scores[1:]), _CONFIDENCE_ABOVE_CHANCE)
        return float(np.nan_to_num(scores[0])), chance, bool(scores[0] - max(below, 0) > chance)

    def _variance(self, outcome: Outcome) -> float:
        return _variance(self._resampled - outcome.score(self.metric, self.weights))

    @cached_property
    def _resampled(self) -> Floats:
        return self.reference.score(self.metric, self.weights)

    @cached_property
    def _unblocked(self) -> tuple[Floats, Floats]:
        """Resamples that ignore the order of the frames, and the reference's scores on them."""
        weights = resampling_weights(self.groups)
        return weights, self.reference.score(self.metric, weights)


def _variance(resampled: Floats) -> float:
    defined = resampled[~np.isnan(resampled)]
    return float(defined.var()) if len(defined) else np.inf
