"""A study's tables and page, drawn from its stored results alone."""
