"""The sweep and the shrink study, on video."""
