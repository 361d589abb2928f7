"""Partial knowledge of a table, for `fit(..., constraints=[...])`."""

from bnlearn_params.nodes.table.constraints import Between, Monotone

__all__ = ["Between", "Monotone"]
