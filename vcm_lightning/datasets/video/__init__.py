"""Footage: video files or numbered frames, with any labels, and divided by time."""
