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
        data: A folder of images, or video. Labels are optional.
        out: The study's folder. The same command resumes it.
        network: A Hugging Face name or folder, torchvision:NAME, a timm name, or cnn3.
        weights: Your checkpoint, state dict or ONNX file.
        predictor: Your model as a Python class, such as mine.MyModel.
        max_drop: The percentage points that you can afford to lose. Default: 1, or the least that
            the test data can show.
        codec: jpeg (the default), jpeg2000, webp, avif, avc, hevc, vvc, mine.MyCodec or mine.yaml.
            In shrink, also learned. For video: avc (the default), hevc, av1 or vvc.
            Others are compared with the first.
        metric: Such as top1, f1, miou, map50 or map. Default: the task's own.
        reference: labels, or pristine for the model's own answers on uncoded images. Default:
            labels, if there are any.
        threshold: Without labels, the score from which a box counts. Default: 0.5.
        fps: Take the images as numbered frames of a video at this rate.
        keyframe_every: The longest time between key frames. Default: 10.
        max_delay: The longest that an answer may wait for later frames.
        max_kbps: The highest rate, over a buffer of one second.
        frozen: In shrink, leave the model as it is. Default: true for a model from elsewhere, or
            without labels.
        procedures: Run only these of the study's procedures.
        qualities: The qualities to test. For one of several codecs: --qualities.hevc.
        budgets: In shrink, the bytes an image to find settings for.
        seeds: Train once with each. Default: 0.
        codec_settings: By codec, such as '{vvc: {preset: faster}}'.
        fidelity: Also measure PSNR and MS-SSIM.
        send_size: Shrink images to fit this side, or [width,height], before coding.
        grey: Code one plane. Default: true if every image is grey.
        split: ordered or random: how to divide data that has no splits.
        group_by: A regular expression. Paths with the same match stay in one split.
        reader: For reading labels, such as --reader.ignore_label 255.
        task: classification (the default), segmentation or detection.
        classes: Its outputs in order, or imagenet or coco.
        input_size: The side, or [width,height], that it takes.
        mean: Subtracted from each plane, on a scale of 0 to 1.
        std: Each plane is then divided by this.
        epochs: Of the first fit, which teaches a network the classes.
        max_epochs: The most for any fit that has no schedule.
        batch_size: Over all devices together.
        pristine_learning_rate: Of that first fit.
        learning_rate: Of the fits on compressed images.
        speed: Of the progressive schedule. Default: 0.05.
        alpha: The weight of the KL terms.
        channels: In features, of the map that is sent. Default: 64, or 16 if rate-aware.
        feature_loss: In features: detection, reconstruction or both.
        dry_run: Check the data, and print the runs as commands.
        trainer: For Lightning's Trainer, such as --trainer.devices 2.
        model: For the LightningModule, such as --model.optimizer sgd.
        datamodule: For the LightningDataModule, such as --datamodule.workers 4.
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
    fidelity: bool = False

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
