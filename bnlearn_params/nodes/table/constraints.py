"""The constraints that users put on tables, and the checks that need only the graph.

`region.py` turns them into bounds on cells, once the states are known.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnlearn_params.errors import BayesNetError, StructureError, listed, nonnegative_number, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import Table
from bnlearn_params.graph.labels import Label


@dataclass(frozen=True)
class Between:
    """Bounds on a probability: `low` ≤ P(`node` = `state` | parents) ≤ `high`.

    Parameters
    ----------
    node : label
        A node whose distribution is a plain table.
    state : label
        One of its states.
    low, high : float
        The bounds, from 0 to 1. Equal bounds fix the probability, and 0, 0 rules the state out.
    given : mapping, optional
        States of some of the node's parents. The bounds hold in every row that matches them, and
        by default in all rows.

    Raises
    ------
    BayesNetError
        If a bound is no probability, or `low` is above `high`.

    Examples
    --------
    The tosses alone would give heads 0.75:

    >>> import bnlearn_params as bp
    >>> nearly_fair = bp.constraints.Between("coin", "heads", 0.4, 0.6)
    >>> tosses = {"coin": ["heads", "heads", "heads", "tails"]}
    >>> bp.fit("[coin]", tosses, method="mle", constraints=[nearly_fair]).cpt("coin").values
    array([0.6, 0.4])
    """

    node: Label
    state: Label
    low: float
    high: float
    given: Mapping[Any, Label] | None = None

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            object.__setattr__(self, name, nonnegative_number(name, getattr(self, name), 1))
        if not isinstance(self.given, Mapping | None):
            raise BayesNetError(f"given maps parents to states, not {shown(self.given)}.")
        object.__setattr__(self, "given", dict(self.given) if self.given else None)
        if self.low > self.high:
            raise BayesNetError(f"{self} contradicts itself: low is above high.")

    def __hash__(self) -> int:
        given = frozenset((self.given or {}).items())
        return hash((self.node, self.state, self.low, self.high, given))

    def __repr__(self) -> str:
        given = f", given={self.given!r}" if self.given else ""
        return f"Between({self.node!r}, {self.state!r}, {self.low:g}, {self.high:g}{given})"


@dataclass(frozen=True)
class Monotone:
    """A later state of `parent` moves `node` toward later states, whatever its other parents are.

    This is first-order stochastic dominance: for every k, P(`node` ≥ k | parents) does not fall as
    `parent` rises. The states of both nodes need an order, so they must be declared or be numbers.

    Parameters
    ----------
    node : label
        A node whose distribution is a plain table.
    parent : label
        One of its parents.
    increasing : bool, default True
        If False, a later state of `parent` moves `node` toward earlier states.

    Examples
    --------
    The share of cures falls from 3/5 to 1/5 where it may only rise, so the two rows are pooled:

    >>> import bnlearn_params as bp
    >>> cases = {"dose": [0] * 5 + [1] * 5, "cured": [1, 1, 1, 0, 0] + [1, 0, 0, 0, 0]}
    >>> rising = bp.constraints.Monotone("cured", "dose")
    >>> model = bp.fit("[dose][cured|dose]", cases, method="mle", constraints=[rising])
    >>> model.cpt("cured").values.round(3)
    array([[0.6, 0.4],
           [0.6, 0.4]])
    """

    node: Label
    parent: Label
    increasing: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.increasing, bool | np.bool_):
            raise BayesNetError(f"increasing must be True or False, not {shown(self.increasing)}.")
        object.__setattr__(self, "increasing", bool(self.increasing))

    def __repr__(self) -> str:
        direction = "" if self.increasing else ", increasing=False"
        return f"Monotone({self.node!r}, {self.parent!r}{direction})"


Constraint = Between | Monotone


def parents_named(constraint: Constraint) -> list[Label]:
    """Return the parents that a constraint refers to."""
    return [constraint.parent] if isinstance(constraint, Monotone) else list(constraint.given or ())


def bounded_cells(graph: Graph, v: int, bound: Between) -> tuple[tuple[int | slice, ...], int]:
    """Return where a bound applies in node v's table: an index for each parent, and the state."""
    given = {graph.position(u): state for u, state in (bound.given or {}).items()}
    rows = tuple(graph.code(u, given[u]) if u in given else slice(None) for u in graph.parents[v])
    return rows, graph.code(v, bound.state)


def read_constraints(graph: Graph, value: object, fixed: Collection[int]) -> tuple[Constraint, ...]:
    """Return a user's constraint or constraints as a tuple, checked against the graph.

    The `fixed` nodes are not learned, so they can have none. A constraint on a tied node is
    repeated for the others.
    """
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    constraints = []
    for constraint in items:
        if not isinstance(constraint, Between | Monotone):
            raise BayesNetError(
                "A constraint is constraints.Between(...), Monotone(...), Tied(...), Zeros(...) "
                f"or Absorbing(...), not {shown(constraint)}."
            )
        v = graph.position(constraint.node)
        if type(graph.kinds[v]) is not Table or v in fixed:
            raise StructureError(
                f"{constraint} needs a plain table to learn, and {graph.name(v)} is "
                f"{'fixed' if v in fixed else graph.kinds[v]}."
            )
        for parent in parents_named(constraint):
            if graph.position(parent) not in graph.parents[v]:
                raise StructureError(
                    f"In {constraint}, {shown(parent)} is not among the parents of "
                    f"{graph.name(v)}: {listed(graph.parent_names(v))}."
                )
        constraints.append(constraint)
    if not graph.ties:
        return tuple(constraints)
    return tuple(dict.fromkeys(copy for own in constraints for copy in _for_each_tied(graph, own)))


def _for_each_tied(graph: Graph, constraint: Constraint) -> Iterator[Constraint]:
    """Yield the constraint as it reads for each of the nodes that share its table."""
    v = graph.position(constraint.node)
    for u in graph.tied_with(v):
        node, parents = (
            graph.nodes[u],
            dict(zip(graph.parents[v], graph.parent_names(u), strict=True)),
        )
        if isinstance(constraint, Monotone):
            yield replace(constraint, node=node, parent=parents[graph.position(constraint.parent)])
        else:
            given = {parents[graph.position(x)]: s for x, s in (constraint.given or {}).items()}
            yield replace(constraint, node=node, given=given)
