"""Collects each image's outcome at each quality, over batches and ranks."""

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vcm_lightning.batch import Batch
from vcm_lightning.card import Card
from vcm_lightning.metrics.outcomes import Outcome


class Tally(Metric):
    """Counts are integers and repeats are left out, so the number of ranks changes nothing."""

    rates: list[Tensor]
    confusions: list[Tensor]
    loss_and_count: Tensor

    def __init__(self) -> None:
        super().__init__(compute_with_cache=False)
        self.add_state("rates", [], dist_reduce_fx="cat")
        self.add_state("confusions", [], dist_reduce_fx="cat")
        self.add_state("loss_and_count", torch.zeros(2), dist_reduce_fx="sum")

    def update(self, batch: Batch, version: int, confusions: Tensor, losses: Tensor) -> None:
        """`confusions` has rows of (place in the batch, truth, prediction, how many)."""
        quality = batch.qualities[version]
        rates = (
            quality,
            batch.indices,
            batch.pixels,
            batch.bits[version],
            batch.header_bits[version],
        )
        self.rates.append(torch.stack(rates, dim=1)[batch.counted])
        places = confusions[:, 0]
        labelled = torch.column_stack([quality[places], batch.indices[places], confusions[:, 1:]])
        self.confusions.append(labelled[batch.counted[places]])
        self.loss_and_count += torch.stack([(losses * batch.counted).sum(), batch.counted.sum()])

    def compute(self) -> tuple[Tensor, Tensor, Tensor]:
        loss = self.loss_and_count[0] / self.loss_and_count[1]
        return dim_zero_cat(self.rates).flatten(), dim_zero_cat(self.confusions).flatten(), loss

    def finish(self, card: Card) -> tuple[list[Outcome], float]:
        """The outcome at each quality and the mean loss. Starts afresh."""
        *tables, loss = self.compute()
        self.reset()
        rates, confusions = (table.cpu().numpy().reshape(-1, 5) for table in tables)
        outcomes = []
        for quality in dict.fromkeys(rates[:, 0].tolist()):
            ours = (table[table[:, 0] == quality, 1:] for table in (rates, confusions))
            per_image, rows = (table[np.argsort(table[:, 0], kind="stable")] for table in ours)
            images, pixels, bits, header_bits = per_image.T
            outcomes.append(
                Outcome(card.task, card.classes, quality, images, pixels, bits, header_bits, rows)
            )
        return outcomes, float(loss)
