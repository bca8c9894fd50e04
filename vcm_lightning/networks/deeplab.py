"""DeepLabV3+ (Chen et al., 2018) on timm's ResNets."""

from collections.abc import Sequence

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from vcm_lightning.networks.hub import timm_network

_DROPOUT = 0.1
_STAGES = (1, 3, 4)  # The stages that feed the skip, the auxiliary head and the pyramid.


class ConvBlock(nn.Module):
    """Convolution, BatchNorm and ReLU, keeping the height and width."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, dilation: int = 1, groups: int = 1
    ) -> None:
        super().__init__()
        padding = dilation * (kernel // 2)
        self.conv = nn.Conv2d(inputs, outputs, kernel, 1, padding, dilation, groups, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        nn.init.kaiming_normal_(self.conv.weight, mode="fan_out", nonlinearity="relu")

    def forward(self, features: Tensor) -> Tensor:
        return self.bn(self.conv(features)).relu_()


class SeparableBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, dilation: int = 1) -> None:
        super().__init__()
        self.depthwise = ConvBlock(inputs, inputs, 3, dilation, groups=inputs)
        self.pointwise = ConvBlock(inputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(features))


class ImagePool(ConvBlock):
    """The whole image's context, N × C × 1 × 1."""

    def forward(self, features: Tensor) -> Tensor:
        pooled, bn = features.mean((2, 3), keepdim=True), self.bn
        if not bn.training or len(pooled) > 1 or _spans_ranks(bn):
            return super().forward(pooled)
        # One value a channel has no variance, so the running statistics stand in.
        return functional.batch_norm(
            self.conv(pooled), bn.running_mean, bn.running_var, bn.weight, bn.bias, eps=bn.eps
        ).relu()


def _spans_ranks(bn: nn.Module) -> bool:
    """Whether other ranks add to the batch, and would wait for this one if it stayed out."""
    return (
        isinstance(bn, nn.SyncBatchNorm)
        and distributed.is_initialized()
        and distributed.get_world_size() > 1
    )


class AtrousPyramid(nn.Module):
    """Views of the features from one cell to the whole image, merged."""

    def __init__(self, inputs: int, channels: int, rates: Sequence[int], merge_kernel: int) -> None:
        super().__init__()
        self.pool = ImagePool(inputs, channels)
        self.branches = nn.ModuleList(
            [ConvBlock(inputs, channels), *(SeparableBlock(inputs, channels, r) for r in rates)]
        )
        self.merge = ConvBlock((len(self.branches) + 1) * channels, channels, merge_kernel)

    def forward(self, features: Tensor) -> Tensor:
        views = [branch(features) for branch in self.branches]
        # Unlike `expand`, the sum keeps the views' memory format for `cat`.
        context = torch.zeros_like(views[0]) + self.pool(features)
        return self.merge(torch.cat([context, *views], 1))


class Classifier(nn.Conv2d):
    """Features to logits, behind channel dropout."""

    def __init__(self, channels: int, num_classes: int) -> None:
        super().__init__(channels, num_classes, 1)
        nn.init.normal_(self.weight, std=0.01)
        assert self.bias is not None
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(functional.dropout2d(features, _DROPOUT, self.training))


class DeepLabV3Plus(nn.Module):
    """Normalised N × 3 × H × W images to logits at a quarter of their height and width.

    In training mode it returns those and any auxiliary head's, which are at the backbone's stride.

    Args:
        backbone: A timm feature extractor that gives a fine and a deep map. A third between
            them gets an auxiliary head.
        channels: The width of the pyramid and the decoder; the auxiliary head has half.
        rates: The dilations of the pyramid's separable branches.
        skip_channels: What the fine map is narrowed to before it joins the decoder.
        kernel: The size of the two dense convolutions: the pyramid's last and the auxiliary one.
    """

    def __init__(
        self,
        backbone: nn.Module,
        num_classes: int,
        channels: int,
        rates: Sequence[int],
        skip_channels: int,
        kernel: int,
    ) -> None:
        super().__init__()
        fine, *middle, deep = backbone.feature_info.channels()  # type: ignore[union-attr, operator]
        self.backbone = backbone
        self.pyramid = AtrousPyramid(deep, channels, rates, kernel)
        self.skip = ConvBlock(fine, skip_channels)
        self.decoder = nn.ModuleList(
            [SeparableBlock(channels + skip_channels, channels), SeparableBlock(channels, channels)]
        )
        self.classifier = Classifier(channels, num_classes)
        if middle:
            self.auxiliary = nn.Sequential(
                ConvBlock(middle[0], channels // 2, kernel), Classifier(channels // 2, num_classes)
            )

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        # One name for each step in turn frees the last: each is 270 MB on a Cityscapes frame.
        fine, *middle, features = self.backbone(images)
        features = functional.interpolate(self.pyramid(features), fine.shape[2:], mode="bilinear")
        features = torch.cat([features, self.skip(fine)], 1)
        for block in self.decoder:
            features = block(features)
        logits = self.classifier(features)
        return (logits, self.auxiliary(middle[0])) if self.training and middle else logits


def deeplabv3plus_resnet50(num_classes: int, pretrained: bool = True) -> nn.Module:
    """MMSegmentation's R-50b-D8. `pretrained` starts the backbone from ImageNet."""
    backbone = _backbone("resnet50.tv_in1k", 8, pretrained)
    return DeepLabV3Plus(backbone, num_classes, 512, (12, 24, 36), skip_channels=48, kernel=3)


def deeplabv3plus_resnet18(num_classes: int, pretrained: bool = True) -> nn.Module:
    """Light enough to train on a CPU. The rates fit the 16 × 16 map of a 256 × 256 crop."""
    backbone = _backbone("resnet18.tv_in1k", 16, pretrained)
    return DeepLabV3Plus(backbone, num_classes, 128, (2, 4, 6), skip_channels=48, kernel=1)


def deeplabv3plus_resnet14(num_classes: int, pretrained: bool = True) -> nn.Module:
    """ResNet18 without its last stage, and no auxiliary head: under half of the arithmetic."""
    backbone = _backbone("resnet18.tv_in1k", 16, pretrained, stages=(1, 3))
    return DeepLabV3Plus(backbone, num_classes, 128, (2, 4, 6), skip_channels=48, kernel=1)


def _backbone(
    name: str, stride: int, pretrained: bool, stages: tuple[int, ...] = _STAGES
) -> nn.Module:
    return timm_network(
        name, pretrained, features_only=True, out_indices=stages, output_stride=stride
    )
