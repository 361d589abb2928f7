"""A structure with one probability table per node."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bnlearn_params.errors import BayesNetError
from bnlearn_params.graph.alignment import aligned
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Flags, Floats
from bnlearn_params.graph.structure import Structure, as_structure
from bnlearn_params.model import html
from bnlearn_params.model.cpt import CPT
from bnlearn_params.model.tables import as_probabilities, flattened


class Network:
    """A discrete Bayesian network.

    `structure` must declare every node's states. `tables` maps each node to an array whose axes
    are its parents in order, then the node. Rows within 0.01 of summing to 1 are rescaled.
    """

    def __init__(self, structure: Any, tables: Mapping[Any, Any]) -> None:
        self._structure = as_structure(structure)
        flat = flattened(self._structure, tables, "a table")
        self._theta = as_probabilities(self._structure, flat)

    @staticmethod
    def _from_flat(structure: Structure, theta: Floats) -> "Network":
        """Wrap flat tables that are known to be valid."""
        network = Network.__new__(Network)
        network._structure, network._theta = structure, theta
        return network

    @property
    def structure(self) -> Structure:
        return self._structure

    @property
    def nodes(self) -> tuple[Label, ...]:
        return self._structure.nodes

    def parents(self, node: Label) -> tuple[Label, ...]:
        return self._structure.parents(node)

    def states(self, node: Label) -> tuple[Label, ...]:
        return self._structure._state_index(self._structure._position(node)).labels

    def cpt(self, node: Label) -> CPT:
        """Return P(node | parents)."""
        v = self._structure._position(node)
        return CPT(self._structure, v, self._structure._layout.table(self._theta, v))

    @cached_property
    def _has_zeros(self) -> Flags:
        """Per node: whether its table can make evidence impossible."""
        return np.logical_or.reduceat(self._theta == 0, self._structure._layout.offsets[:-1])

    @cached_property
    def _known_margins(self) -> dict[int, Floats]:
        """P(node) with no evidence, for the nodes that have been asked about."""
        return {}

    def __eq__(self, other: object) -> bool:
        """Networks are equal when their structures and tables are, however they were made."""
        if not isinstance(other, Network) or self._structure != other._structure:
            return False
        theirs = aligned(other._theta, other._structure, self._structure, "the other network")
        return np.array_equal(self._theta, theirs)

    def __hash__(self) -> int:
        return hash(self._structure)

    def _summary(self) -> str:
        layout = self._structure._layout
        return (
            f"{type(self).__name__}: {len(self.nodes)} nodes, {len(self._structure.edges)} edges, "
            f"{layout.size - layout.first_rows[-1]:,} free parameters"
        )

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def _repr_html_(self) -> str:
        return html.structure_table(self._structure, self._summary())


def require_network(value: object, name: str = "network") -> Network:
    if not isinstance(value, Network):
        raise BayesNetError(
            f"{name} must be a Network, with tables, not a {type(value).__name__}. "
            "Get one from load, fit or from_pgmpy."
        )
    return value
