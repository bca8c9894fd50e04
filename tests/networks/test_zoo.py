import numpy as np
import pytest
import timm
from PIL import Image

from vcm_lightning.networks import zoo


def kinds_of_crop():
    """One network for each of timm's ways to prepare a square ImageNet image."""
    kinds = {}
    for name in timm.list_pretrained():
        own = timm.get_pretrained_cfg(name)
        if own.num_classes == 1000 and own.input_size[1] == own.input_size[2]:
            kinds.setdefault(
                (own.crop_mode, own.interpolation, min(own.crop_pct, 1) == 1, own.crop_pct > 1),
                name,
            )
    return list(kinds.values())


@pytest.mark.parametrize("name", kinds_of_crop())
@pytest.mark.parametrize("size", [(500, 375), (201, 333)])
def test_a_published_classifier_gets_timms_own_crop(name, size):
    image = np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)
    config = timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name).to_dict())
    theirs = timm.data.create_transform(**config, normalize=False)(Image.fromarray(image))
    ours = zoo.published_model(name)["resize_crop"].apply(image)
    assert np.array_equal(ours, theirs.permute(1, 2, 0))
