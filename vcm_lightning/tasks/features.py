"""Feature coding: the detector is frozen, and a bridge across its cut learns what to send."""

from dataclasses import replace
from itertools import batched
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.datasets.listing import IGNORE
from vcm_lightning.errors import VcmError
from vcm_lightning.features import FeatureLoss, Features
from vcm_lightning.models.batch import Batch
from vcm_lightning.models.detector import sizes_in
from vcm_lightning.models.split import SplitDetector
from vcm_lightning.networks.detection import stand_in
from vcm_lightning.networks.detection.faster_rcnn import Pyramid
from vcm_lightning.networks.detection.msfc import LevelSizes, RateAware
from vcm_lightning.pipelines import FeaturePipeline, deliver
from vcm_lightning.system.hardware import cores_each, in_threads
from vcm_lightning.tasks.base import Step
from vcm_lightning.tasks.detection import Detection
from vcm_lightning.tasks.pyramids import Pyramids


class FeatureCoding(Detection):
    """The datamodule's codec and qualities apply to the features, and images stay pristine.

    The paper's bridges train without the codec; ours trains through a stand-in for it, at QPs
    drawn from the tested range. The quality `pristine` means uncoded maps.

    Args:
        bridge: feature_anchor, msfc, emsfc, emsfc_bottom_up or emsfc_rate_aware. By default,
            that of the weights.
        channels: Of the map that is sent. By default 64, or that of the weights.
        loss: The detector's own, the pyramid's relative squared error, or their sum.
        rate_weight: For emsfc_rate_aware: weighs the stand-in's rate for each cell of the map.
    """

    model: SplitDetector
    pyramids: Pyramids

    def __init__(
        self,
        bridge: str | None = None,
        channels: int | None = None,
        loss: FeatureLoss = "both",
        rate_weight: float = 0.01,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.options = replace(self.options, split=True, bridge=bridge, channels=channels)
        if not rate_weight >= 0:
            raise VcmError(f"rate_weight: {rate_weight} is not zero or more")
        self.loss, self.rate_weight = loss, rate_weight

    def build(self, data: Catalogue, stage: str) -> None:
        if hasattr(self, "model"):
            return
        super().build(data, stage)
        learns = any(True for _ in self.model.bridge.parameters())
        if data.unlabelled:
            raise VcmError("reference: feature coding needs labels")
        if not self.initial.trained:
            raise VcmError("weights: feature coding needs a detector that knows these classes")
        if stage == "fit" and not learns:
            raise VcmError(f"bridge: {self.model.spec.bridge} has nothing to train; test it")
        if stage != "fit" and learns and not self.initial.has_bridge:
            raise VcmError(f"ckpt_path: {self.model.spec.bridge} is untrained; name its checkpoint")

    def setup(self, stage: str) -> None:
        super().setup(stage)
        terms = self.loss_terms
        if terms and self.loss == "reconstruction":
            raise VcmError(f"loss: {terms[0].name} needs the proposals of the detection loss")
        data = self.data
        rehearses = stage == "fit" and isinstance(self.model.bridge, RateAware)
        if rehearses and not (data.qualities and data.codec.scale.unit == "QP"):
            raise VcmError("codec: emsfc_rate_aware trains for a video codec's tested QPs")

    def on_fit_start(self) -> None:
        data = self.data
        changes = data.augmentation
        self.pyramids = Pyramids(self.model, data.catalogue, changes.view_count, changes)
        # A stream names the weights that it is for, and hashing those is slow.
        self.coder = self.model.coder(data.codec)

    def on_validation_start(self) -> None:
        if self.trainer.state.fn != "fit":
            self.on_fit_start()

    on_test_start = on_predict_start = on_validation_start

    def learn(self, batch: Batch) -> Step:
        sizes, bridge = self.model.level_sizes(sizes_in(batch)), self.model.bridge
        pyramid = _batched(self.pyramids.of(batch), sizes, self.model.layout)
        maps, rate = bridge.reduce(pyramid), {}
        if isinstance(bridge, RateAware):
            tested = self.data.qualities
            qps = torch.empty(len(maps[0]), device=self.device).uniform_(min(tested), max(tested))
            maps[0], bits = stand_in.coded(maps[0], bridge.limits, qps)
            rate = {"rate": self.rate_weight * bits}
        restored = bridge.restore(maps, sizes)
        step = Step(batch, restored[0].new_empty(0), {}, {})
        if self.loss != "reconstruction":
            step = self.learn_from(restored, batch)
        if self.loss != "detection":
            errors = [F.mse_loss(r, p) / p.var() for r, p in zip(restored, pyramid, strict=True)]
            step.losses["reconstruction"] = torch.stack(errors).mean()
        step.losses.update(rate)
        return step

    def answers(self, batch: Batch) -> list[Tensor]:
        """In float32, as the deployed ends run. It also fills in the batch's bits."""
        sizes, points = sizes_in(batch), batch.tested
        pipelines = [
            FeaturePipeline(p, self.model, self.coder) if p.codec else None for p in points
        ]
        with torch.autocast(self.device.type, enabled=False):
            sent = map(
                Features, map(self.model.reduce, self.pyramids.of(batch)), sizes, strict=True
            )
            jobs = [(pipeline, features) for features in sent for pipeline in pipelines]
            delivered = in_threads(deliver, jobs, cores_each(self.trainer.num_devices))
            found = []
            for place, versions in enumerate(batched(delivered, len(points), strict=True)):
                received, bits, header_bits = zip(*versions, strict=True)
                batch.bits[:, place] = torch.tensor(bits)
                batch.header_bits[:, place] = torch.tensor(header_bits)
                found.append(self.model.receive([maps for maps, _ in received], sizes[place]))
        by_version = zip(*found, strict=True)
        return [pad_sequence(list(v), batch_first=True, padding_value=IGNORE) for v in by_version]


def _batched(pyramids: list[Pyramid], sizes: LevelSizes, layout: torch.memory_format) -> Pyramid:
    return [
        torch.cat(
            [F.pad(one, (0, width - one.shape[3], 0, height - one.shape[2])) for one in level]
        ).contiguous(memory_format=layout)
        for level, (height, width) in zip(zip(*pyramids, strict=True), sizes, strict=True)
    ]
