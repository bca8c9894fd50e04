"""Plans of many fits and tests, run so that they can resume."""
