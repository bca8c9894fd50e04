"""What the anchor gains from Huffman tables alone, as results that can be deployed."""

from collections.abc import Iterator
from dataclasses import replace

from vcm_lightning.results.records import COMPACT_ANCHOR
from vcm_lightning.studies.manifest import Manifest
from vcm_lightning.studies.plans import Job
from vcm_lightning.studies.shrink.senders import anchor_rungs


def compact_anchors(jobs: list[Job], manifest: Manifest) -> Iterator[Job]:
    """For each of T0's fits among the jobs, a test of its weights."""
    for run in (job.run for job in jobs if job.run.procedure == "t0"):
        rungs = anchor_rungs(manifest["codecs"], run.codec)
        numbers = [n for n, rung in enumerate(rungs) if rung.quality == run.train_quality]
        yield Job(
            replace(
                run,
                folder=run.folder.replace("/t0/", f"/{COMPACT_ANCHOR}/"),
                procedure=COMPACT_ANCHOR,
                qualities=numbers,
                listed={COMPACT_ANCHOR: numbers},
                rungs=list(map(vars, rungs)),
            )
        )
