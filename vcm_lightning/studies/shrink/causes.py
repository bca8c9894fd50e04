"""A shrink study's gain, split into steps that each change one thing."""

from dataclasses import dataclass

from vcm_lightning.metrics.outcomes import Outcome
from vcm_lightning.results.bd_rates import BdRate
from vcm_lightning.results.comparison import Comparison, Entry

SHRINK, PROXY, SEARCH, CAUSES = "shrink", "scout", "search", "causes"
"""The folders of a shrink study's runs. Only the first is a procedure; the others serve it."""
COMPACT_ANCHOR = "t0_compact"
"""T0's own models, on the same pixels in compact JPEG files."""

HIGHER = "higher"
"""The baseline on compact files above the anchor's best quality, where the limit needs those."""
TITLES = {
    "huffman": "Huffman tables and a shorter header",
    "scout_training": "One briefly trained model, in place of the anchor's",
    "scale": "Scale",
    "tables": "Quantisation tables, and the scale that suits them",
    "colour": "Grey or chroma subsampling",
    "codec": "Codec",
    "front_training": "Training for the chosen settings",
}


@dataclass(frozen=True)
class Cause:
    """One step.

    Attributes:
        curve: The test outcomes after it.
        bd_rate: Against the curve before it.
        change_in_bits: In percent, for the step that changes no pixel.
    """

    name: str
    curve: list[Outcome]
    bd_rate: BdRate
    change_in_bits: float | None = None


def causes_of(comparison: Comparison) -> list[Cause]:
    """From the anchor to the front, for the seed that the search ran with."""
    record = next((r for r in comparison.study.all if r.run.procedure == CAUSES), None)
    if record is None or not record.outcomes("test"):
        return []
    seed, tested = record.run.seed, record.outcomes("test")
    curves = {name: [tested[p] for p in record.run.points_for(name)] for name in record.run.listed}
    before = comparison.outcomes(comparison.anchor).get(seed)
    for name, procedure in (("huffman", COMPACT_ANCHOR), ("front_training", SHRINK)):
        if curve := comparison.outcomes(Entry(procedure, record.run.codec)).get(seed):
            curves[name] = curve
    causes = []
    for name in filter(curves.__contains__, TITLES):
        curve, change = curves[name], None
        bd_rate = BdRate(reason="the anchor has not run")
        if before:
            bd_rate = comparison.bootstrap.bd_rate({seed: before}, {seed: curve})
            if name == "huffman":
                change = 100 * (_bits(curve) / _bits(before) - 1)
        causes.append(Cause(name, curve, bd_rate, change))
        before = curve
    return causes


def _bits(curve: list[Outcome]) -> int:
    return sum(int(outcome.bits.sum()) for outcome in curve)
