"""The fine-tuning paper's procedures and two of ours, compared in bits and in training cost."""

from collections.abc import Iterator

from vcm_lightning.codecs import codec_class
from vcm_lightning.codecs.schedule import Schedule
from vcm_lightning.studies.engine.config import procedure_config
from vcm_lightning.studies.engine.planner import USUAL_EPOCHS_TO_PLATEAU, Job, Plan, Planner
from vcm_lightning.studies.engine.study import Study


class Finetune(Study):
    name = "finetune"
    question = "Which way of training for compressed images saves the most bits?"
    procedures = (
        *("baseline", "baseline_star", "da", "stability"),
        *("t0", "t1", "t2", "t3", "adaptive", "universal"),
    )
    anchor = "t0"

    def plan(self, planner: Planner) -> list[list[Job]]:
        self.planner = planner
        plans: dict[str, Plan] = {"baseline": planner.untrained, "universal": planner.universal}
        plans |= {"t1": self._progressive, "t3": self._progressive, "adaptive": self._adaptive}
        wanted = {name: plans.get(name, planner.until_plateau) for name in self.wanted}
        return planner.stages(wanted, self.codecs)

    def _progressive(self, name: str, codec: str, seed: int) -> Iterator[Job]:
        planner, scale = self.planner, codec_class(codec).scale
        points = planner.manifest.points(codec)
        for variant, fit in planner.variants(procedure_config(name)):
            schedule = Schedule(scale.best, scale.worst, 1, variant["s"])
            epochs = max(schedule.serving_epochs([point.quality for point in points]).values()) + 1
            yield Job(
                planner.run(name, codec, seed, variant, points), fit, planner.start(seed), epochs
            )

    def _adaptive(self, name: str, codec: str, seed: int) -> Iterator[Job]:
        planner, config = self.planner, procedure_config(name)
        points = planner.manifest.points(codec)
        [turns] = (callback["init_args"] for callback in config["trainer"]["callbacks"])
        turns["longest_turn"] = self.options.max_epochs or turns["longest_turn"]
        epochs = planner.capped(USUAL_EPOCHS_TO_PLATEAU) * len(points)
        for variant, fit in planner.variants(config):
            run = planner.run(name, codec, seed, variant, points)
            yield Job(run, fit, planner.start(seed), epochs, exact=False)
