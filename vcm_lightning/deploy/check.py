"""Whether a bundle keeps its promise on new images. They take the real sender and receiver."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from vcm_lightning.datasets.catalogue import Catalogue, build_catalogue
from vcm_lightning.datasets.listing import IGNORE, Mask, Reader, Reference
from vcm_lightning.datasets.sequences import sequences
from vcm_lightning.datasets.unlabelled import ModelFacts, list_images
from vcm_lightning.deploy.bundle import REFERENCE
from vcm_lightning.deploy.ends import Receiver, Sender, as_measured, load_model
from vcm_lightning.errors import VcmError, report
from vcm_lightning.imaging.images import read_image, resize_labels, size_of
from vcm_lightning.metrics.agreement import USUAL_THRESHOLD, compare_boxes, compare_labels
from vcm_lightning.metrics.detections import DetectionOutcome
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import AGREEMENT, SCORINGS, TITLES
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.predictors.base import SplitPredictor
from vcm_lightning.results.advice_text import too_little_to_compare
from vcm_lightning.results.bounds import LossBounds
from vcm_lightning.results.resampling import blocks_of
from vcm_lightning.results.wording import in_points, percent
from vcm_lightning.system.files import damage_named, exists


class Check:
    """Compares each image's answer with the reference model's on the pristine image."""

    def __init__(self, folder: Path, sender: Sender, receiver: Receiver) -> None:
        self.sender, self.receiver, self.spec = sender, receiver, receiver.bundle.spec
        self.reference = receiver.model
        if exists(folder / REFERENCE):
            self.reference = load_model(folder, self.spec, file=REFERENCE)
        measured, self.guard = receiver.bundle.measured, SCORINGS[self.spec.task].guard
        with damage_named(folder):
            self.metric = str(measured.get("metric", self.guard))
            self.limit = None if measured.get("max_drop") is None else float(measured["max_drop"])
            self.threshold = float(measured.get("threshold") or USUAL_THRESHOLD)
            self.study_bytes = measured["bits"] / 8 / measured["images"]
            self.study_score = float(measured.get("pristine", measured["metrics"])[self.metric])

    def run(self, root: Path, reader: Reader, reference: Reference | None) -> tuple[str, bool]:
        """What was found in words, and whether the promise is clearly broken."""
        listing = list_images(root, reader, ModelFacts(self.spec.classes), reference)
        data = build_catalogue(root, listing)
        order = self.spec.outputs_for(listing.classes)
        if None in order:
            raise VcmError(
                f"{root}: the bundle has no class {listing.classes[order.index(None)]!r}"
            )
        judges = {AGREEMENT: _Judge(self, data, None)}
        if not data.unlabelled:
            metric = self.guard if self.metric == AGREEMENT else self.metric
            judges[metric] = _Judge(self, data, np.array([*order, IGNORE]))
        sent = self._send(data, list(judges.values()))
        images, sizes = np.array(list(sent)), list(sent.values())
        groups = data.groups[images], blocks_of(images, data.groups, sequences(data.names))
        found = {
            name: (LossBounds(judge.outcome(0, images), name, *groups), judge.outcome(1, images))
            for name, judge in judges.items()
        }
        lines = [
            f"{len(sizes):,} images take {np.mean(sizes):,.0f} bytes on average, "
            f"against {self.study_bytes:,.0f} in the study."
        ]
        if refused := len(data.names) - len(sent):
            lines.append(f"The sender refuses {refused:,} more.")
        for name, (bounds, outcome) in found.items():
            score, pristine = (
                percent(float(np.nan_to_num(o.score(name)))) for o in (outcome, bounds.reference)
            )
            against = "" if name == AGREEMENT else f", against {pristine} on pristine images"
            lines.append(f"Their {TITLES[name]} is {score}{against}.")
        verdict, broken = self._verdict(*found.get(self.metric, found[AGREEMENT]))
        return " ".join([*lines, verdict]), broken

    def _send(self, data: Catalogue, judges: list[_Judge]) -> dict[int, int]:
        """The bytes of each image that the sender takes. The others get a line each."""
        sent, model = {}, self.reference
        samples = tqdm(data.listing.samples, "Checking", delay=2, leave=False, disable=None)
        for index, sample in enumerate(samples):
            try:
                stream = self.sender.encode(sample.path)
            except VcmError as error:
                report(error)
                continue
            pixels = as_measured(self.sender.bundle, read_image(sample.path))
            pristine = model.features(pixels) if isinstance(model, SplitPredictor) else pixels
            answers = *model.predict([pristine]), self.receiver.labels(stream)
            for judge in judges:
                judge.add(index, size_of(pixels), *answers)
            sent[index] = len(stream)
        if not sent:
            raise VcmError(f"{data.root}: the bundle's sender takes none of its images")
        return sent

    def _verdict(self, bounds: LossBounds, outcome: Outcome) -> tuple[str, bool]:
        if self.limit is None:
            return "The bundle's setting was chosen by hand, so it makes no promise.", False
        promise = f"The promise to lose at most {in_points(self.limit)} of {TITLES[self.metric]}"
        loss, margin = 100 * bounds.loss(outcome), 100 * bounds.margin(outcome)
        # A changed answer may be one of the model's own errors, or a correction of one.
        slack = 0 if bounds.metric == self.metric else 200 * (1 - self.study_score)
        if loss - margin - slack > self.limit:
            return f"{promise} is broken: the loss is at least {loss - margin - slack:.1f}.", True
        if bounds.metric != self.metric:
            return f"{promise} is not clearly broken, but only labels can confirm it.", False
        doubt = bounds.metric == AGREEMENT and too_little_to_compare(bounds.reference, self.limit)
        if doubt or not np.isfinite(loss + margin):
            return f"{promise} cannot be checked: {doubt or 'the images are too few.'}", False
        if loss + margin <= self.limit:
            return f"{promise} holds.", False
        return f"{promise} is not clearly broken: the loss is {loss:.1f} ± {margin:.1f}.", False


class _Judge:
    """Collects the pristine and the coded answers. `order` numbers the labels, if they count."""

    def __init__(self, check: Check, data: Catalogue, order: NDArray | None) -> None:
        self.check, self.data, self.order = check, data, order
        self.rows: tuple[list[NDArray], list[NDArray]] = [], []

    def add(self, index: int, size: tuple[int, int], *answers: NDArray) -> None:
        compare = self._comparison(index, size, answers[0])
        for rows, answer in zip(self.rows, answers, strict=True):
            rows.append(np.insert(compare(answer), 0, index, axis=1))

    def outcome(self, version: int, images: NDArray) -> Outcome:
        spec, rows = self.check.spec, np.concatenate(self.rows[version])
        ones = np.ones_like(images)  # Only the answers count here.
        rates = PRISTINE, images, ones, ones, ones
        if self.order is None or spec.task != "detection":
            reference = "pristine" if self.order is None else "labels"
            return Outcome(spec.task, spec.classes, *rates, rows, reference=reference)
        labels: list[Any] = [self.data.listing.samples[image].label for image in images]
        return DetectionOutcome.judge(
            spec.classes, *rates, rows, [x.relabelled(self.order) for x in labels]
        )

    def _comparison(
        self, index: int, size: tuple[int, int], pristine: NDArray
    ) -> Callable[[NDArray], NDArray]:
        listing, boxes = self.data.listing, self.check.spec.task == "detection"
        label = listing.samples[index].label
        if self.order is None:
            by_boxes = partial(compare_boxes, pristine, threshold=self.check.threshold)
            return by_boxes if boxes else partial(compare_labels, pristine)
        if boxes:
            return lambda rows: (
                rows * np.r_[np.tile(np.divide(self.data.sizes[index], size), 2), 1, 1]
            )
        if isinstance(label, Mask) and listing.read_mask:
            truth = self.order[listing.read_mask(label.path)]
            return lambda mask: compare_labels(truth, resize_labels(mask, label.size))
        return partial(compare_labels, self.order[label])  # type: ignore[index]
