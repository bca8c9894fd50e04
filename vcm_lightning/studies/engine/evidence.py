"""What the report needs from the images themselves, stored so that it never reads the data."""

from itertools import batched

import numpy as np

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.imaging.drawing import captioned, grid, tile
from vcm_lightning.imaging.images import Pixels, image_file
from vcm_lightning.pipelines import PRISTINE, PixelPipeline, deliver
from vcm_lightning.reports.answer import example_path
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.recommendation import Advisor
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.system.files import write_bytes, write_json

MOST_FLIPS, FLIPS_IN_A_ROW = 12, 4
_EXAMPLE_WIDTH = 400


class Versions:
    """An image at each tested quality of the study's first codec."""

    def __init__(self, study: StudyFolder, data: Catalogue) -> None:
        self.data, self.spec = data, study.manifest.spec
        self.points = study.manifest.points(study.codecs[0])
        self.pipelines = [PixelPipeline(point, data.rule.planes) for point in self.points]

    def of(self, index: int) -> tuple[list[Pixels], list[int]]:
        """Pristine and then decoded, and the bytes of each stream."""
        image = self.data.sent_image(index, self.spec)
        delivered = deliver([(pipeline, image) for pipeline in self.pipelines])
        return [image, *(d.received for d in delivered)], [d.bits // 8 for d in delivered]


def gather_flips(study: StudyFolder, data: Catalogue) -> None:
    """Test images that are right when pristine, each at the best quality that makes it wrong."""
    if study.settings.task != "classification":  # Other answers are never just wrong.
        return
    versions, folder = Versions(study, data), study.folder / "evidence"
    pristines = (result.record for result in study.results("test") if result.point == PRISTINE)
    record = next(record for record in pristines if record.run.codec == study.codecs[0])
    outcomes = record.outcomes("test")
    classes = outcomes[PRISTINE].classes
    images, truths, answers, _ = outcomes[PRISTINE].confusions.T
    predicted = np.array([outcomes[point].confusions[:, 2] for point in versions.points])
    wrong = (predicted != truths) & (answers == truths)
    first_wrong = wrong.argmax(axis=0)
    flipped = sorted(np.flatnonzero(wrong.any(axis=0)), key=first_wrong.__getitem__)
    examples, tiles = [], []
    for place in flipped[:MOST_FLIPS]:
        step, (pictures, _) = first_wrong[place], versions.of(images[place])
        truth, prediction = classes[truths[place]], classes[predicted[step, place]]
        file, setting = data.names[images[place]], versions.points[step].setting
        examples.append(
            {"file": file, "truth": truth, "setting": setting, "prediction": prediction}
        )
        tiles.append(captioned(tile(pictures[0]), f"pristine: {truth}"))
        tiles.append(captioned(tile(pictures[step + 1]), f"{setting}: {prediction}"))
    if rows := list(batched(tiles, 2 * FLIPS_IN_A_ROW, strict=False)):
        write_bytes(folder / "flips.png", image_file(grid(rows)))
    facts = {"procedure": record.run.procedure, "count": len(flipped), "examples": examples}
    write_json(folder / "flips.json", {"format_version": EVIDENCE_VERSION} | facts)


def gather_example(advisor: Advisor, data: Catalogue) -> None:
    """A test image of typical size, beside what the recommended setting makes of it."""
    if not (advisor.recommended and (result := advisor.recommended.result).sends_pixels):
        return
    study, outcome = advisor.study, result.outcome("test")
    index = outcome.images[np.argsort(outcome.bits)[len(outcome.bits) // 2]]
    image = data.sent_image(index, study.manifest.spec)
    [sent] = deliver([(PixelPipeline(result.point, data.rule.planes), image)])
    versions = {
        f"Source: {data.file_bytes[index]:,} bytes": image,
        f"Sent: {sent.bits // 8:,} bytes": sent.received,
    }
    tiles = [captioned(tile(pixels, _EXAMPLE_WIDTH), text) for text, pixels in versions.items()]
    write_bytes(example_path(study, result), image_file(grid([tiles])))
