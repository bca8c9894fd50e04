"""PSNR and MS-SSIM of what the receiver decodes, on the test images."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torchmetrics.functional.image import multiscale_structural_similarity_index_measure

from vcm_lightning.datasets.catalogue import Catalogue
from vcm_lightning.imaging.images import Pixels
from vcm_lightning.pipelines import PixelPipeline, deliver
from vcm_lightning.results.folder import FIDELITY, StudyFolder
from vcm_lightning.results.runs import EVIDENCE_VERSION
from vcm_lightning.system.files import write_json
from vcm_lightning.system.hardware import cores_each

_LEAST_SIDE = 176  # Of MS-SSIM's five scales, the last has to hold its window.
_MOST_PSNR = 100.0  # For an image that comes back unchanged.


def measure_fidelity(study: StudyFolder, data: Catalogue) -> None:
    """Means over the images, for each point that sends pixels and lacks them."""
    known = study.fidelity

    def of_image(pipeline: PixelPipeline, index: int) -> tuple[float, float]:
        image = data.sent_image(index, study.manifest.spec)
        return compare(image, deliver([(pipeline, image)])[0].received)

    with ThreadPoolExecutor(cores_each()) as pool:
        for result in study.results("test"):
            if result.sends_pixels and result.point.id not in known:
                each = partial(of_image, PixelPipeline(result.point, data.rule.planes))
                means = np.mean(list(pool.map(each, data.splits["test"])), axis=0).tolist()
                named = zip(("psnr", "ms_ssim"), means, strict=True)
                known[result.point.id] = {name: v for name, v in named if not np.isnan(v)}
                content = {"format_version": EVIDENCE_VERSION, "points": known}
                write_json(study.folder / FIDELITY, content)


def compare(source: Pixels, received: Pixels) -> tuple[float, float]:
    """Over all planes together. MS-SSIM is NaN for a small image."""
    error = np.square(source - received.astype(np.float32)).mean(dtype=np.float64)
    psnr = float(10 * np.log10(255**2 / error)) if error else _MOST_PSNR
    if min(source.shape[:2]) < _LEAST_SIDE:
        return psnr, np.nan
    ours, theirs = (
        torch.tensor(np.atleast_3d(x), dtype=torch.float).movedim(2, 0)[None]
        for x in (received, source)
    )
    return psnr, float(multiscale_structural_similarity_index_measure(ours, theirs, data_range=255))
