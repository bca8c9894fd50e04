"""What a study's report holds beyond the parts that all share."""

from collections.abc import Iterable
from typing import Any

from vcm_lightning.reports.blocks import Section
from vcm_lightning.results.comparison import Comparison


class Report(Comparison):
    """A study with pages of its own has a subclass."""

    def sections(self) -> Iterable[Section]:
        return ()

    def summary(self) -> dict[str, Any]:
        """More keys for `summary.json`."""
        return {}

    def pictured(self) -> list[str]:
        """The procedures whose predictions are shown."""
        procedures = list(self.study.first_seeds())
        return procedures[:1] + procedures[1:][-1:]
