"""Compression ratios, PSNR and SSIM, and example images, for the steel report."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.imaging.drawing import captioned, grid, tile
from vcm_lightning.imaging.images import Pixels, image_file
from vcm_lightning.metrics.fidelity import fidelity_matrices
from vcm_lightning.pipelines import PRISTINE
from vcm_lightning.results.folder import StudyFolder
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.studies.engine.evidence import Versions
from vcm_lightning.system.files import exists, write_bytes, write_json
from vcm_lightning.system.hardware import cores_each

# Evenly spaced images, up to these many pixels: 2,000 and 300 images of 200×200.
RATIO_PIXELS, FIDELITY_PIXELS = 80_000_000, 12_000_000
MOST_STRIPS = 6


def gather_fidelity(study: StudyFolder, data: Catalogue) -> None:
    if exists(path := study.folder / "evidence" / "fidelity.json"):
        return
    versions, count = Versions(study, data), len(data.names)
    pixels = math.prod(data.sent_sizes()[-1])
    write_bytes(path.with_name("strip.png"), image_file(_strip(versions)))
    rated, compared = (
        range(0, count, -(-count // max(4, most // pixels)))
        for most in (RATIO_PIXELS, FIDELITY_PIXELS)
    )
    with ThreadPoolExecutor(cores_each()) as pool:
        sizes = list(pool.map(lambda index: versions.of(index)[1], rated))
        matrices = list(pool.map(lambda index: fidelity_matrices(versions.of(index)[0]), compared))
    psnr, ssim = np.ma.masked_invalid(matrices).mean(axis=0).tolist()
    facts = {
        "format_version": EVIDENCE_VERSION,
        "qualities": [point.quality for point in (PRISTINE, *versions.points)],
        "rated_images": len(rated),
        "source_bytes": int(data.file_bytes[rated].sum()),
        "coded_bytes": np.sum(sizes, axis=0).tolist(),
        "compared_images": len(compared),
    }
    write_json(path, facts | {"psnr": psnr, "ssim": ssim})


def _strip(versions: Versions) -> Pixels:
    """A test image of each class, at each quality."""
    listing = versions.data.listing
    first_of: dict[str | int, int] = {}
    for index in versions.data.splits["test"].tolist():
        label = listing.samples[index].label
        first_of.setdefault(listing.classes[label] if isinstance(label, int) else index, index)
    rows = []
    for name, index in list(first_of.items())[:MOST_STRIPS]:
        images, sizes = versions.of(index)
        captions = [name if isinstance(name, str) else "pristine"] + [
            f"{point.setting}: {size:,} bytes"
            for point, size in zip(versions.points, sizes, strict=True)
        ]
        rows.append([captioned(tile(i), text) for i, text in zip(images, captions, strict=True)])
    return grid(rows)
