"""PSNR and MS-SSIM beside the task's metric, where the study has measured them."""

import numpy as np

from vcm_lightning.metrics.scores import TITLES
from vcm_lightning.reports.blocks import Cell, Section, Table
from vcm_lightning.reports.plots import plot, style
from vcm_lightning.results.comparison import Comparison

_FIGURES = {"psnr": ("PSNR (dB)", ".2f"), "ms_ssim": ("MS-SSIM", ".4f")}


def fidelity_section(comparison: Comparison) -> Section | None:
    study, metric = comparison.study, comparison.study.scoring.curve
    curves = {
        entry: points
        for entry, seeds in comparison.curves.items()
        if (points := list(zip(*seeds.values(), strict=True)))
        and all(same[0].sends_pixels and same[0].point.id in study.fidelity for same in points)
    }
    if not curves:
        return None
    note = (
        "Means over the test images, on all planes together. MS-SSIM needs images of at least "
        "176 pixels a side."
    )
    section = Section("Picture quality", [note])
    names = [name for name in _FIGURES if all(name in own for own in study.fidelity.values())]
    for entry, points in curves.items():
        rows: list[list[str | Cell]] = [
            [
                study.describe(same[0].point),
                f"{same[0].outcome('test').bpp():.4f}",
                f"{100 * np.mean([result.outcome('test').score(metric) for result in same]):.2f}",
                *(format(study.fidelity[same[0].point.id][n], _FIGURES[n][1]) for n in names),
            ]
            for same in points
        ]
        header = ["Setting", "Bits a pixel", f"{TITLES[metric]} (%)"]
        header += [_FIGURES[name][0] for name in names]
        section.tables.append(Table(comparison.name(entry), header, rows))
    for name in names:
        title = _FIGURES[name][0]
        with plot(
            section.pictures, f"Rate against {title.split()[0]}", "Rate (bits a pixel)", title
        ) as axes:
            for entry, points in curves.items():
                curve = sorted(
                    (r.outcome("test").bpp(), study.fidelity[r.point.id][name]) for r, *_ in points
                )
                look = style(comparison.entries.index(entry))
                axes.plot(*np.transpose(curve), label=comparison.name(entry), **look)
    return section
