"""Which settings of a video encoder, and of our own filter, keep a frozen model's answers."""

from typing import TYPE_CHECKING, Any, ClassVar

from vcm_lightning.codecs import create_video_encoder
from vcm_lightning.errors import VcmError
from vcm_lightning.pipelines.qualities import tested_qualities
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.manifest import Coding
from vcm_lightning.studies.engine.config import Config
from vcm_lightning.studies.engine.options import StudyOptions, several
from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.progress import Step
from vcm_lightning.studies.engine.study import Study
from vcm_lightning.studies.video.report import BASELINE, SHRINK, STOCK, VideoReport
from vcm_lightning.video.settings import USUAL_KEYFRAME_SECONDS, VideoSettings

if TYPE_CHECKING:
    from vcm_lightning.datasets.catalogue import Catalogue
    from vcm_lightning.models.initial import InitialModel
    from vcm_lightning.studies.engine.worker import Worker

_ONLY_FOR_IMAGES = "send_size", "group_by", "split", "grey"


class VideoSweep(Study):
    name = "sweep"
    procedures: ClassVar[tuple[str, ...]] = (BASELINE,)
    anchor = BASELINE
    own_options: ClassVar[tuple[str, ...]] = "fps", "keyframe_every", "max_delay", "max_kbps"
    usual_codec = "avc"
    report = VideoReport

    def __init__(self, options: StudyOptions) -> None:
        super().__init__(options)
        for name in _ONLY_FOR_IMAGES:
            if getattr(options, name) is not None:
                raise VcmError(f"{name}: applies only to images, not to video")
        if options.frozen is False or len(several(options.seeds)) > 1:
            name = "frozen" if options.frozen is False else "seeds"
            raise VcmError(f"{name}: nothing is trained on video")
        if options.fidelity:
            raise VcmError("fidelity: applies only to images, not to video")
        keyframes = options.keyframe_every or USUAL_KEYFRAME_SECONDS
        self.limits = VideoSettings(keyframes, options.max_delay, options.max_kbps)

    @property
    def trains(self) -> bool:
        return False

    def meet(self, model: InitialModel, data: Catalogue) -> None:
        if not model.trained:
            raise VcmError("network: video needs a model that is trained for the data's classes")
        data.require("val")

    def modules(self) -> Config:
        task = {"task": self.task}
        data = task | {"fps": self.options.fps, "keyframe_every": self.limits.keyframe_every}
        return {
            "model": {"class_path": "vcm_lightning.tasks.Video", "init_args": task},
            "data": {"class_path": "vcm_lightning.datamodules.VideoData", "init_args": data},
        }

    def fixed_options(self) -> dict[str, Any]:
        return {name: getattr(self.options, name) for name in VideoSweep.own_options}

    def coding(self, name: str, usual_qualities: list[int] | None = None) -> Coding:
        encoder = create_video_encoder(name, **self.options.codec_settings.get(name, {}))
        qualities = tested_qualities(self.chosen_qualities(name) or None, encoder)
        return Coding(encoder.settings(), encoder.describe(), qualities)

    def plan(self, planner: Planner) -> list[list[Job]]:
        from vcm_lightning.studies.video.search import VideoSearch

        self.searches = [VideoSearch(planner, codec, self.limits) for codec in self.codecs]
        return []

    def follow_up(self, worker: Worker) -> None:
        for search in self.searches:
            search.run(worker, self.asked)

    def foresee(self) -> list[Job | Step]:
        return [step for search in self.searches for step in search.foresee(self.asked)]

    def describe_follow_up(self) -> str:
        return f"It will then search for the settings of {', '.join(self.wanted)}."

    def gather_evidence(self, study: StudyFolder, worker: Worker) -> None:
        from vcm_lightning.studies.video.evidence import gather

        gather(study, worker.steps)


class VideoShrink(VideoSweep):
    name = "shrink"
    procedures = BASELINE, STOCK, SHRINK
    own_options = (*VideoSweep.own_options, "frozen")
