"""Matching two structures by name, whatever the order of their nodes, parents and states."""

from collections.abc import Iterable

import numpy as np

from bnlearn_params.errors import StructureError, listed, shown
from bnlearn_params.graph.labels import LabelIndex
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure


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
    """Where the nodes and states of `target` stand in `source`. `role` names it in errors."""

    def __init__(self, source: Structure, target: Structure, role: str) -> None:
        self.source, self.target, self.role = source, target, role
        self.nodes = _pair(target._node_index, source._node_index, "nodes", role)
        self.states = [
            _pair(target._state_index(v), source._state_index(u), f"states of {shown(node)}", role)
            for v, (node, u) in enumerate(zip(target.nodes, self.nodes, strict=True))
        ]

    def reordered(self, array: Floats, axes: Iterable[int]) -> Floats:
        """Put states in the target's order. `axes` gives the target's node for each axis."""
        return array[np.ix_(*[self.states[v] for v in axes])]

    def table(self, flat: Floats, v: int) -> Floats:
        """Return the source's table for the target's node v, with the target's axes."""
        family = self.target._layout.families[v]
        theirs = self.source._layout.families[self.nodes[v]]
        if sorted(theirs) != sorted(self.nodes[u] for u in family):
            node = self.target.nodes[v]
            raise StructureError(
                f"The parents of {shown(node)} differ: {self.role} has "
                f"[{listed(self.source.parents(node))}] where the structure has "
                f"[{listed(self.target.parents(node))}]."
            )
        table = self.source._layout.table(flat, self.nodes[v])
        axes = [theirs.index(self.nodes[u]) for u in family]
        return self.reordered(table.transpose(axes), family)


def aligned(flat: Floats, source: Structure, target: Structure, role: str) -> Floats:
    """Return flat tables of `source` in the layout of `target`."""
    if source is target:
        return flat
    alignment = Alignment(source, target, role)
    return np.concatenate([alignment.table(flat, v).ravel() for v in range(len(target.nodes))])
