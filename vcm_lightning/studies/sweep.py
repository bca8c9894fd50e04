"""The sweep: one model at each quality of each codec."""

from vcm_lightning.studies.engine.planner import Job, Planner
from vcm_lightning.studies.engine.study import Study


class Sweep(Study):
    name = "sweep"
    question = "How accurate is my model at each quality of each codec?"
    procedures = ("baseline",)
    anchor = "baseline"

    def plan(self, planner: Planner) -> list[list[Job]]:
        return planner.stages({"baseline": planner.untrained}, self.codecs)
