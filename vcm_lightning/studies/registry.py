"""The studies, by name."""

from vcm_lightning.errors import VcmError
from vcm_lightning.studies.engine.options import StudyOptions
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.studies.features.study import Features
from vcm_lightning.studies.finetune import Finetune
from vcm_lightning.studies.shrink.study import Shrink
from vcm_lightning.studies.steel.study import Steel
from vcm_lightning.studies.sweep import Sweep

STUDIES: dict[str, type[Study]] = {s.name: s for s in (Sweep, Finetune, Steel, Features, Shrink)}


def create_study(options: StudyOptions) -> Study:
    if not (kind := STUDIES.get(options.study)):
        raise VcmError(f"study: {options.study!r} is not one of {', '.join(STUDIES)}")
    for other in STUDIES.values():
        for name in set(other.own_options) - set(kind.own_options):
            if getattr(options, name) is not None:
                raise VcmError(f"{name}: applies only to the {other.name} study")
    return kind(options)
