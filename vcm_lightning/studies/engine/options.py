"""What a user can ask of a study."""

from dataclasses import dataclass, field
from typing import Any, Literal

from vcm_lightning.errors import VcmError
from vcm_lightning.features import FeatureLoss
from vcm_lightning.predictors.spec import TaskName, check_channels

# Passing these through would be silently overridden.
_SET_BY_THE_STUDY = {
    "model": {"learning_rate", "weights", "teacher"},
    "datamodule": {"root", "codec", "quality", "qualities", "test_pristine", "repeat_qualities"},
    "trainer": {"logger", "default_root_dir", "enable_checkpointing", "fast_dev_run"},
}


@dataclass
class StudyOptions:
    """Options of a study.

    Args:
        study: Which study; usually given as the first argument.
        data: A folder of images, a video file or a folder of them; with or without labels.
        out: The study's folder. The same command resumes it.
        task: What the network does. By default what the model states, or classification.
        network: A Hugging Face name or folder, torchvision:NAME, a timm name, or one of ours, such
            as cnn3 or faster_rcnn_resnet18.
        weights: Start from this checkpoint, state dict or ONNX file.
        predictor: A Python class that gives answers, such as mine.MyModel, in place of a network.
        reference: What counts as right: the labels, or the model's own answers on the pristine
            images. By default the labels, unless a trained model meets data that has none.
        threshold: Without labels: the score from which a detection counts. By default 0.5.
        frozen: For shrink: change only the sender. The default for a model from elsewhere, and
            without labels or a training split.
        codec: jpeg, jpeg2000, webp, avif, avc, hevc or vvc. With a list, the first is the anchor.
            By default jpeg, or vvc for features. Shrink chooses among those listed. For video:
            avc (the default), hevc, av1 or vvc.
        qualities: The qualities or QPs to test; with several codecs, a list for each by name.
        procedures: Which of the study's procedures to run. By default, all.
        seeds: One run for each.
        speed: The schedule's s. Several are tried, and one is chosen on validation data.
        learning_rate: Of the procedures' fits. Several are tried likewise.
        alpha: The weight of the KL terms. Several are tried likewise.
        channels: Of the map that MSFC and E-MSFC send, 64 by default, or 16 if rate-aware.
            Several are tried likewise.
        feature_loss: What they learn from. Several are tried likewise.
        budgets: For shrink: the mean bytes an image to find senders for. By default, seven.
        fps: Take the images as numbered frames of video, at this rate.
        keyframe_every: For video: the most seconds between key frames. By default 10.
        max_delay: For video: the most seconds that an answer may wait for later frames.
        max_kbps: For video: the highest rate, with a buffer of one second.
        epochs: The length of fits that teach a network its classes: on pristine images, or steel's.
        pristine_learning_rate: Of the fit on pristine images.
        max_epochs: A cap on each fit that has no schedule to end it.
        batch_size: Images in a training step, over all devices together.
        send_size: The sender shrinks images to fit this side, or [width, height].
        group_by: A regular expression. Paths that share its match stay in one split.
        split: How data without splits is divided. By default ordered where the names give an
            order, except in steel and features.
        grey: Code one plane. By default, only if every image is grey.
        classes: The name of each output in order, for weights that do not state them; or
            imagenet or coco.
        input_size: The side, or [width, height], that the network takes.
        mean: Subtracted from each plane, on a scale of 0 to 1.
        std: Each plane is then divided by this.
        max_drop: The loss in percentage points that the recommendation allows. By default 1, or
            the least that the test images can vouch for.
        metric: What the search, the curves and the advice go by. By default, the task's own.
        codec_settings: Arguments for each codec by name, such as {vvc: {preset: medium}}.
        reader: Arguments for the task's reader, such as --reader.ignore_label 255.
        model: More arguments for the LightningModule, such as --model.optimizer sgd.
        datamodule: More arguments for the LightningDataModule, such as --datamodule.workers 4.
        trainer: Arguments for Lightning's Trainer, such as --trainer.devices 2.
        dry_run: Check the data, and print the runs as commands instead of running them.
    """

    study: str
    data: str
    out: str
    task: TaskName | None = None
    network: str | None = None
    weights: str | None = None
    predictor: str | None = None
    reference: Literal["labels", "pristine"] | None = None
    threshold: float | None = None
    frozen: bool | None = None
    codec: list[str] | str | None = None
    qualities: list[int] | int | dict[str, list[int]] | None = None
    procedures: list[str] | str | None = None
    seeds: list[int] | int = 0
    speed: list[float] | float = 0.05
    learning_rate: list[float] | float | None = None
    alpha: list[float] | float | None = None
    channels: list[int] | int | None = None
    feature_loss: list[FeatureLoss] | FeatureLoss | None = None
    budgets: list[int] | int | None = None
    epochs: int | None = None
    pristine_learning_rate: float | None = None
    max_epochs: int | None = None
    batch_size: int | None = None
    send_size: int | tuple[int, int] | None = None
    group_by: str | None = None
    split: Literal["ordered", "random", "independent"] | None = None
    grey: bool | None = None
    classes: list[str | int] | Literal["imagenet", "coco"] | None = None
    input_size: int | tuple[int, int] | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    max_drop: float | None = None
    metric: str | None = None
    codec_settings: dict[str, Any] = field(default_factory=dict)
    reader: dict[str, Any] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    datamodule: dict[str, Any] = field(default_factory=dict)
    trainer: dict[str, Any] = field(default_factory=dict)
    dry_run: bool = False
    fps: float | None = None
    keyframe_every: float | None = None
    max_delay: float | None = None
    max_kbps: float | None = None

    def __post_init__(self) -> None:
        lists = "codec", "qualities", "procedures", "seeds", "speed", "learning_rate", "alpha"
        for name in (*lists, "channels", "feature_loss", "budgets"):
            if getattr(self, name) == []:
                raise VcmError(f"{name}: the list is empty")
        rates = "learning_rate", "pristine_learning_rate"
        positive = (
            "speed",
            *rates,
            "epochs",
            "max_epochs",
            "budgets",
            "fps",
            "keyframe_every",
            "max_kbps",
        )
        for name in (*positive, "alpha", "seeds", "max_drop", "max_delay"):
            for value in several(getattr(self, name)):
                if not 0 <= value < 2**32 or (name in positive and not value):
                    raise VcmError(f"{name}: {value} is out of range")
        if (self.max_drop or 0) > 100:
            raise VcmError(f"max_drop: {self.max_drop} is more than 100 percentage points")
        for count in several(self.channels):
            check_channels(count)
        if isinstance(self.qualities, int):
            self.qualities = [self.qualities]
        for group, names in _SET_BY_THE_STUDY.items():
            if clashes := getattr(self, group).keys() & names:
                raise VcmError(f"{group}.{min(clashes)}: the study sets this; see vcm study --help")
        if "max_epochs" in self.trainer:  # It must never cut a schedule short.
            self.max_epochs = self.trainer.pop("max_epochs")


def several(value: Any) -> list[Any]:
    """An option that takes one value or a list, as a list without repeats."""
    return (
        [] if value is None else list(dict.fromkeys(value if isinstance(value, list) else [value]))
    )
