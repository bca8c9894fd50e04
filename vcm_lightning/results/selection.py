"""Choices on validation data: among a procedure's variants, and among a search's points."""

from collections import defaultdict

import numpy as np

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.pipelines import OperatingPoint
from vcm_lightning.results.manifest import Manifest
from vcm_lightning.results.runs import Result, StoredRun


def whole_curves(results: list[Result], manifest: Manifest) -> dict[int, list[Result]]:
    """For each seed that has every coded point once: its results, with the most bits first."""
    coded, by_seed = [result for result in results if result.point.codec], defaultdict(list)
    points = list(dict.fromkeys(result.point for result in coded))
    if coded and not (run := coded[0].run).searched:
        points = manifest.points(run.codec, run.procedure)
    for result in coded:
        by_seed[result.run.seed].append(result)
    return {
        seed: sorted(curve, key=lambda result: points.index(result.point))
        for seed, curve in sorted(by_seed.items())
        if len(curve) == len({result.point for result in curve}) == len(points)
    }


def best_variant(family: list[StoredRun], manifest: Manifest) -> str:
    """Over the seeds that all have: by BD-rate if their rates differ, else by mean score."""
    if len({record.run.variant for record in family}) == 1:
        return family[0].run.variant
    results: dict[str, list[Result]] = defaultdict(list)
    for record in family:
        name = record.run.procedure
        done = (point for point in record.run.points_for(name) if point in record.outcomes("val"))
        results[record.run.variant] += [Result(name, record, point) for point in done]
    curves = {v: whole for v, ours in results.items() if (whole := whole_curves(ours, manifest))}
    if not curves:
        return family[0].run.variant
    shared, metric = set.intersection(*map(set, curves.values())), manifest.settings.scoring.curve
    means = {}
    for variant, by_seed in curves.items():
        seeds = [[r.outcome("val") for r in by_seed[seed]] for seed in shared or by_seed]
        means[variant] = np.mean([[(o.bpp(), o.score(metric)) for o in c] for c in seeds], 0).T
    best = max(means, key=lambda variant: means[variant][1].mean())
    if all(np.allclose(rates, means[best][0]) for rates, _ in means.values()):
        return best
    from vcm_lightning.metrics.bdrate import bd_rate_or_nan  # SciPy's part is slow to import.

    changes = {v: bd_rate_or_nan(tuple(means[best]), tuple(means[v])) for v in means}
    return min([best, *means], key=lambda variant: np.nan_to_num(changes[variant]))


def dominated(
    seeds: list[dict[OperatingPoint, Outcome]], metrics: list[str]
) -> set[OperatingPoint]:
    """The points that a cheaper one equals or beats in each metric, as means over the seeds."""
    means = {
        point: np.mean([[-s[point].bpp(), *map(s[point].score, metrics)] for s in seeds], 0)
        for point in seeds[0]
        if point.codec and all(point in others for others in seeds)
    }
    return {
        point
        for point, ours in means.items()
        if any(other[0] > ours[0] and all(other >= ours) for other in means.values())
    }
