"""A recommendation in words."""

from dataclasses import replace

import numpy as np

from vcm_lightning.codecs import Learned
from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.metrics.scores import AGREEMENT, TITLES
from vcm_lightning.pipelines import PRISTINE, OperatingPoint, VideoPipeline
from vcm_lightning.results.bounds import LossBounds
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.resampling import FEWEST_GROUPS, interval_around
from vcm_lightning.results.runs import Result
from vcm_lightning.results.wording import duration, gigabytes_a_day, in_points, kbps, percent

FEWEST_IMAGES_OF_A_CLASS = 10
_MOST_NAMES = 8
WHAT_AGREEMENT_HIDES = (
    "Without labels, a changed answer counts as a loss even if it is a better one."
)


def describe(
    study: StudyFolder,
    result: Result,
    reference: Result,
    outcome: Outcome,
    bounds: LossBounds,
    most_loss: float,
) -> list[str]:
    """`outcome` is the point's, on the images of `bounds`. `most_loss` is in points."""
    pristine, metric = bounds.reference, bounds.metric
    score = float(outcome.score(metric))
    low, high = interval_around(score, outcome.score(metric, bounds.weights))
    unseen = 3 * bounds.unseen  # The rule of three, for errors that did not happen.
    low, high = np.clip([min(low, score - unseen), max(high, score + unseen)], 0, 1)
    tested = f"{len(outcome.images):,} test images"
    if outcome.seconds is not None:
        tested = f"{duration(outcome.seconds.sum())} of test footage"
    measured = (
        f"On {tested}, {TITLES[metric]} is {percent(score)} "
        f"(95% interval {percent(low)} to {percent(high)})"
    )
    # A frozen search's points belong to the reference's own weights.
    is_reference = (result.run.weights, result.run.model) == (
        reference.run.weights,
        reference.run.model,
    )
    sources = study.images["file_bytes"][outcome.images]
    model = _model(study, reference if is_reference and result.run.searched else result)
    images = study.manifest.data.images
    if result.point == PRISTINE:
        return [
            f"Send the source files as they are, to {model}, for {images}.",
            "No setting that is smaller can be shown to be accurate enough.",
            *[f"{measured}."] * (metric != AGREEMENT),
            f"They take {size_in_words(replace(outcome, bits=8 * sources))}."
            if outcome.seconds is not None
            else f"An image takes {sources.mean():,.0f} bytes on average.",
        ]
    sizes = outcome.bits / 8
    change = sizes.sum() / sources.sum() - 1
    other_model = None if is_reference else _model(study, reference)
    doubt = doubt_of_model(bounds)
    if metric == AGREEMENT:
        whose = f" of {other_model}" if other_model else ""
        measured += f" with the answers{whose} on pristine images."
        loss = f"The true loss may be as high as {in_points(most_loss)}. {WHAT_AGREEMENT_HIDES}"
    else:
        whose = f" for {other_model}" if other_model else ""
        measured += f", against {percent(float(pristine.score(metric)))}{whose} on pristine images."
        loss = f"The true loss may be as high as {in_points(most_loss)}."
    saving = f"{percent(abs(change))} {'more' if change > 0 else 'less'} than the source files"
    use, cost = (
        f"with {model}",
        (
            f"An image takes {sizes.mean():,.0f} bytes on average and "
            f"{np.percentile(sizes, 95):,.0f} at the 95th percentile, {saving}."
        ),
    )
    if video := study.manifest.data.video:
        is_ours = result.point.video and result.point.video.blur is not None
        use = f"with {'our own sender' if is_ours else 'a stock encoder'} ({result.procedure})"
        delay = max(map(VideoPipeline(result.point).delay, video.rates))
        cost = (
            f"It takes {kbps(outcome.kbps())}, or {gigabytes_a_day(outcome.kbps())} GB a day, "
            f"{saving}. An answer waits up to {delay:.2g} s for later frames."
        )
    return [
        f"Use {study.describe(result.point)} {use}, for {images}.",
        measured,
        loss,
        cost,
        *([f"But {doubt}"] if doubt else _classes(study, outcome, pristine)),
    ]


def size_in_words(outcome: Outcome) -> str:
    """An image's mean bytes, or a video's rate."""
    if outcome.seconds is None:
        return f"{outcome.bits.mean() / 8:,.0f} bytes"
    return kbps(outcome.kbps())


def doubt_of_model(bounds: LossBounds) -> str | None:
    """Why nothing can be promised about the reference, however its images are coded."""
    if bounds.blocks < FEWEST_GROUPS:
        units = "test images" if bounds.reference.seconds is None else "stretches of test footage"
        return f"there are too few independent {units} to tell anything ({bounds.blocks})."
    if bounds.metric == AGREEMENT:
        return too_little_to_compare(bounds.reference)
    score, chance, is_above = bounds.against_chance()
    if is_above:
        return None
    name = "mAP50" if bounds.reference.task == "detection" else "balanced accuracy"
    doubt = (
        f"the model is of no use as far as the test images show. Its {name} on pristine images, "
        f"{percent(score)}, is not clearly better than chance, {percent(chance)}."
    )
    return " ".join([doubt, *_unchecked(bounds.reference)])


def too_little_to_compare(pristine: Outcome, limit: float = 0) -> str | None:
    """Without labels, a model that finds next to nothing agrees with itself on any image."""
    truths, count = pristine.counts().truths, len(pristine.images)  # type: ignore[union-attr]
    usual = int(truths.argmax())
    if pristine.task == "detection":
        found, what = int(pristine.occupied().sum()), "a box that reaches --threshold"
    else:
        found = len(np.unique(pristine.confusions[pristine.confusions[:, 1] != usual, 0]))
        what = f"another answer than {pristine.classes[usual]}"
    if found < FEWEST_GROUPS:
        return f"the model finds too little to compare: {found} of {count:,} images have {what}."
    if pristine.task == "classification" and 100 * found / count <= limit:
        return (
            f"only {percent(found / count)} of the pristine images have {what}, so blank images "
            "could keep the limit. Lower --max_drop, or add images of the other classes."
        )
    return None


def _model(study: StudyFolder, result: Result) -> str:
    run = result.run
    if run.weights == study.manifest.start:
        return (
            f"your model, split in two ({result.procedure})"
            if result.is_split
            else "your model as it is"
        )
    images = "pristine" if "/pristine/" in str(run.weights) else "compressed"
    if run.codec == Learned.name:
        trained = "together with it"
    elif run.train_quality is not None:
        trained = f"at {OperatingPoint(run.codec, run.train_quality).setting}"
    elif result.is_split:
        trained = "to send features"
    else:
        trained = f"on {images if run.procedure != 'matched' else 'pristine'} images"
    return f"the model trained {trained} ({result.procedure})"


def _classes(study: StudyFolder, outcome: Outcome, pristine: Outcome) -> list[str]:
    name, per_class = study.scoring.per_class
    before, after = per_class(pristine.counts()), per_class(outcome.counts())
    if pristine.reference == "pristine":  # Most of a large model's classes occur once or twice.
        after = np.where(pristine.images_of_classes() < FEWEST_IMAGES_OF_A_CLASS, before, after)
    worst, unchecked = int(np.nan_to_num(before - after).argmax()), _unchecked(pristine)
    if before[worst] > after[worst]:
        return [
            f"The class that suffers most is {outcome.classes[worst]}: its {name} falls "
            f"from {percent(before[worst])} to {percent(after[worst])}.",
            *unchecked,
        ]
    return unchecked or ["No class does worse than on pristine images."]


def _unchecked(outcome: Outcome) -> list[str]:
    counts = outcome.images_of_classes()
    rare = sorted(np.flatnonzero(counts < FEWEST_IMAGES_OF_A_CLASS), key=lambda c: not counts[c])
    if len(rare) == len(counts) > _MOST_NAMES:
        return ["No class has enough test images to be checked by itself."]
    named = ", ".join(f"{outcome.classes[c]} ({counts[c]})" for c in rare[:_MOST_NAMES])
    more = f" and {len(rare) - _MOST_NAMES:,} more" * (len(rare) > _MOST_NAMES)
    return [f"Classes with too few test images to be checked: {named}{more}."] * bool(rare)
