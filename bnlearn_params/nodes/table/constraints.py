"""What an expert knows about a table, short of its numbers."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnlearn_params.errors import BayesNetError, StructureError, listed, real_number, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import Table
from bnlearn_params.graph.labels import Label


@dataclass(frozen=True)
class Between:
    """`low` ≤ P(`node` = `state` | row) ≤ `high`, in every row that matches `given`.

    `given` maps some of the parents to states. Equal bounds fix a cell; 0, 0 makes it impossible.
    """

    node: Label
    state: Label
    low: float
    high: float
    given: Mapping[Any, Label] | None = None

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            object.__setattr__(self, name, real_number(name, getattr(self, name), 1))
        if not isinstance(self.given, Mapping | None):
            raise BayesNetError(f"given maps parents to states, not {shown(self.given)}.")
        object.__setattr__(self, "given", dict(self.given) if self.given else None)
        if self.low > self.high:
            raise BayesNetError(f"{self} contradicts itself: low is above high.")

    def __hash__(self) -> int:
        return hash(
            (self.node, self.state, self.low, self.high, frozenset((self.given or {}).items()))
        )

    def __repr__(self) -> str:
        given = f", given={self.given!r}" if self.given else ""
        return f"Between({self.node!r}, {self.state!r}, {self.low:g}, {self.high:g}{given})"


@dataclass(frozen=True)
class Monotone:
    """A later state of `parent` moves `node` to later states, whatever its other parents are.

    That is first-order stochastic dominance. With `increasing=False` it moves it to earlier ones.
    """

    node: Label
    parent: Label
    increasing: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.increasing, bool | np.bool_):
            raise BayesNetError(f"increasing must be True or False, not {shown(self.increasing)}.")
        object.__setattr__(self, "increasing", bool(self.increasing))

    def __repr__(self) -> str:
        return (
            f"Monotone({self.node!r}, "
            f"{self.parent!r}{', increasing=False' * (not self.increasing)})"
        )


Constraint = Between | Monotone


def parents_named(constraint: Constraint) -> list[Label]:
    return [constraint.parent] if isinstance(constraint, Monotone) else list(constraint.given or ())


def read_constraints(graph: Graph, given: Any, fixed: Collection[int]) -> tuple[Constraint, ...]:
    """Check all that can be checked before the states are known."""
    found = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    for constraint in found:
        if not isinstance(constraint, Between | Monotone):
            raise BayesNetError(
                "A constraint is constraints.Between(...) or constraints.Monotone(...), not "
                f"{shown(constraint)}."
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
    return found
