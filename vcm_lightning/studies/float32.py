"""A point measured again as it will be deployed. The measurement is kept beside its run."""

from vcm_lightning.metrics.outcomes import Outcome, load_outcomes
from vcm_lightning.qualities import quality_label
from vcm_lightning.results.recommendation import Meter
from vcm_lightning.results.records import Point, Records


def float32_meter(records: Records, data: str | None = None, measure: bool = True) -> Meter:
    """Without `measure`, it only looks up what has been measured before."""

    def meter(point: Point) -> Outcome | None:
        if records.manifest["settings"]["precision"] == "32-true":
            return point.outcome("test")
        folder = f"{point.record.run.folder}/float32-{quality_label(point.quality)}"
        path = records.folder / folder / "test.npz"
        if measure and not path.exists():
            from vcm_lightning.studies.steps import Steps  # Imports torch, so only if needed.

            steps = Steps(records.folder, records.manifest, data)
            steps.test_in_float32(point.record.run, point.quality, folder)
        return load_outcomes(path)[point.quality] if path.exists() else None

    return meter
