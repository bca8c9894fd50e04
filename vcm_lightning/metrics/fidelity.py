"""PSNR and SSIM between every two versions of an image."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.ndimage import uniform_filter

from vcm_lightning.imaging.images import Pixels
from vcm_lightning.metrics.scores import Floats

_WINDOW = 7
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2


def fidelity_matrices(versions: Sequence[Pixels]) -> tuple[Floats, Floats]:
    """PSNR in dB and SSIM. NaN stands for identical images, or ones smaller than SSIM's window.

    SSIM has scikit-image's defaults: a uniform 7×7 window, sample covariances, and a mean over
    the planes.
    """
    psnr, ssim = np.full((2, len(versions), len(versions)), np.nan)
    images = [version.astype(np.float32) for version in versions]
    means = [_local_mean(image) for image in images]
    variances = [_local_mean(x * x) - mean * mean for x, mean in zip(images, means, strict=True)]
    unbias = _WINDOW**2 / (_WINDOW**2 - 1)
    for a, b in combinations(range(len(images)), 2):
        if error := np.mean(np.square(images[a] - images[b]), dtype=np.float64):
            psnr[a, b] = psnr[b, a] = 10 * np.log10(255**2 / error)
        if means[a].size:
            product = means[a] * means[b]
            covariance = _local_mean(images[a] * images[b]) - product
            brightness = (2 * product + _C1) / (means[a] ** 2 + means[b] ** 2 + _C1)
            structure = (2 * unbias * covariance + _C2) / (
                unbias * (variances[a] + variances[b]) + _C2
            )
            ssim[a, b] = ssim[b, a] = np.mean(brightness * structure, dtype=np.float64)
    return psnr, ssim


def _local_mean(image: np.ndarray) -> np.ndarray:
    margin = _WINDOW // 2
    return uniform_filter(image, _WINDOW, axes=(0, 1))[margin:-margin, margin:-margin]
