"""A sender in words. `given` are the settings that the study's user gave its codec."""

from typing import Any

from vcm_lightning.codecs import ALL_CODECS
from vcm_lightning.codecs.ladder import Rung


def sender_label(rung: Rung, given: dict[str, Any]) -> str:
    """Such as "jpeg at Q 30", with whatever else sets it apart."""
    plain = f"{rung.codec} at {ALL_CODECS[rung.codec].scale.label(rung.quality)}"
    changes = sender_changes(rung, given)
    return f"{plain} ({', '.join(changes)})" if changes else plain


def sender_changes(rung: Rung, given: dict[str, Any]) -> list[str]:
    tables = rung.settings.get("tables")
    steps = {step for table in tables or () for step in table}
    kind = "flat" if len(steps) == 1 else "given" if tables == given.get("tables") else "fitted"
    named = {
        f"scale {rung.factor:.3g}": rung.factor != 1,
        "grey": rung.grey,
        "4:4:4": rung.settings.get("subsampling") == "4:4:4",
        f"{kind} tables": tables,
        "compact": rung.settings.get("compact"),
    }
    return [name for name, applies in named.items() if applies]
