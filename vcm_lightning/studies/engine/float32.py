"""A point measured again as it will be deployed. The measurement is kept beside its run."""

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.recommendation import Meter
from vcm_lightning.results.runs import Result


def float32_meter(study: StudyFolder, data: str | None = None) -> Meter:
    def meter(result: Result) -> Outcome | None:
        if study.in_float32(result) is None:
            from vcm_lightning.studies.engine.steps import Steps  # It imports torch.

            steps = Steps(study.folder, study.manifest, data)
            steps.test_in_float32(result.run, result.point, result.float32_folder)
        return study.in_float32(result)

    return meter
