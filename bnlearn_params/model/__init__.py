"""Immutable values: tables, networks, counts, priors and reports."""
