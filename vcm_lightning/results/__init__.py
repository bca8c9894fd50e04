"""What a study stores, and the figures that follow from it."""
