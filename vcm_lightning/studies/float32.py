"""A point measured again as it will be deployed. The measurement is kept beside its run."""

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.results.recommendation import Meter
from vcm_lightning.results.records import Records
from vcm_lightning.results.runs import Point


def float32_meter(records: Records, data: str | None = None) -> Meter:
    def meter(point: Point) -> Outcome | None:
        if records.in_float32(point) is None:
            from vcm_lightning.studies.steps import Steps  # Imports torch, so only if needed.

            steps = Steps(records.folder, records.manifest, data)
            steps.test_in_float32(point.record.run, point.quality, point.float32_folder)
        return records.in_float32(point)

    return meter
