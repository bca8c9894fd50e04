"""Reading weights from any file, without running code from it."""
