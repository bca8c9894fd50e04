"""The `vcm` command."""
