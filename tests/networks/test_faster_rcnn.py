import torch

from vcm_lightning.networks.faster_rcnn import faster_rcnn_resnet50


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
