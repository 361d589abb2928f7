"""What was known of θ before the data, and so how many parameters were left to learn."""

from collections.abc import Collection
from typing import Protocol

import numpy as np

from bnlearn_params.arrays import Flags
from bnlearn_params.model.assembly import Assembly
from bnlearn_params.nodes.table.constrained import cells_ruled_out, regions_of
from bnlearn_params.nodes.table.constraints import Constraint

Places = tuple[tuple[int, tuple[int, ...]], ...]
"""Pairs of a node and some places among its own parameters."""
FixedEntries = tuple[tuple[int, tuple[str, ...]], ...]
"""Pairs of a node and the names of some of its `parameters`."""


class Knowledge(Protocol):
    """The choices that θ was learned with, as a fit and posterior draws both keep them.

    Ties are in the graph. What is said here of one tied node is said of the others too.
    """

    @property
    def fixed(self) -> tuple[int, ...]:
        """The nodes that are kept whole."""

    @property
    def fixed_entries(self) -> FixedEntries:
        """The nodes that are kept in part."""

    @property
    def impossible(self) -> Places:
        """The structural zeros."""

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        """The bounds and orders on tables."""


def marked(assembly: Assembly, places: Places) -> Flags:
    """Mark some nodes' places in the whole of θ."""
    marks = np.zeros(assembly.size, np.bool_)
    for v, own in places:
        marks[assembly.part(v)][list(own)] = True
    return marks


def marked_entries(assembly: Assembly, entries: FixedEntries) -> Flags:
    """Mark the places of some nodes' entries in the whole of θ."""
    marks = np.zeros(assembly.size, np.bool_)
    for v, names in entries:
        marks[assembly.part(v)] |= assembly.model_of(v).notation(v).places_of(names)
    return marks


def fixed_places(assembly: Assembly, knowledge: Knowledge) -> Flags:
    """Mark all that keeps its given value in θ, as a whole node or as an entry."""
    marks = marked_entries(assembly, knowledge.fixed_entries)
    for v in knowledge.fixed:
        marks[assembly.part(v)] = True
    return marks


def learned_parameters(
    assembly: Assembly, knowledge: Knowledge | None = None, nodes: Collection[int] | None = None
) -> int:
    """Return the free parameters of some nodes, or of all, as AIC and BIC count them.

    Shared ones count once. Those that are fixed, or held at zero, do not count. Any other bound
    takes away no dimension.
    """
    is_known = np.zeros(assembly.size, np.bool_)
    if knowledge:
        is_known, layout = marked(assembly, knowledge.impossible), assembly.tables.layout
        regions = regions_of(layout, knowledge.constraints, is_known[: layout.size])
        is_known[: layout.size] = cells_ruled_out(layout, regions, is_known[: layout.size])
        is_known |= fixed_places(assembly, knowledge)
    for v in assembly.graph.decisions:
        is_known[assembly.part(v)] = True
    if nodes is not None:
        chosen = {u for v in nodes for u in assembly.sharers_of(v)}
        for v in set(range(len(assembly.graph.nodes))) - chosen:
            is_known[assembly.part(v)] = True
    parts = zip(assembly.models, assembly.parts, strict=True)
    return sum(model.parameters_left(is_known[part]) for model, part in parts)
