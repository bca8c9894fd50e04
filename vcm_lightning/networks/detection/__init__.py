"""Faster R-CNN, other libraries' versions of it, and MSFC."""
