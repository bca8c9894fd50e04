from dataclasses import replace

import pytest

from tests.support import results, summary, vcm
from vcm_lightning.reports.blocks import Section
from vcm_lightning.reports.report import Report
from vcm_lightning.studies import registry
from vcm_lightning.studies.engine.config import arguments, merged
from vcm_lightning.studies.engine.study import Study


class EpochsReport(Report):
    def sections(self):
        yield Section(f"{len(self.entries)} lengths")


class Epochs(Study):
    """Does a second epoch help?"""

    name = "epochs"
    procedures = "baseline", "one", "two"
    anchor = "one"
    report = EpochsReport

    def plan(self, planner):
        def fit(name, codec, seed):
            epochs = self.procedures.index(name)
            for job in planner.universal(name, codec, seed):
                yield replace(job, fit=merged(job.fit, arguments(max_epochs=epochs)))

        return planner.stages({"baseline": planner.untrained, "one": fit, "two": fit}, self.codecs)


@pytest.mark.slow
def test_a_new_study_needs_no_change_to_the_engine(defects, trained, tmp_path, monkeypatch):
    monkeypatch.setitem(registry.STUDIES, "epochs", Epochs)
    study = tmp_path / "study"
    vcm(
        "study epochs --qualities 30 --weights", trained, "--data", defects, "--out", study
    ).succeeded()
    assert [entry["epochs"] for entry in summary(study)["procedures"].values()] == [0, 1, 2]
    assert results(study, procedure="two", split="test", quality="30")
    vcm("report", study).succeeded()
    assert "<h2>3 lengths" in (study / "report.html").read_text()
    vcm("export", study, "--procedure two --point jpeg-30 --out", tmp_path / "bundle").succeeded()
