"""Images with one class each."""

from vcm_lightning.datasets.classification.reader import ClassificationFolders

__all__ = ["ClassificationFolders"]
