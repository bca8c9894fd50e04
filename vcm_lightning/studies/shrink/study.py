"""The shrink study's procedures."""

from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from vcm_lightning.codecs import codec_class
from vcm_lightning.errors import VcmError
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.manifest import Coding
from vcm_lightning.results.recommendation import USUAL_DROP
from vcm_lightning.studies.engine.config import Config
from vcm_lightning.studies.engine.options import StudyOptions
from vcm_lightning.studies.engine.planner import Job, Plan, Planner
from vcm_lightning.studies.engine.progress import Step
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.studies.shrink.anchors import compact_jobs, t0_jobs
from vcm_lightning.studies.shrink.candidates import compact, wide_qualities
from vcm_lightning.studies.shrink.causes import COMPACT_ANCHOR, HIGHER, SHRINK
from vcm_lightning.studies.shrink.descent import dedicated, least_loss
from vcm_lightning.studies.shrink.frozen import FrozenSearch
from vcm_lightning.studies.shrink.report import ShrinkReport
from vcm_lightning.studies.shrink.search import Search
from vcm_lightning.studies.shrink.tuned import TunedSearch

if TYPE_CHECKING:
    from vcm_lightning.datasets.catalogue import Catalogue
    from vcm_lightning.models.initial import InitialModel
    from vcm_lightning.studies.engine.worker import Worker


class Shrink(Study):
    name = "shrink"
    question = "How hard can I compress, and what do I set? Start here."
    procedures = "baseline", "t0", COMPACT_ANCHOR, SHRINK, HIGHER
    anchor = "t0"
    own_options = "budgets", "frozen"
    report = ShrinkReport
    search: Search | None = None
    frozen = False

    def __init__(self, options: StudyOptions) -> None:
        super().__init__(options)
        self.codecs = self.ordered(self.codecs)
        if self.asked & {"t0", COMPACT_ANCHOR}:  # Else training gets the credit for Huffman coding.
            self.asked -= {COMPACT_ANCHOR}
            self.asked |= {"t0", COMPACT_ANCHOR} if self.codecs[0] == "jpeg" else {"t0"}

    def ordered(self, codecs: list[str]) -> list[str]:
        """With the anchor's first."""
        return codecs

    @property
    def trains(self) -> bool:
        return not (self.frozen or self.asked <= {"baseline", HIGHER})

    def meet(self, model: InitialModel, data: Catalogue) -> None:
        wants_t0 = bool(self.options.procedures) and "t0" in self.asked
        cannot_learn = model.spec.is_outside or data.unlabelled or not len(data.splits["train"])
        self.frozen = model.trained and cannot_learn and not wants_t0
        self.frozen = self.frozen if self.options.frozen is None else self.options.frozen
        if not self.frozen:
            return
        if wants_t0 or not model.trained:
            cause = "t0 trains the model" if wants_t0 else "the model does not know these classes"
            raise VcmError(f"frozen: {cause}")
        self.anchor, self.asked = "baseline", self.asked & {"baseline", SHRINK}
        # A model of ours may have been trained on this very data.
        is_ours = data.listing.annotated and model.weights and model.weights.split_rule
        self.holds_out_all = not (is_ours and len(data.splits["val"]))

    def fixed_options(self) -> dict[str, Any]:
        """The search runs once, so it cannot take in others later."""
        return {
            "frozen": self.frozen or None,
            "budgets": self.options.budgets,
            "codec": self.codecs,
        }

    def codings(self) -> dict[str, Coding]:
        return {
            name: self.coding(name, wide_qualities(name) if self.frozen else None)
            for name in self.codecs
        }

    def plan(self, planner: Planner) -> list[list[Job]]:
        self.planner, stages, epochs = planner, list[list[Job]](), 0
        if self.frozen and SHRINK in self.asked:
            self.search = FrozenSearch(planner)
        elif self.asked & {SHRINK, "t0"}:
            search = TunedSearch(planner)
            stages, epochs = [[search.proxy]], search.epochs
            self.search = search if SHRINK in self.asked else None
        # A search has the other codecs to choose among.
        return self.with_anchors(stages, dedicated(planner), epochs, self.codecs[:1])

    def with_anchors(
        self, stages: list[list[Job]], config: Config, epochs: int, codecs: list[str]
    ) -> list[list[Job]]:
        """The whole plan, around the method's stages. T0 has this `config`, and `epochs` in all."""
        planner = self.planner
        plans: dict[str, Plan] = {
            "baseline": planner.untrained,
            "t0": partial(t0_jobs, planner, config, epochs),
        }
        pristine, fits = planner.stages({k: v for k, v in plans.items() if k in self.asked}, codecs)
        first, *later = stages if stages and SHRINK in self.asked else [[]]
        compacted = list(compact_jobs(fits)) if COMPACT_ANCHOR in self.asked else []
        return [pristine, fits + first, *later, compacted]

    def follow_up(self, worker: Worker) -> None:
        if self.search:
            self.search.run(worker)
        if HIGHER in self.asked and _needs_more_bits(StudyFolder(worker.folder)):
            worker.train(self._higher())

    def foresee(self) -> list[Job | Step]:
        higher = self._higher() if HIGHER in self.asked else []
        return [*(self.search.foresee() if self.search else ()), *higher]

    def describe_follow_up(self) -> str | None:
        budgets = ", ".join(map(str, self.search.budgets if self.search else ()))
        sizes = f" of {budgets} bytes an image" * bool(budgets)
        return f"It will then search for settings{sizes}." if self.search else None

    def _higher(self) -> list[Job]:
        planner, codec = self.planner, self.codecs[0]
        best, rank = planner.manifest.points(codec)[0], codec_class(codec).scale.distortion_rank
        points = [
            compact(replace(best, quality=q))
            for q in wide_qualities(codec)
            if rank(q) < rank(best.quality)
        ]
        runs = (planner.run(HIGHER, codec, seed, {}, points) for seed in planner.seeds if points)
        return [Job(replace(run, weights=planner.start(run.seed), searched=True)) for run in runs]


def _needs_more_bits(study: StudyFolder) -> bool:
    """Whether even the best setting may fail the limit. The test's bound takes part of that."""
    limit = study.manifest.max_drop
    return least_loss(study) > (USUAL_DROP if limit is None else limit / 2)
