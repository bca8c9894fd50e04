"""Accuracy, fidelity and BD-rate, in NumPy."""
