"""Matching two structures by name, whatever the order of their nodes, parents and states."""

from collections.abc import Iterable

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import StructureError, listed
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import LabelIndex


def _pair(wanted: LabelIndex, given: LabelIndex, what: str, role: str) -> list[int]:
    """Return where each wanted label stands among the given ones, which must be the same set."""
    found = [given.find(label) for label in wanted.labels]
    positions = [position for position in found if position is not None]
    if len(set(positions)) == len(wanted.labels) == len(given.labels):
        return positions
    lacks = [label for label, at in zip(wanted.labels, found, strict=True) if at is None]
    used = set(positions)
    extra = [label for at, label in enumerate(given.labels) if at not in used]
    faults = [f"lacks {listed(lacks)}"] * bool(lacks) + [f"also has {listed(extra)}"] * bool(extra)
    raise StructureError(
        f"The {what} differ: {role} {' and '.join(faults) or 'has fewer'}. "
        f"It must have {listed(wanted.labels)}."
    )


class Alignment:
    """Where the nodes and states of `target` stand in `source`. `role` names it in errors.

    With `whole`, both must have the same nodes. Otherwise only the nodes asked about must match.
    """

    def __init__(self, source: Graph, target: Graph, role: str, whole: bool = True) -> None:
        self.source, self.target, self.role = source, target, role
        self._nodes = _pair(target.index, source.index, "nodes", role) if whole else None

    def node(self, v: int) -> int:
        """Return the source's position for the target's node v."""
        found = self._nodes[v] if self._nodes else self.source.index.find(self.target.nodes[v])
        if found is None:
            raise StructureError(f"The nodes differ: {self.role} lacks {self.target.name(v)}.")
        return found

    def states(self, v: int) -> list[int]:
        """Return the source's code for each state of the target's node v."""
        ours, theirs = self.target.states(v), self.source.states(self.node(v))
        return _pair(ours, theirs, f"states of {self.target.name(v)}", self.role)

    def check_parents(self, v: int) -> None:
        u = self.node(v)
        if sorted(self.source.parents[u]) != sorted(map(self.node, self.target.parents[v])):
            raise StructureError(
                f"The parents of {self.target.name(v)} differ: {self.role} has "
                f"[{listed(self.source.parent_names(u))}] where the structure has "
                f"[{listed(self.target.parent_names(v))}]."
            )

    def require_same_order(self, v: int) -> None:
        """Refuse a family whose parents or states are in another order."""
        self.check_parents(v)
        parents = self.target.parents[v]
        discrete = (u for u in (*parents, v) if u not in self.target.continuous)
        if list(map(self.node, parents)) != self.source.parents[self.node(v)] or any(
            (states := self.states(u)) != sorted(states) for u in discrete
        ):
            raise StructureError(
                f"In {self.role}, the parents or states of the family of {self.target.name(v)} are "
                "in another order, which its kind cannot follow. Use one structure for both."
            )

    def reordered(self, array: Floats, axes: Iterable[int]) -> Floats:
        """Put states in the target's order. `axes` gives the target's node for each first axis."""
        return array[np.ix_(*map(self.states, axes))]

    def table(self, array: Floats, v: int) -> Floats:
        """Give the target's axes to an array over the discrete family of its node v."""
        self.check_parents(v)
        u, own = self.node(v), v not in self.target.continuous
        family = self.target.discrete_parents(v) + [v] * own
        theirs = self.source.discrete_parents(u) + [u] * own
        axes = [theirs.index(self.node(member)) for member in family]
        return self.reordered(array.transpose(*axes, *range(len(axes), array.ndim)), family)
