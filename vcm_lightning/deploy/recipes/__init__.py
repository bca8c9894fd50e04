"""A bundle's sender without Python: as a camera's settings, or as another program's command."""

from pathlib import Path

from vcm_lightning.codecs import Learned
from vcm_lightning.deploy.bundle import SOURCE, Bundle
from vcm_lightning.deploy.recipes.images import ImageRecipe
from vcm_lightning.deploy.recipes.recipe import UnfitError
from vcm_lightning.deploy.recipes.video import VideoRecipe
from vcm_lightning.errors import VcmError

_STARTING_POINT = (
    "These were measured with {encoder}. On another encoder they are only a starting point, as "
    "its numbers mean other things. Aim for the size above, and compare the model's answers."
)


def recipe_for(folder: Path, tool: str | None) -> tuple[str, list[str]]:
    """The table or the command, and what to know about it."""
    bundle = Bundle.read(folder)
    try:
        if bundle.sender.codec == SOURCE:
            raise UnfitError("its advice is to send the source files as they are")
        if bundle.sender.is_own_codec:
            raise UnfitError("it has a codec of your own")
        if bundle.sender.codec == Learned.name:
            raise UnfitError("it has a learned codec, which only vcm encode runs")
        if bundle.spec.bridge:
            raise UnfitError("it sends a network's features, which only vcm encode computes")
        recipe = (VideoRecipe if bundle.sender.video else ImageRecipe)(bundle)
        if tool:
            return getattr(recipe, tool)(), recipe.notes
        rows = recipe.menu()
    except UnfitError as reason:
        raise VcmError(f"{folder}: {tool or 'a camera'} cannot be its sender: {reason}") from None
    table = (f"{name:<{max(map(len, rows))}}  {value}" for name, value in rows.items())
    encoder = " ".join(str(bundle.measured.get("encoder")).split())
    return "\n".join([*table, ""]), [*recipe.notes, _STARTING_POINT.format(encoder=encoder)]
