"""The studies, by name."""

from pathlib import Path

from vcm_lightning.codecs import Learned
from vcm_lightning.datasets.video.sources import holds_video_files
from vcm_lightning.errors import VcmError
from vcm_lightning.studies.engine.options import StudyOptions, several
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.studies.features.study import Features
from vcm_lightning.studies.finetune import Finetune
from vcm_lightning.studies.shrink.learned import LearnedShrink
from vcm_lightning.studies.shrink.study import Shrink
from vcm_lightning.studies.steel.study import Steel
from vcm_lightning.studies.sweep import Sweep
from vcm_lightning.studies.video.study import VideoShrink, VideoSweep

STUDIES: dict[str, type[Study]] = {s.name: s for s in (Shrink, Sweep, Finetune, Steel, Features)}
ON_VIDEO: dict[str, type[Study]] = {s.name: s for s in (VideoSweep, VideoShrink)}


def create_study(options: StudyOptions) -> Study:
    if options.study not in STUDIES:
        raise VcmError(f"study: {options.study!r} is not one of {', '.join(STUDIES)}")
    is_video = options.fps or holds_video_files(Path(options.data))
    if not (kind := (ON_VIDEO if is_video else STUDIES).get(options.study)):
        raise VcmError(f"{options.data}: is video, which only {' and '.join(ON_VIDEO)} take")
    owners = {
        name: f"the {s.name} study" + " of images" * bool(is_video)
        for s in STUDIES.values()
        for name in s.own_options
    }
    for name, owner in (owners | dict.fromkeys(VideoSweep.own_options, "video")).items():
        if name not in kind.own_options and getattr(options, name) is not None:
            raise VcmError(f"{name}: applies only to {owner}")
    learns = kind is Shrink and Learned.name in several(options.codec)
    return (LearnedShrink if learns else kind)(options)
