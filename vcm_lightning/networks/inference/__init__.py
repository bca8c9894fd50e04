"""Faster copies of networks whose weights are fixed."""
