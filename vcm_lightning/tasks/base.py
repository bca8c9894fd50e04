"""The LightningModule that every task shares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from lightning import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from numpy.typing import NDArray
from torch import Tensor, nn

from vcm_lightning.compat.lightning import keep_activations_in_sync_batchnorm
from vcm_lightning.datamodules.coded import CodedDataModule, data_of
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.listing import Reference
from vcm_lightning.errors import VcmError
from vcm_lightning.metrics.agreement import USUAL_THRESHOLD
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.models.base import Model
from vcm_lightning.models.batch import Batch, run_seed
from vcm_lightning.models.initial import InitialModel
from vcm_lightning.models.learned import TrainedSender
from vcm_lightning.models.options import Classes, ModelOptions
from vcm_lightning.networks.weights.reader import read_weights, stamp, stored_spec
from vcm_lightning.pipelines import PRISTINE, OperatingPoint
from vcm_lightning.predictors.spec import TaskName
from vcm_lightning.tasks.kept import KeptModels, codec_stamp
from vcm_lightning.tasks.optimisation import Optimisation
from vcm_lightning.tasks.tally import Rates, Tally, logged_figures
from vcm_lightning.tasks.terms import LossTerm
from vcm_lightning.tasks.training_log import TrainingLog

LEAST_IMAGES_FOR_SHORTCUTS = 32  # Preparing them takes about as long as they save on these.


class Step(NamedTuple):
    """What loss terms are given, the task's own weighted losses, and figures to log."""

    batch: Batch
    logits: Tensor
    losses: dict[str, Tensor]
    scores: dict[str, Tensor]


class Task(LightningModule, ABC):
    """Builds its network in `setup`, once the data's classes are known.

    Args:
        network: A name from timm, the Hugging Face hub or us, torchvision:NAME, a folder of
            transformers, or a module of your own. By default, the paper's.
        weights: Start from this checkpoint, state dict or ONNX file.
        pretrained: Without `weights`, start from the network's published weights if it has any.
        classes: The name of each output, in order, for weights that do not state them; or
            imagenet or coco.
        input_size: The side, or (width, height), that images are resized to for the network.
        mean: Subtracted from each plane on a scale of 0 to 1. One value makes the input grey.
        std: Each plane is then divided by this.
        optimizer: Adam, or SGD with momentum.
        learning_rate: Where the schedule starts.
        betas: Adam's two. SGD takes the first as its momentum.
        weight_decay: The L2 penalty.
        lr_schedule: How the learning rate falls to zero over the fit, if it does.
        head_factor: Multiplies the learning rate of all that is outside the network's `backbone`.
        label_smoothing: The share of each training target that is spread over all classes.
        predictor: The path of a class that gives answers, in place of a network.
        teacher: The checkpoint that teaches, and that is the reference without labels. By default,
            the weights that it starts from.
        threshold: Without labels: the score from which a detection counts.
    """

    task: ClassVar[TaskName]
    model: Model
    initial: InitialModel
    reference_kind: Reference

    def __init__(
        self,
        network: str | nn.Module | None = None,  # `str` first spares the CLI a search by name.
        weights: Path | None = None,
        pretrained: bool = True,
        classes: Classes | None = None,
        input_size: int | tuple[int, int] | None = None,
        mean: list[float] | None = None,
        std: list[float] | None = None,
        optimizer: Literal["adam", "sgd"] = "adam",
        learning_rate: float = 1e-4,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        lr_schedule: Literal["constant", "cosine", "poly"] = "constant",
        head_factor: float = 1.0,
        label_smoothing: float = 0.0,
        predictor: str | None = None,
        teacher: Path | None = None,
        threshold: float = USUAL_THRESHOLD,
    ) -> None:
        super().__init__()
        path = None if weights is None else Path(weights)
        self.options = ModelOptions(
            self.task, network, path, pretrained, classes, input_size, mean, std, predictor
        )
        if not 0 < threshold <= 1:
            raise VcmError(f"threshold: {threshold} is not a score above 0 and up to 1")
        self.teacher, self.threshold = teacher, threshold
        self.optimisation = Optimisation(
            optimizer, learning_rate, betas, weight_decay, lr_schedule, head_factor
        )
        self.label_smoothing = label_smoothing
        self.sender: TrainedSender | None = None
        """Set by a callback, if a codec is trained with the network."""
        self.tally = Tally()
        self.outcomes: list[Outcome] = []
        """Those of the latest validation or test, one for each operating point."""
        self._kept = KeptModels()
        self._reference: list[Model] = []  # In a list, it stays out of DDP and checkpoints.
        self._training_log = TrainingLog()

    def learn(self, batch: Batch) -> Step:
        """The forward pass of a training step."""
        raise NotImplementedError

    @abstractmethod
    def validation_step(self, batch: Batch) -> Mapping[str, Any] | None:
        """Adds the findings on each version of the batch to `tally`. It may give the `answers`."""

    def outcome(self, rates: Rates, findings: NDArray) -> Outcome:
        """From all that `tally` has for one operating point."""
        return Outcome(self.task, self.model.spec.classes, *rates, findings.astype("int64"))

    def measured(self) -> list[Outcome]:
        return [
            replace(self.outcome(rates, findings), loss=loss, reference=self.reference_kind)
            for rates, findings, loss in self.tally.finish()
        ]

    @property
    def data(self) -> CodedDataModule:
        return data_of(self.trainer)

    @property
    def loss_terms(self) -> list[LossTerm]:
        return [c for c in self.trainer.callbacks if isinstance(c, LossTerm)]  # type: ignore[attr-defined]

    def setup(self, stage: str) -> None:
        self.build(self.data.catalogue, stage)
        if stage == "fit":
            self._kept, self._reference = KeptModels(), []
            self.model.train()  # `fit` leaves a module in whichever mode it finds it.
            keep_activations_in_sync_batchnorm(self.trainer)
            # There, channels-last BatchNorm has a wrong gradient (pytorch/pytorch#175189).
            if self.trainer.strategy.root_device.type == "mps":
                self.model.use_layout(torch.contiguous_format)

    def build(self, data: Catalogue, stage: str) -> None:
        """Makes the model for this data, unless there is one already."""
        if hasattr(self, "model"):
            return
        self.initial = self.options.resolve(data)
        self.model, self.reference_kind = self.initial.build(), data.listing.reference
        if stage != "fit":
            self._kept = KeptModels(self.initial)

    def model_for(self, point: OperatingPoint) -> Model:
        """The weights that the fit kept for this point or the nearest, if it kept any."""
        kept = self._kept.nearest(point, self.data.codec)
        return self.model if kept is None else kept.to(self.device).eval()

    def original(self, data: Catalogue) -> InitialModel:
        """The teacher."""
        if self.teacher is None:
            return self.initial
        return replace(self.options, weights=Path(self.teacher)).resolve(data)

    def reference(self) -> Model:
        """Without labels, its answers on pristine images count as right."""
        if self.teacher is None and not self._reference and self.trainer.state.fn != "fit":
            return self.model_for(PRISTINE)
        if not self._reference:
            with torch.inference_mode(False):
                self._reference = [self.original(self.data.catalogue).build().requires_grad_(False)]
        return self._reference[0].to(self.device).eval()

    def learn_without_labels(self, batch: Batch) -> Step:
        """The reference's answers are the labels."""
        with torch.no_grad():
            answers = self.reference().labels(batch.images[-1])
        return self.learn(batch._replace(targets=self.as_targets(answers, batch)))

    def as_targets(self, answers: Tensor, batch: Batch) -> Tensor:
        return answers

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.optimisation.configure(self.model, self.trainer, self.sender)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Dropout and noise then repeat in a resumed fit.
        entropy = [run_seed(), self.current_epoch, batch_idx]
        seed = int(np.random.default_rng([*entropy, self.global_rank]).integers(2**62))
        # Seeding every kind of device takes as long as a small network's step.
        (torch.default_generator if self.device.type == "cpu" else torch).manual_seed(seed)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        learn = self.learn if self.reference_kind == "labels" else self.learn_without_labels
        batch, coding = self.sender(batch) if self.sender else (batch, {})
        batch, logits, terms, scores = learn(batch)
        terms |= coding
        loss = torch.stack([*terms.values()] or [logits.new_zeros((), dtype=torch.float)]).sum()
        for callback in self.loss_terms:
            terms[callback.name] = callback.term(self.model, batch, logits)
            loss = loss + callback.alpha * terms[callback.name]
        coded = {
            "quality": batch.qualities[0].float().mean(),
            "bpp": batch.bits[0].sum() / batch.pixels.sum(),
        }
        figures = {"loss": loss} | terms | coded | scores
        if not self._training_log.add(self, figures, batch_idx):
            raise self._diverged()
        return loss

    def _diverged(self) -> VcmError:
        if self.trainer.state.fn != "fit":
            return VcmError(f"{self.options.weights or 'network'}: its outputs are not finite")
        return VcmError(
            f"learning_rate: the loss is not finite in epoch {self.current_epoch} at "
            f"{self.optimisation.learning_rate:g}; try a lower rate"
        )

    def test_step(self, batch: Batch) -> Mapping[str, Any] | None:
        return self.validation_step(batch)

    def predict_step(self, batch: Batch) -> Tensor:
        return self.answers(batch)[0]

    def answers(self, batch: Batch) -> list[Tensor]:
        """The labels of each version of the batch."""
        if self.model.shares_out_images:
            return list(self.model.labels(batch.images.flatten(0, 1)).split(len(batch.indices)))
        versions = zip(batch.tested, batch.images, strict=True)
        return [self.model_for(point).labels(images) for point, images in versions]

    def on_validation_start(self) -> None:
        splits = self.data.catalogue.splits
        fitting = self.trainer.state.fn == "fit"
        self._fix_weights(not fitting or len(splits["val"]) >= LEAST_IMAGES_FOR_SHORTCUTS)

    def on_validation_end(self) -> None:
        self._fix_weights(False)

    on_test_start = on_predict_start = on_validation_start
    on_test_end = on_predict_end = on_validation_end

    def _fix_weights(self, fixed: bool) -> None:
        for model in (self.model, *self._kept.models.values()):
            model.fix_weights(fixed)

    def on_validation_epoch_end(self) -> None:
        self._log_outcomes("val")

    def on_test_epoch_end(self) -> None:
        self._log_outcomes("test")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # The loss shows it a step late, and is only looked at now and then.
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise self._diverged()
        ours = checkpoint.setdefault("vcm", {})
        ours.update(stamp(self.model.spec), codec=codec_stamp(self.data.codec))
        data = self.data.catalogue
        ours["split"] = data.split_rule if data.listing.annotated else None

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        path = Path(self.trainer.ckpt_path or "the checkpoint")
        ours = vars(self.model.spec)
        for name, value in vars(stored_spec(checkpoint, path)).items():
            if value != ours[name] and name != "resize_crop":  # That is the data's.
                raise VcmError(f"{path}: does not fit this model; they differ in {name}")
        data, rule = self.data.catalogue, checkpoint["vcm"].get("split")
        if data.divided and rule not in (None, data.split_rule):
            raise VcmError(f"{path}: was trained on other splits; set the data's split to {rule}")
        if self.trainer.state.fn != "fit":
            self._kept = KeptModels(replace(self.initial, weights=read_weights(path)))

    def _log_outcomes(self, split: str) -> None:
        self.outcomes = self.measured()
        values = logged_figures(self.outcomes)
        if np.isnan(values.get("loss", 0)):  # Such outputs would count as the first class.
            raise self._diverged()
        self.log_dict({f"{split}/{name}": value for name, value in values.items()}, sync_dist=True)
