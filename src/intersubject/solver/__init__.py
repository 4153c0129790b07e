"""The STRINGS solver."""
