"""A bundle's two ends. A `Sender` imports torch only if it sends features."""

from vcm_lightning.deploy.ends import Receiver, Sender

__all__ = ["Receiver", "Sender"]
