"""What the report needs from the images themselves, stored so that it never reads the data."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from vcm_lightning.card import Card
from vcm_lightning.codecs import CODECS, Codec, encode_all
from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.drawing import captioned, grid, tile
from vcm_lightning.files import write_bytes, write_json
from vcm_lightning.hardware import cores_each
from vcm_lightning.images import Pixels, png_bytes, with_planes
from vcm_lightning.metrics.fidelity import fidelity_matrices
from vcm_lightning.paths import exists
from vcm_lightning.qualities import PRISTINE
from vcm_lightning.results.records import Records
from vcm_lightning.results.runs import FORMAT_VERSION, Record

# Evenly spaced images, up to these many pixels: 2,000 and 300 images of 200×200.
RATIO_PIXELS, FIDELITY_PIXELS = 80_000_000, 12_000_000
MOST_STRIPS, MOST_FLIPS, FLIPS_IN_A_ROW = 6, 12, 4


@dataclass(frozen=True)
class _Camera:
    catalogue: Catalogue
    card: Card
    codec: Codec
    qualities: list[int]

    def versions(self, index: int) -> tuple[list[Pixels], list[int]]:
        """The image pristine and then at each quality, and the bytes of each stream."""
        image = self.catalogue.sent_image(index, self.card)
        streams = self._streams(image)
        decoded = [with_planes(self.codec.decode(s), self.catalogue.rule.planes) for s in streams]
        return [image, *decoded], [len(stream) for stream in streams]

    def sizes(self, index: int) -> list[int]:
        return list(map(len, self._streams(self.catalogue.sent_image(index, self.card))))

    def _streams(self, image: Pixels) -> list[bytes]:
        return encode_all(self.codec, [(image, quality) for quality in self.qualities])

    def sample(self, pixels: int) -> list[int]:
        width, height = self.catalogue.sent_sizes()[-1]
        count = len(self.catalogue.names)
        return list(range(0, count, -(-count // max(4, pixels // (width * height)))))


def gather_evidence(records: Records, catalogue: Catalogue) -> None:
    """For the first codec."""
    name, folder = records.codecs[0], records.folder / "evidence"
    codec = CODECS[name](**records.manifest["codecs"][name]["settings"])
    camera = _Camera(
        catalogue, Card.from_json(records.manifest["card"]), codec, records.qualities(name)
    )
    if records.manifest["settings"]["study"] == "steel" and not exists(folder / "fidelity.json"):
        write_bytes(folder / "strip.png", png_bytes(_strip(records, camera)))
        write_json(folder / "fidelity.json", {"format_version": FORMAT_VERSION} | _fidelity(camera))
    if records.manifest["settings"]["task"] == "classification":  # Others are never just wrong.
        witnesses = [p.record for p in records.points("test") if p.quality == PRISTINE]
        witness = next(record for record in witnesses if record.run.codec == name)
        flips, sheet = _flips(records, witness, camera)
        if sheet is not None:
            write_bytes(folder / "flips.png", png_bytes(sheet))
        write_json(folder / "flips.json", {"format_version": FORMAT_VERSION} | flips)


def _fidelity(camera: _Camera) -> dict[str, Any]:
    rated, compared = camera.sample(RATIO_PIXELS), camera.sample(FIDELITY_PIXELS)
    with ThreadPoolExecutor(cores_each()) as pool:
        sizes = list(pool.map(camera.sizes, rated))
        matrices = list(pool.map(lambda i: fidelity_matrices(camera.versions(i)[0]), compared))
    psnr, ssim = np.ma.masked_invalid(matrices).mean(axis=0).tolist()
    return {
        "qualities": [PRISTINE, *camera.qualities],
        "rated_images": len(rated),
        "source_bytes": int(camera.catalogue.file_bytes[rated].sum()),
        "coded_bytes": np.sum(sizes, axis=0).tolist(),
        "compared_images": len(compared),
        "psnr": psnr,
        "ssim": ssim,
    }


def _strip(records: Records, camera: _Camera) -> Pixels:
    """A test image of each class, at each quality."""
    listing = camera.catalogue.listing
    first_of: dict[str | int, int] = {}
    for index in camera.catalogue.splits["test"].tolist():
        label = listing.samples[index].label
        first_of.setdefault(listing.classes[label] if isinstance(label, int) else index, index)
    rows = []
    for name, index in list(first_of.items())[:MOST_STRIPS]:
        images, sizes = camera.versions(index)
        captions = [name if isinstance(name, str) else "pristine"] + [
            f"{records.setting(camera.codec.name, quality)}: {size:,} bytes"
            for quality, size in zip(camera.qualities, sizes, strict=True)
        ]
        rows.append([captioned(tile(i), text) for i, text in zip(images, captions, strict=True)])
    return grid(rows)


def _flips(
    records: Records, record: Record, camera: _Camera
) -> tuple[dict[str, Any], Pixels | None]:
    """Test images that are right when pristine, each at the best quality that makes it wrong."""
    outcomes = record.outcomes("test")
    pristine = outcomes[PRISTINE]
    images, truths = pristine.confusions[:, 0], pristine.confusions[:, 1]
    predicted = np.array([outcomes[quality].confusions[:, 2] for quality in camera.qualities])
    wrong = (predicted != truths) & (pristine.confusions[:, 2] == truths)
    first_wrong = wrong.argmax(axis=0)
    flipped = sorted(np.flatnonzero(wrong.any(axis=0)), key=first_wrong.__getitem__)
    examples, tiles = [], []
    for place in flipped[:MOST_FLIPS]:
        step = first_wrong[place]
        example = {
            "file": camera.catalogue.names[images[place]],
            "truth": pristine.classes[truths[place]],
            "setting": records.setting(camera.codec.name, camera.qualities[step]),
            "prediction": pristine.classes[predicted[step, place]],
        }
        versions, _ = camera.versions(images[place])
        examples.append(example)
        tiles.append(captioned(tile(versions[0]), f"pristine: {example['truth']}"))
        wrongly = f"{example['setting']}: {example['prediction']}"
        tiles.append(captioned(tile(versions[step + 1]), wrongly))
    width = 2 * FLIPS_IN_A_ROW
    rows = [tiles[start : start + width] for start in range(0, len(tiles), width)]
    facts = {"procedure": record.run.procedure, "count": len(flipped), "examples": examples}
    return facts, grid(rows) if rows else None
