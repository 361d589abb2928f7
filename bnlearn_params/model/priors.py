"""Specifications of Dirichlet priors. `learning.pseudo_counts` turns them into numbers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bnlearn_params.errors import BayesNetError, real_number, shown
from bnlearn_params.model.network import Network, require_network
from bnlearn_params.model.tables import as_floats, by_position, frozen


class Prior:
    """Base of the priors. With r states and q rows, each gives a table's pseudo-counts α."""


@dataclass(frozen=True)
class Symmetric(Prior):
    """α = `alpha` in every cell: 1 is K2 (Laplace), 0.5 is Jeffreys."""

    alpha: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", real_number("The pseudo-count alpha", self.alpha))


@dataclass(frozen=True)
class BDeu(Prior):
    """α = `ess` / (r q): an equivalent sample size spread evenly over each table."""

    ess: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", real_number("The sample size ess", self.ess))


@dataclass(frozen=True)
class Hierarchical(Prior):
    """α learned from each node's own counts: how strongly to smooth, and toward what."""


@dataclass(frozen=True, eq=False, repr=False)
class PseudoCounts(Prior):
    """α given per node: a whole table, or one vector over its states that serves every row.

    A vector may also be given by name, as `{state: count}` or a pandas Series.
    """

    tables: Mapping[Any, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.tables, Mapping):
            raise BayesNetError(f"PseudoCounts takes {{node: array}}, not {shown(self.tables)}.")
        copies = {node: _checked(node, table) for node, table in self.tables.items()}
        object.__setattr__(self, "tables", copies)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, PseudoCounts)
            and self.tables.keys() == other.tables.keys()
            and all(np.array_equal(self.tables[node], other.tables[node]) for node in self.tables)
        )

    def __hash__(self) -> int:
        return hash(frozenset(self.tables))

    def __repr__(self) -> str:
        return f"PseudoCounts(<{len(self.tables)} nodes>)"


def _checked(node: object, table: Any) -> Any:
    what = f"The pseudo-counts of {shown(node)}"
    if hasattr(table, "columns"):
        raise BayesNetError(f"{what} must be an array, not a frame, whose labels would be lost.")
    if hasattr(table, "items"):
        return {state: real_number(what, count) for state, count in table.items()}
    array = as_floats(table, what)
    for count in (array.min(initial=0), array.max(initial=0)):
        real_number(what, float(count))
    return frozen(array)


@dataclass(frozen=True)
class Expert(Prior):
    """α = `ess` · P(x, parents) under an expert's `network`, which is matched by name.

    With `per_row`, α = `ess` · P(x | parents), so that every row is worth `ess` cases.
    `ess` is one number or `{node: number}`.
    """

    network: Network
    ess: float | Mapping[Any, float]
    _: KW_ONLY
    per_row: bool = False

    def __post_init__(self) -> None:
        structure = require_network(self.network).structure
        ess: Any
        if isinstance(self.ess, Mapping):
            sizes = zip(structure.nodes, by_position(structure, self.ess, "an ess"), strict=True)
            ess = {node: real_number(f"The ess of {shown(node)}", size) for node, size in sizes}
        else:
            ess = real_number("The sample size ess", self.ess)
        object.__setattr__(self, "ess", ess)
        object.__setattr__(self, "per_row", bool(self.per_row))
