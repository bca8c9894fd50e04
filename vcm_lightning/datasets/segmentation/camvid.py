"""CamVid (Brostow et al., 2009) in the 11-class form that SegNet's authors published."""

from collections.abc import Sequence

from vcm_lightning.datasets.segmentation.mask_names import ClassNames
from vcm_lightning.datasets.segmentation.mask_pairs import Pair

CAMVID = ClassNames(
    names=(
        "sky",
        "building",
        "pole",
        "road",
        "pavement",
        "tree",
        "sign symbol",
        "fence",
        "car",
        "pedestrian",
        "bicyclist",
    ),
    void=frozenset({11}),
)


def is_camvid(pairs: Sequence[Pair]) -> bool:
    return all(pair.mask.parent.name.lower() == f"{pair.split}annot" for pair in pairs)
