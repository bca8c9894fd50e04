"""Collects what became of each image at each operating point, over batches and ranks."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from vcm_lightning.metrics.outcomes import Integers, Outcome
from vcm_lightning.models.batch import Batch
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.pipelines.point import short_names

_TABLES = "rates", "owners", "findings", "losses"


class Rates(NamedTuple):
    """One operating point, and what each image cost at it."""

    point: OperatingPoint
    images: Integers
    pixels: Integers
    bits: Integers
    header_bits: Integers


class Tally(Metric):
    """Nothing is summed and repeats are left out, so the number of ranks changes nothing."""

    rates: list[Tensor]
    owners: list[Tensor]
    findings: list[Tensor]
    losses: list[Tensor]
    has_losses: bool
    points: list[OperatingPoint]

    def __init__(self) -> None:
        super().__init__(compute_with_cache=False)
        for table in _TABLES:
            self.add_state(table, [], dist_reduce_fx="cat")

    def update(
        self, batch: Batch, version: int, findings: Tensor, losses: Tensor | None = None
    ) -> None:
        """Each row of `findings` begins with its image's place in the batch."""
        self.points, versions = batch.tested, torch.full_like(batch.indices, version)
        bits = batch.bits[version], batch.header_bits[version]
        rates = versions, batch.indices, batch.pixels, *bits
        self.rates.append(torch.stack(rates, dim=1)[batch.counted])
        places = findings[:, 0].long()
        counted = batch.counted[places]
        self.owners.append(torch.stack([versions[places], batch.indices[places]], dim=1)[counted])
        self.findings.append(findings[counted, 1:])
        self.has_losses = losses is not None
        losses = torch.zeros_like(versions, dtype=torch.float) if losses is None else losses
        self.losses.append(losses[batch.counted])

    def compute(self) -> list[Tensor]:
        return [dim_zero_cat(getattr(self, table)) for table in _TABLES]

    def finish(self) -> list[tuple[Rates, NDArray, float | None]]:
        """Each point's rates, its findings, now led by their image, and any mean loss."""
        width = self.findings[0].shape[1]
        # torchmetrics squeezes a table of one value.
        tables: list[NDArray] = [table.cpu().numpy().ravel() for table in self.compute()]
        rates, owners, findings, losses = tables
        self.reset()
        rates = rates.reshape(-1, len(Rates._fields))
        findings = np.column_stack([owners.reshape(-1, 2), findings.reshape(-1, width)])
        tallied = []
        for version, point in enumerate(self.points):
            ours = (table[table[:, 0] == version, 1:] for table in (rates, findings))
            per_image, rows = (table[np.argsort(table[:, 0], kind="stable")] for table in ours)
            loss = math.fsum(losses[rates[:, 0] == version]) / len(per_image)
            tallied.append((Rates(point, *per_image.T), rows, loss if self.has_losses else None))
        return tallied


def logged_figures(outcomes: list[Outcome]) -> dict[str, float]:
    """`score` is the task's main metric, as a mean over the points that were coded."""
    scoring = outcomes[0].scoring
    coded = [outcome for outcome in outcomes if outcome.point.codec] or outcomes
    values = {"score": float(np.mean([outcome.score(scoring.curve) for outcome in coded]))}
    if losses := [outcome.loss for outcome in outcomes if outcome.loss is not None]:
        values["loss"] = float(np.mean(losses))
    names = short_names([outcome.point for outcome in outcomes])
    for outcome, short in zip(outcomes, names, strict=True):
        label = short if outcome.point.codec else PRISTINE.id
        values |= {f"{name}/{label}": float(outcome.score(name)) for name in scoring.metrics}
        if outcome.point.codec:
            values[f"bpp/{label}"] = float(outcome.bpp())
    return values
