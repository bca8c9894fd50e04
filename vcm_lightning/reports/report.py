"""What a study's report holds beyond the parts that all share."""

from collections.abc import Iterable
from typing import Any

from vcm_lightning.reports.blocks import Picture, Section
from vcm_lightning.results.comparison import Comparison
from vcm_lightning.results.curve_file import Points
from vcm_lightning.results.folder import StudyFolder


class Report(Comparison):
    """A study with pages of its own has a subclass. `added` are curves from elsewhere."""

    def __init__(self, study: StudyFolder, added: dict[str, Points] | None = None) -> None:
        super().__init__(study)
        self.added = added or {}

    def example(self) -> Picture | None:
        """For the top of the page, in place of a single image as it is sent."""
        return None

    def sections(self) -> Iterable[Section]:
        return ()

    def summary(self) -> dict[str, Any]:
        """More keys for `summary.json`."""
        return {}

    def pictured(self) -> list[str]:
        """The procedures whose predictions are shown."""
        procedures = list(self.study.first_seeds())
        return procedures[:1] + procedures[1:][-1:]
