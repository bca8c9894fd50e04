"""Synchronised BatchNorm for timm's networks, many of which hold the activation inside the norm."""

from lightning import Trainer
from lightning.pytorch.plugins import TorchSyncBatchNorm
from timm.layers import convert_sync_batchnorm
from torch import nn


class _TimmSyncBatchNorm(TorchSyncBatchNorm):
    def apply(self, model: nn.Module) -> nn.Module:
        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        """Lightning's would drop the activations too, and in eval mode there is no difference."""
        return model


def keep_activations_in_sync_batchnorm(trainer: Trainer) -> None:
    if type(getattr(trainer.strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
        trainer.strategy._layer_sync = _TimmSyncBatchNorm()  # type: ignore[attr-defined]
