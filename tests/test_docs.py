import re
import subprocess
import sys

import pytest

from tests.support import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.is_file() and (not anchor or anchor in anchors(target)), (name, anchor)


def example(page, mark):
    """The Python example on the page that holds the mark."""
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.DOTALL)
    [block] = [block for block in blocks if mark in block]
    return block


@pytest.mark.parametrize("method", ["spawn", pytest.param("fork", marks=pytest.mark.slow)])
def test_the_python_script_runs_once_with_a_worker(method, defects, trained, tmp_path):
    script = example("docs/extending.md", "trainer.fit").replace('"my-images"', "data, workers=1")
    script = script.replace("speed=0.1", "speed=2").replace('"baseline.ckpt"', repr(str(trained)))
    start = f"import vcm_lightning.hardware as h; h.START_METHOD, data = {method, str(defects)}\n"
    (tmp_path / "script.py").write_text(start + script)
    out = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert out.count("[(-1, {'top1'") == 1
