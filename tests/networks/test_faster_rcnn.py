from dataclasses import replace

import numpy as np
import torch

from vcm_lightning.models.initial import InitialModel
from vcm_lightning.networks.detection.faster_rcnn import faster_rcnn_resnet50
from vcm_lightning.predictors.spec import ModelSpec


def test_autocast_leaves_proposals_their_precision():
    """With no offsets, a proposal is its anchor. bfloat16 would round those to 8 bits."""
    network, sizes = faster_rcnn_resnet50(2, pretrained=False).eval(), [(1280, 32)]
    torch.nn.init.zeros_(network.rpn.head.bbox_pred.weight)
    torch.nn.init.zeros_(network.rpn.head.cls_logits.weight)
    pyramid = [torch.zeros(1, network.design.width, *size) for size in network.level_sizes(sizes)]
    with torch.no_grad():
        exact, _ = network._propose(pyramid, sizes, None)
        with torch.autocast("cpu", torch.bfloat16):
            mixed, _ = network._propose([level.bfloat16() for level in pyramid], sizes, None)
    assert exact[0].max() > 512
    torch.testing.assert_close(mixed, exact)


def test_what_is_sent_does_not_depend_on_the_threads():
    spec = ModelSpec("detection", "faster_rcnn_resnet18", ("a",), None, (0.5,) * 3, (0.2,) * 3)
    model = InitialModel(replace(spec, bridge="emsfc", channels=64), trained=False).build().eval()
    image, sent = np.random.default_rng(0).integers(256, size=(200, 200), dtype=np.uint8), []
    usual = torch.get_num_threads()
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            sent += model.features(image).maps
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(usual)
    np.testing.assert_array_equal(*sent)
