"""Immutable values: networks, counts, fits, draws and reports."""
