"""A bundle's two ends. Only a `Receiver` imports torch."""

from vcm_lightning.deploy.ends import Receiver, Sender

__all__ = ["Receiver", "Sender"]
