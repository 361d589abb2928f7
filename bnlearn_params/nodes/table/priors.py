"""Dirichlet priors. With r states and q rows, each gives a table's pseudo-counts α."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats, read_only
from bnlearn_params.errors import (
    BayesNetError,
    StructureError,
    as_floats,
    listed,
    real_number,
    shown,
)
from bnlearn_params.nodes.local_model import Prior
from bnlearn_params.nodes.table.checks import by_position, check_shape
from bnlearn_params.nodes.table.hierarchical import learned_pseudo_counts
from bnlearn_params.nodes.table.layout import TableLayout

_MOST_PSEUDO_COUNT = 1e100


def pseudo_count(name: str, value: Any) -> float:
    if real_number(name, value) > _MOST_PSEUDO_COUNT:
        raise BayesNetError(
            f"{name} must be at most {_MOST_PSEUDO_COUNT:g}, or sums would overflow; found "
            f"{value:g}."
        )
    return float(value)


class TablePrior(Prior):
    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        """Return α for every cell of some tables. Only a learned prior looks at their counts."""
        raise NotImplementedError

    def empty_rows(self, layout: TableLayout) -> Floats | None:
        """Return the numbers for rows with neither counts nor pseudo-counts; None means uniform."""
        return None


@dataclass(frozen=True)
class Symmetric(TablePrior):
    """α = `alpha` in every cell: 1 is K2 (Laplace), 0.5 is Jeffreys."""

    alpha: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", pseudo_count("The pseudo-count alpha", self.alpha))

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        return np.full(layout.size, self.alpha)


@dataclass(frozen=True)
class BDeu(TablePrior):
    """α = `ess` / (r q): an equivalent sample size spread evenly over each table."""

    ess: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", pseudo_count("The sample size ess", self.ess))

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        return layout.per_cell(self.ess / layout.sizes)


@dataclass(frozen=True)
class Hierarchical(TablePrior):
    """α learned from the counts: how strongly to smooth each row, and toward what."""

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        return learned_pseudo_counts(layout, counts)


@dataclass(frozen=True, eq=False, repr=False)
class PseudoCounts(TablePrior):
    """α given per node: a whole table, or one vector over its states that serves every row.

    A vector may also be given by name, as `{state: count}` or a pandas Series.
    """

    tables: Mapping[Any, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.tables, Mapping):
            raise BayesNetError(f"PseudoCounts takes {{node: array}}, not {shown(self.tables)}.")
        copies = {node: _checked(node, table) for node, table in self.tables.items()}
        object.__setattr__(self, "tables", copies)

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        graph, alpha = layout.graph, np.empty(layout.size)
        tables = by_position(graph, self.tables, "pseudo-counts", layout.nodes)
        for v, table in zip(layout.nodes, tables, strict=True):
            if isinstance(table, Mapping):
                by_code = {graph.code(v, state): count for state, count in table.items()}
                if len(by_code) != graph.cards[v]:
                    raise StructureError(
                        f"The pseudo-counts of {graph.name(v)} need each of its states: "
                        f"{listed(graph.states(v).labels)}."
                    )
                table = np.array([by_code[code] for code in range(len(by_code))])
            if table.shape != (graph.cards[v],):
                check_shape(graph, v, table, "pseudo-counts, unless they are one vector,")
            layout.table(alpha, v)[...] = table
        return alpha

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
        return {state: pseudo_count(what, count) for state, count in table.items()}
    array = as_floats(table, what)
    for count in (array.min(initial=0), array.max(initial=0)):
        pseudo_count(what, float(count))
    return read_only(array)


DEFAULT_PRIORS = {"mle": None, "map": Symmetric(2), "bayes": Hierarchical()}
