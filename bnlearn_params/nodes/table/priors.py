"""Dirichlet priors for tables. Each gives the pseudo-counts α that are added to the counts.

`priors.Expert` needs inference in the expert's network, so it is in `learning/expert.py`.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats, read_only
from bnlearn_params.errors import (
    BayesNetError,
    StructureError,
    as_floats,
    listed,
    nonnegative_number,
    shown,
)
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.time import First
from bnlearn_params.nodes.estimator import Prior
from bnlearn_params.nodes.table.checks import by_position, check_shape
from bnlearn_params.nodes.table.hierarchical.learning import learned_pseudo_counts
from bnlearn_params.nodes.table.layout import TableLayout

_MOST_PSEUDO_COUNT = 1e100
"""Far above any real use, and low enough that sums and squares of pseudo-counts stay finite."""


def pseudo_count(name: str, value: object) -> float:
    """Return a user's pseudo-count as a float, or refuse it. `name` begins the message."""
    count = nonnegative_number(name, value)
    if count > _MOST_PSEUDO_COUNT:
        raise BayesNetError(
            f"{name} must be at most {_MOST_PSEUDO_COUNT:g}, or sums would overflow; "
            f"found {count:g}."
        )
    return count


class TablePrior(Prior):
    """A prior for tables. Its arrays are flat, with the cells in the order of a `TableLayout`."""

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        """Return α for every cell of some tables. Only a learned prior looks at their counts."""
        raise NotImplementedError

    def empty_rows(self, layout: TableLayout) -> Floats | None:
        """Return the numbers for rows with neither counts nor pseudo-counts; None means uniform."""
        return None


@dataclass(frozen=True)
class Symmetric(TablePrior):
    """A Dirichlet prior with the same pseudo-count in every cell.

    Parameters
    ----------
    alpha : float
        The pseudo-count, 0 or more. 1 is the K2 prior (Laplace's rule), and 0.5 is Jeffreys'.

    Examples
    --------
    Three heads and one tail give (3 + 0.5) / (4 + 1):

    >>> import bnlearn_params as bp
    >>> tosses = {"coin": ["heads", "heads", "heads", "tails"]}
    >>> bp.fit("[coin]", tosses, prior=bp.priors.Symmetric(0.5)).cpt("coin").values
    array([0.7, 0.3])
    """

    alpha: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", pseudo_count("The pseudo-count alpha", self.alpha))

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        return np.full(layout.size, self.alpha)


@dataclass(frozen=True)
class BDeu(TablePrior):
    """The Bayesian Dirichlet equivalent uniform prior.

    It spreads an imagined sample evenly over each table. In a table of q rows and r states, every
    cell has the pseudo-count `ess` / (r q).

    Parameters
    ----------
    ess : float
        The equivalent sample size, 0 or more.

    Examples
    --------
    Each of the four cells gets 8 / 4 = 2 on top of its count:

    >>> import bnlearn_params as bp
    >>> cases = {"rain": ["no", "no", "yes"], "wet": ["no", "no", "yes"]}
    >>> bp.fit("[rain][wet|rain]", cases, prior=bp.priors.BDeu(8)).posterior("wet").alpha
    array([[4., 2.],
           [2., 3.]])
    """

    ess: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "ess", pseudo_count("The sample size ess", self.ess))

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        return layout.per_cell(self.ess / layout.sizes)


@dataclass(frozen=True)
class Hierarchical(TablePrior):
    """A Dirichlet prior that is learned from the counts. It is the default of `method="bayes"`.

    It learns how alike the rows of each table are, and smooths each row toward what the other rows
    predict for it, while keeping each parent's main effect. It is deterministic, gives no state
    probability zero, and vanishes as the data grows. Since it depends on the data, it is no basis
    for comparing structures. `docs/estimators.md` gives the model.

    Examples
    --------
    No case has a = 1 and b = 2. That row borrows from the others, in which c copies a:

    >>> import bnlearn_params as bp
    >>> cases = {"a": [0, 0, 0, 1, 1] * 20, "b": [0, 1, 2, 0, 1] * 20, "c": [0, 0, 0, 1, 1] * 20}
    >>> model = bp.fit("[a][b][c|a:b]", cases, prior=bp.priors.Hierarchical())
    >>> model.cpt("c").values[1, 2].round(1)
    array([0.1, 0.9])
    """

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        return learned_pseudo_counts(layout, counts)


@dataclass(frozen=True, eq=False, repr=False)
class PseudoCounts(TablePrior):
    """A Dirichlet prior whose pseudo-counts you give for each node.

    Parameters
    ----------
    tables : mapping
        An entry for every node that has this prior. It is either an array in the shape of the
        node's table (its parents in order, then itself), or one vector over its states that serves
        every row. A vector may be given by name, as `{state: count}` or a pandas Series.
    initial : mapping, optional
        In a network over time, the pseudo-counts of the first time step, in the same form as
        `tables`. It is for nodes that have a parent in the previous step, since those have a
        separate table for the first. For a node that is left out, a vector in `tables` is used for
        the first step too. If `tables` has a full array, the first step has 1 in each cell.

    Examples
    --------
    The coin is held to be fair, as firmly as 96 tosses would show:

    >>> import bnlearn_params as bp
    >>> prior = bp.priors.PseudoCounts({"coin": {"heads": 48, "tails": 48}})
    >>> tosses = {"coin": ["heads", "heads", "heads", "tails"]}
    >>> bp.fit("[coin]", tosses, prior=prior).cpt("coin").values
    array([0.51, 0.49])
    """

    tables: Mapping[Any, Any]
    _: KW_ONLY
    initial: Mapping[Any, Any] | None = None

    def __post_init__(self) -> None:
        for name in ("tables", "initial")[: 1 + (self.initial is not None)]:
            if not isinstance(given := getattr(self, name), Mapping):
                raise BayesNetError(f"PseudoCounts takes {{node: array}}, not {shown(given)}.")
            copies = {node: _checked_copy(node, table) for node, table in given.items()}
            object.__setattr__(self, name, copies)

    @property
    def _entries(self) -> dict[Label, Any]:
        firsts = {First(node): table for node, table in (self.initial or {}).items()}
        return {**self.tables, **firsts}

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        graph = layout.graph
        alpha = np.empty(layout.size)
        tables = by_position(graph, self._with_first_steps(graph), "pseudo-counts", layout.nodes)
        for v, table in zip(layout.nodes, tables, strict=True):
            if isinstance(table, Mapping):
                table = _in_state_order(graph, v, table)
            if table.shape != (graph.cards[v],):
                check_shape(graph, v, table, "pseudo-counts, unless they are one vector,")
            layout.table(alpha, v)[...] = table
        return alpha

    def _with_first_steps(self, graph: Graph) -> dict[Label, Any]:
        """Return the entries, with the default for each first step that needs one."""
        entries = self._entries
        for node, table in self._entries.items():
            if isinstance(node, First) and graph.index.find(node) is None:
                raise StructureError(
                    f"The initial pseudo-counts name {shown(node.node)}, but only a node with a "
                    "parent in the step before has a first step of its own."
                )
            v, *firsts = graph.with_first_steps([graph.position(node)])
            if firsts and np.ndim(table) > 1:
                entries.setdefault(graph.nodes[firsts[0]], np.ones(graph.cards[v]))
        return entries

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PseudoCounts):
            return False
        ours, theirs = self._entries, other._entries
        return ours.keys() == theirs.keys() and all(
            np.array_equal(ours[x], theirs[x]) for x in ours
        )

    def __hash__(self) -> int:
        return hash(frozenset(self.tables))

    def __repr__(self) -> str:
        return f"PseudoCounts(<{len(self.tables)} nodes>)"


def _in_state_order(graph: Graph, v: int, by_state: Mapping[Label, float]) -> Floats:
    by_code = {graph.code(v, state): count for state, count in by_state.items()}
    if len(by_code) != graph.cards[v]:
        raise StructureError(
            f"The pseudo-counts of {graph.name(v)} need each of its states: "
            f"{listed(graph.states(v).labels)}."
        )
    return np.array([by_code[code] for code in range(len(by_code))])


def _checked_copy(node: Label, table: object) -> Floats | dict[Label, float]:
    """Check the numbers in one entry of `PseudoCounts`. Its shape is checked once it is used."""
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
"""The prior of tables under each `method`, where the user gives none."""
