"""What a study does for each task when the user does not say."""

from dataclasses import dataclass, field
from typing import Any

from vcm_lightning.predictors.spec import ModelSpec

FROM_SCRATCH_LEARNING_RATE = 1e-3
PUBLISHED_LEARNING_RATE = 1e-5
"""For fine-tuning weights that came already trained on the data's classes."""
FINE_TUNING_LEARNING_RATE = 1e-4


@dataclass(frozen=True)
class TaskDefaults:
    """`epochs` and `learning_rate` teach a published backbone new classes."""

    model: str
    data: str
    reader: str
    epochs: int
    learning_rate: float
    head_factor: float = 1.0
    alpha: float | None = None
    """None keeps what each procedure's config has."""
    dedicated_learning_rate: float = 2e-4
    """A segmenter loses the top of its curve at more, where a classifier still gains."""
    annealed_model: dict[str, Any] = field(default_factory=dict)
    annealed_data: dict[str, Any] = field(default_factory=dict)


TASKS = {
    "classification": TaskDefaults(
        "vcm_lightning.tasks.Classification",
        "vcm_lightning.datamodules.ClassificationData",
        "vcm_lightning.datasets.classification.ClassificationFolders",
        epochs=20,
        learning_rate=1e-4,
        dedicated_learning_rate=5e-4,
        annealed_model={"label_smoothing": 0.1},
        # Each view meets the codec's blocks in another way. Flips would not suit all data.
        annealed_data={"augmentation": {"zoom": [1.0, 1.15], "sharp": 0.5}},
    ),
    "segmentation": TaskDefaults(
        "vcm_lightning.tasks.Segmentation",
        "vcm_lightning.datamodules.SegmentationData",
        "vcm_lightning.datasets.segmentation.SegmentationFolders",
        epochs=40,
        learning_rate=5e-4,
        head_factor=10.0,  # At the backbone's rate, a new head is slow to learn rare classes.
        alpha=1.0,
    ),
    "detection": TaskDefaults(
        "vcm_lightning.tasks.Detection",
        "vcm_lightning.datamodules.DetectionData",
        "vcm_lightning.datasets.detection.DetectionFolders",
        epochs=10,
        learning_rate=2e-4,
        head_factor=4.0,
        alpha=1.0,
    ),
}


def augmentation(spec: ModelSpec) -> dict[str, Any] | None:
    """For a model that the task's own does not suit."""
    if spec.is_outside and spec.task == "segmentation":
        return {"flip": True}  # It would enlarge a crop as it does a whole image.
    if spec.network == "deeplabv3plus_resnet14":  # It is meant for a CPU.
        return {"flip": True, "zoom": [0.75, 1.5], "crop": [160, 160]}
    return None


def reader_config(task: str, options: dict[str, Any]) -> dict[str, Any]:
    arguments = dict(options)
    return {"class_path": arguments.pop("class_path", TASKS[task].reader), "init_args": arguments}
