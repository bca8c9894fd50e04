"""The shrink study's procedures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from vcm_lightning.studies.engine.options import StudyOptions
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.studies.shrink.candidates import compact
from vcm_lightning.studies.shrink.causes import COMPACT_ANCHOR, SHRINK
from vcm_lightning.studies.shrink.report import ShrinkReport
from vcm_lightning.studies.shrink.search import Search

if TYPE_CHECKING:
    from vcm_lightning.studies.engine.worker import Worker


class Shrink(Study):
    name = "shrink"
    procedures = "baseline", "t0", COMPACT_ANCHOR, SHRINK
    anchor = "t0"
    own_options = ("budgets",)
    report = ShrinkReport
    search: Search | None = None

    def __init__(self, options: StudyOptions) -> None:
        super().__init__(options)
        if self.asked & {"t0", COMPACT_ANCHOR}:  # Else training gets the credit for Huffman coding.
            self.asked -= {COMPACT_ANCHOR}
            self.asked |= {"t0", COMPACT_ANCHOR} if self.codecs[0] == "jpeg" else {"t0"}

    def fixed_options(self) -> dict[str, Any]:
        """The search runs once, so it cannot take in others later."""
        return {"budgets": self.options.budgets, "codec": self.codecs}

    def plan(self, planner: Planner) -> list[list[Job]]:
        plans = {"baseline": planner.untrained, "t0": planner.until_plateau}
        # The other codecs are for the search.
        pristine, fits = planner.stages(
            {k: v for k, v in plans.items() if k in self.asked}, self.codecs[:1]
        )
        compacted = list(_compact_anchors(fits)) if COMPACT_ANCHOR in self.asked else []
        self.search = Search(planner) if SHRINK in self.asked else None
        return [pristine, fits + (self.search.proxies if self.search else []), compacted]

    def follow_up(self, worker: Worker) -> None:
        if self.search:
            self.search.run(worker)

    def describe_follow_up(self) -> str | None:
        budgets = ", ".join(map(str, self.search.budgets if self.search else ()))
        return budgets and f"It will then find and train for settings of {budgets} bytes an image."


def _compact_anchors(jobs: list[Job]) -> Iterator[Job]:
    """For each of T0's fits, a test of its weights on the same pixels in compact files."""
    for run in (job.run for job in jobs if job.run.procedure == "t0"):
        [point] = map(compact, run.points)
        folder = run.folder.replace("/t0/", f"/{COMPACT_ANCHOR}/")
        run = replace(run, folder=folder, procedure=COMPACT_ANCHOR, searched=True)
        yield Job(replace(run, points=[point], listed={COMPACT_ANCHOR: [point.id]}))
