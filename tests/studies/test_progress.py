"""What a study says about itself: its help, and its count of steps with the time left."""

import re
from dataclasses import fields

import pytest

from tests.support import vcm
from vcm_lightning.studies.engine import progress
from vcm_lightning.studies.engine.options import StudyOptions
from vcm_lightning.studies.engine.progress import Progress, Step


def counts(err):
    return [(int(n), int(total)) for n, total in re.findall(r"^\[(\d+)/(\d+)\]", err, re.MULTILINE)]


@pytest.mark.slow
def test_a_search_has_one_count_that_ends_at_its_total(defects, trained, tmp_path):
    command = (
        "study shrink --frozen true --qualities [90,30] --budgets [600,400] --weights",
        trained,
    )
    found = counts(vcm(*command, "--data", defects, "--out", tmp_path).succeeded().err)
    assert found == sorted(found) and found[0][0] == 1
    assert {total for _, total in found} == {found[-1][0]} and len(found) > 5
    assert counts(vcm(*command, "--data", defects, "--out", tmp_path).err) == found[-1:]


def test_the_estimate_keeps_a_pace_for_each_kind_of_step(monkeypatch, capsys):
    steps = [
        Step(f"{c}{n}", c, trained=1000 * (c == "a"), measured=100) for n in range(3) for c in "ab"
    ]
    clock = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    shown = Progress(steps)
    for step in steps:
        shown.begin(step.key, "work")
        clock[0] += 5 if step.trained else 30
    left = re.findall(r"about (\d+) s left", capsys.readouterr().err)
    assert left[1:] == ["70", "65", "35", "30"]


def test_the_help_has_every_option_and_no_python_types():
    text = vcm("study --help", on="").succeeded().out
    named = re.findall(r"^  --(\w+)", text, re.MULTILINE)
    assert sorted(named) == sorted(f.name for f in fields(StudyOptions) if f.name != "study")
    assert named[:2] == ["data", "out"] and not re.search(r"Union|list\[|null", text)
