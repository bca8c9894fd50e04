"""Image files, pixels and pictures, without torch."""
