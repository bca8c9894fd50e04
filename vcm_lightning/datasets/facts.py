"""What was found in the data: what a study records, and says first."""

from typing import TYPE_CHECKING

from msgspec import Struct, field

from vcm_lightning.imaging.images import Level, Size
from vcm_lightning.imaging.resize_crop import ResizeCrop
from vcm_lightning.imaging.sizes import representative

if TYPE_CHECKING:
    from vcm_lightning.datasets.catalogue import Catalogue
    from vcm_lightning.datasets.video.footage import Footage

_CLASSES_NAMED = 12
_SPLIT_RULES = {
    "ordered": "The held-out images are the last of each numbered sequence.",
    "random": "The held-out images are drawn at random.",
    "independent": "The held-out images are drawn at random, with no search for look-alikes.",
}


class VideoFacts(Struct):
    """`rates` are the clips' distinct frame rates, and `seconds` the length of each split."""

    clips: int
    rates: list[float]
    seconds: dict[str, float]

    @classmethod
    def of(cls, data: Footage) -> VideoFacts:
        seconds = {
            str(split): float(data.timeline[own, 2].sum()) for split, own in data.splits.items()
        }
        longest_first = sorted(data.surveys, key=lambda survey: -survey.frames)
        return cls(len(data.surveys), list(dict.fromkeys(s.fps for s in longest_first)), seconds)


class DataFacts(Struct):
    """`sent_sizes` are the smallest and the largest that enter the codec, and `sizes` span all."""

    name: str
    classes: int
    splits: dict[str, int]
    sent_sizes: list[Size]
    resize_crop: ResizeCrop = field(name="framing")
    grey: bool
    white: Level | None = None
    black: Level = 0
    sizes: list[Size] | None = None
    class_examples: tuple[str, ...] = ()
    split_rule: str | None = None
    groups: int | None = None
    skipped: int = 0
    skipped_example: str | None = None
    leaks: int = 0
    leak_example: str | None = None
    verified: bool = False
    unlabelled: bool = False
    video: VideoFacts | None = None

    @classmethod
    def of(cls, data: Catalogue) -> DataFacts:
        sizes, leaks, listing = data.sent_sizes(), data.leaks(), data.listing
        return cls(
            data.root.name,
            len(listing.classes),
            {split: len(images) for split, images in data.splits.items()},
            [sizes[0], sizes[-1]],
            data.resize_crop,
            **vars(data.rule),
            sizes=representative(sizes),
            class_examples=listing.classes[:_CLASSES_NAMED],
            split_rule=data.split_rule if data.divided else None,
            groups=len(set(data.groups.tolist())),
            skipped=len(listing.skipped),
            skipped_example=listing.skipped[0].name if listing.skipped else None,
            leaks=len(leaks),
            leak_example=data.names[leaks[0]] if len(leaks) else None,
            verified=any(getattr(sample.label, "verified", None) for sample in listing.samples),
            unlabelled=data.unlabelled,
            video=VideoFacts.of(data) if hasattr(data, "timeline") else None,  # type: ignore[arg-type]
        )

    @property
    def images(self) -> str:
        """Those that a study's figures hold for."""
        sizes = " to ".join(dict.fromkeys(f"{width}×{height}" for width, height in self.sent_sizes))
        if self.video:
            rates = dict.fromkeys(f"{end(self.video.rates):.4g}" for end in (min, max))
            return f"video of {sizes} pixels at {' to '.join(rates)} frames a second"
        return f"{'grey' if self.grey else 'colour'} images of {sizes} pixels"

    def notes(self) -> list[str]:
        splits = ", ".join(f"{count:,} {split}" for split, count in self.splits.items())
        classes = f"{self.classes:,} class{'es' * (self.classes != 1)}"
        named, rest = ", ".join(self.class_examples), self.classes - len(self.class_examples)
        black = f"{self.black:g} as black and " * bool(self.black)
        notes = [
            f"{splits} images in {classes}, coded as {self.images}.",
            named and f"Classes: {named}{f' and {rest:,} more' * bool(rest)}.",
            self.unlabelled
            and "No labels are used: the reference is the model's answer on each pristine image.",
            self.video
            and f"They are the frames of {self.video.clips:,} clip{'s' * (self.video.clips != 1)}, "
            f"divided by time: {self.video.seconds['val']:,.0f} s to choose settings on, and "
            f"{self.video.seconds['test']:,.0f} s to test them.",
            not self.video and self.split_rule and _SPLIT_RULES[self.split_rule],
            not self.video
            and self.groups not in (None, sum(self.splits.values()))
            and f"Copies, look-alikes and group_by join them into {self.groups:,} groups.",
            self.white
            and f"Deep images are brought to 8 bits with {black}{self.white:g} as white.",
            self.skipped and f"Files left out: {self.skipped:,}, such as {self.skipped_example}.",
            self.leaks
            and "Test images with a copy, a look-alike or a group member in training or "
            f"validation: {self.leaks:,}, such as {self.leak_example}. They flatter the curves, "
            "and the advice leaves them out.",
        ]
        return [str(note) for note in notes if note]
