"""Matching two graphs by name, whatever the order of their nodes, parents and states.

This is how one network's arrays are used in another: as a prior, as counts to add, or to compare.
"""

from collections.abc import Iterable

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.errors import StructureError, listed
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import LabelIndex


class Alignment:
    """Where the nodes and states of the graph `target` stand in the graph `source`.

    Methods take the target's node numbers, and raise a `StructureError` where the graphs differ.
    `role` names the source in that error, as in "the expert's network", and `own_role` the target.
    With `whole`, both graphs must have the same nodes. Otherwise only the nodes that are asked
    about must match.
    """

    def __init__(
        self,
        source: Graph,
        target: Graph,
        role: str,
        whole: bool = True,
        *,
        own_role: str = "the structure",
    ) -> None:
        self.source, self.target, self.role, self.own_role = source, target, role, own_role
        self._nodes = self._permutation(target.index, source.index, "nodes") if whole else None

    def node(self, v: int) -> int:
        """Return the source's number for node v."""
        u = self._nodes[v] if self._nodes else self.source.index.find(self.target.nodes[v])
        if u is None:
            raise StructureError(f"The nodes differ: {self.role} lacks {self.target.name(v)}.")
        return u

    def states(self, v: int) -> list[int]:
        """Return the source's code for each state of node v."""
        wanted, offered = self.target.states(v), self.source.states(self.node(v))
        return self._permutation(wanted, offered, f"states of {self.target.name(v)}")

    def check_values(self, v: int) -> None:
        """Require that node v takes the same values in both graphs: numbers, states or bins."""
        u, name = self.node(v), self.target.name(v)
        if (u in self.source.continuous) != (v in self.target.continuous):
            raise StructureError(f"{name} is continuous in just one of the networks.")
        if v not in self.target.continuous:
            codes, ours, theirs = self.states(v), self.target.states(v), self.source.states(u)
            if (
                ours.ranges
                and theirs.ranges
                and [theirs.ranges[x] for x in codes] != [*ours.ranges]
            ):
                raise StructureError(f"The bins of {name} differ in their edges.")

    def check_edges(self, v: int) -> None:
        """Require that node v has the same parents in both graphs, in any order."""
        u = self.node(v)
        if sorted(self.source.parents[u]) != sorted(map(self.node, self.target.parents[v])):
            theirs, ours = listed(self.source.parent_names(u)), listed(self.target.parent_names(v))
            fault = f"{self.role} has [{theirs}] where {self.own_role} has [{ours}]"
            raise StructureError(f"The parents of {self.target.name(v)} differ: {fault}.")

    def check_parents(self, v: int) -> None:
        """Require the same edges into node v, and that it reads each parent on the same scale."""
        self.check_edges(v)
        for x in self.target.parents[v] if self.source.transforms or self.target.transforms else ():
            if self.target.transforms.get(x) != self.source.transforms.get(self.node(x)):
                raise StructureError(
                    f"{self.target.name(v)} reads {self.target.name(x)} on another scale in "
                    f"{self.role}, as the transforms differ."
                )

    def require_same_order(self, v: int) -> None:
        """Require one order of parents and states, for a kind that cannot permute its arrays."""
        self.check_parents(v)
        parents = list(map(self.node, self.target.parents[v]))
        orders = map(self.states, self.target.discrete_family(v))
        if parents != self.source.parents[self.node(v)] or any(x != sorted(x) for x in orders):
            raise StructureError(
                f"In {self.role}, the parents or states of the family of {self.target.name(v)} are "
                "in another order, which its kind cannot follow. Use one structure for both."
            )

    def reordered(self, array: Floats, axes: Iterable[int]) -> Floats:
        """Put states in the target's order. `axes` gives the node of each leading axis."""
        return array[np.ix_(*map(self.states, axes))]

    def table(self, array: Floats, v: int) -> Floats:
        """Convert a source's array over node v's discrete family to the target's axes and states.

        Any axes after those of the family stay as they are.
        """
        return self._over(array, v, self.target.discrete_family(v))

    def by_parents(self, array: Floats, v: int) -> Floats:
        """Do as `table` does, for an array with no axis for v, whose states must not move."""
        if v not in self.target.continuous and (codes := self.states(v)) != sorted(codes):
            self.require_same_order(v)
        return self._over(array, v, self.target.discrete_parents(v))

    def by_row(self, values: Floats | Flags, v: int) -> Floats:
        """Put one value for each row of the source's table in the order of the target's rows."""
        shape = self.source.shape(self.source.discrete_parents(self.node(v)))
        array = np.asarray(values, np.float64).reshape(shape)
        return self._over(array, v, self.target.discrete_parents(v)).ravel()

    def _over(self, array: Floats, v: int, members: list[int]) -> Floats:
        """Convert an array whose leading axes are these `members` of node v's family."""
        self.check_parents(v)
        source_family = [*self.source.discrete_parents(self.node(v)), self.node(v)]
        axes = [source_family.index(self.node(u)) for u in members]
        return self.reordered(array.transpose(*axes, *range(len(axes), array.ndim)), members)

    def _permutation(self, wanted: LabelIndex, offered: LabelIndex, what: str) -> list[int]:
        """Return where each wanted label is among the offered ones, which must be the same set."""
        matches = [offered.find(label) for label in wanted.labels]
        positions = [position for position in matches if position is not None]
        used = set(positions)
        if len(used) == len(wanted.labels) == len(offered.labels):
            return positions
        faults = []
        if missing := [x for x, match in zip(wanted.labels, matches, strict=True) if match is None]:
            faults.append(f"lacks {listed(missing)}")
        if extra := [x for position, x in enumerate(offered.labels) if position not in used]:
            faults.append(f"also has {listed(extra)}")
        fault = f"{self.role} {' and '.join(faults) or 'has fewer'}"
        raise StructureError(f"The {what} differ: {fault}. It must have {listed(wanted.labels)}.")


def with_powers_of(source: Graph, target: Graph) -> Graph:
    """Return the target, in which a node that lacks its power takes that of its namesake."""
    found = ((v, source.index.find(target.nodes[v])) for v in target.lacking_power)
    return target.with_powers({v: source.kinds[u].scale for v, u in found if u is not None})
