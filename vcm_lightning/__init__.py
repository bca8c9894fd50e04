"""Visual coding for machines. Importing this package does not import torch."""

__version__ = "0.8.1"
