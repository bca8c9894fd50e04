"""Whether a bundle keeps its promise on new images. They take the real sender and receiver."""

from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from vcm_lightning.datasets.catalogue import Catalogue, build_catalogue
from vcm_lightning.datasets.listing import Reader, Reference
from vcm_lightning.datasets.sequences import sequences
from vcm_lightning.datasets.unlabelled import ModelFacts, list_images
from vcm_lightning.datasets.video.footage import Footage, build_footage
from vcm_lightning.datasets.video.parts import Part
from vcm_lightning.deploy.bundle import REFERENCE
from vcm_lightning.deploy.ends import Receiver, Sender, as_measured
from vcm_lightning.deploy.loading import load_model
from vcm_lightning.errors import VcmError, report
from vcm_lightning.imaging.images import read_image, size_of
from vcm_lightning.metrics.agreement import USUAL_THRESHOLD
from vcm_lightning.metrics.judge import Judge
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import AGREEMENT, SCORINGS, TITLES
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.predictors.base import SplitPredictor
from vcm_lightning.results.advice_text import too_little_to_compare
from vcm_lightning.results.bounds import LossBounds
from vcm_lightning.results.resampling import blocks_of, stretches_of
from vcm_lightning.results.wording import duration, in_points, kbps, percent
from vcm_lightning.system.files import damage_named, exists
from vcm_lightning.video.clips import as_rgb


class _Sent(NamedTuple):
    """An image or a frame, the size at which the model saw it, and both answers."""

    image: int
    size: tuple[int, int]
    bytes: float
    pristine: NDArray
    answer: NDArray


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
            self.study_kbps = float(measured.get("kbps", 0))
            self.study_score = float(measured.get("pristine", measured["metrics"])[self.metric])

    def run(self, root: Path, reader: Reader, reference: Reference | None) -> tuple[str, bool]:
        """What was found in words, and whether the promise is clearly broken."""
        data = self._catalogue(root, reader, reference)
        if None in (order := self.spec.outputs_for(data.listing.classes)):
            unknown = data.listing.classes[order.index(None)]
            raise VcmError(f"{root}: the bundle has no class {unknown!r}")
        judges = {AGREEMENT: Judge(data, self.spec, self.threshold, labels=False)}
        if not data.unlabelled:
            metric = self.guard if self.metric == AGREEMENT else self.metric
            judges[metric] = Judge(data, self.spec, self.threshold, labels=True)
        rows, sizes = defaultdict(list), {}
        for sent in self._clips(data) if isinstance(data, Footage) else self._images(data):
            sizes[sent.image] = sent.bytes
            for (name, judge), coded in product(judges.items(), (False, True)):
                answer = sent.answer if coded else sent.pristine
                rows[name, coded].append(judge.rows(sent.image, sent.size, answer, sent.pristine))
        if not sizes:
            raise VcmError(f"{root}: the bundle's sender takes none of its images")
        images, mean = np.array(list(sizes)), np.mean(list(sizes.values()))
        found = {}
        for name, judge in judges.items():
            both = [judge.outcome(PRISTINE, images, images, rows[name, c]) for c in (False, True)]
            found[name] = _bounds(data, name, *both), both[1]
        if isinstance(data, Footage):
            seconds = data.timeline[images, 2]
            rate = kbps(mean * 8 / seconds.mean() / 1000)
            lines = [
                f"{duration(seconds.sum())} of footage take {rate}, "
                f"against {kbps(self.study_kbps)} in the study."
            ]
        else:
            lines = [
                f"{len(sizes):,} images take {mean:,.0f} bytes on average, "
                f"against {self.study_bytes:,.0f} in the study."
            ]
        if refused := len(data.names) - len(sizes):
            lines.append(
                f"The sender refuses {refused:,} more{' frames' * isinstance(data, Footage)}."
            )
        for name, (bounds, outcome) in found.items():
            score, pristine = (
                percent(float(np.nan_to_num(o.score(name)))) for o in (outcome, bounds.reference)
            )
            against = "" if name == AGREEMENT else f", against {pristine} on pristine images"
            lines.append(f"Their {TITLES[name]} is {score}{against}.")
        verdict, broken = self._verdict(*found.get(self.metric, found[AGREEMENT]))
        return " ".join([*lines, verdict]), broken

    def _catalogue(self, root: Path, reader: Reader, reference: Reference | None) -> Catalogue:
        sender, model = self.sender.bundle.sender, ModelFacts(self.spec.classes)
        if sender.video:
            return build_footage(
                root, reader, self.spec.task, model, reference, sender.frame_rates[0]
            )
        return build_catalogue(root, list_images(root, reader, model, reference))

    def _images(self, data: Catalogue) -> Iterator[_Sent]:
        """Those that the sender takes. The others get a line each."""
        model = self.reference
        samples = tqdm(data.listing.samples, "Checking", delay=2, leave=False, disable=None)
        for index, sample in enumerate(samples):
            try:
                stream = self.sender.encode(sample.path)
            except VcmError as error:
                report(error)
                continue
            pixels = as_measured(self.sender.bundle, read_image(sample.path))
            pristine = model.features(pixels) if isinstance(model, SplitPredictor) else pixels
            [right], answer = model.predict([pristine]), self.receiver.labels(stream)
            yield _Sent(index, size_of(pixels), len(stream), right, answer)

    def _clips(self, data: Footage) -> Iterator[_Sent]:
        crop = self.sender.bundle.sender.resize_crop
        for number, (source, survey) in enumerate(zip(data.sources, data.surveys, strict=True)):
            try:
                self.sender.write(source, file := BytesIO())
            except VcmError as error:
                report(error)
                continue
            indices, stream = data.frames_of(Part(number, 0, survey.frames)), file.getvalue()
            each = indices, as_rgb(source.read().frames), self.receiver.labels_of_frames(stream)
            for index, frame, answer in zip(*each, strict=False):
                [right] = self.reference.predict([crop.apply(frame)])
                yield _Sent(index, survey[2:4], len(stream) / survey.frames, right, answer)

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


def _bounds(data: Catalogue, metric: str, pristine: Outcome, coded: Outcome) -> LossBounds:
    images = pristine.images
    if isinstance(data, Footage):
        blocks = stretches_of(
            data.timeline[images], lambda w: pristine.score(metric, w) - coded.score(metric, w)
        )
    else:
        blocks = blocks_of(images, data.groups, sequences(data.names))
    return LossBounds(pristine, metric, data.groups[images], blocks)
