"""`Network`, the public value that holds a structure with the parameters of every node.

Inside the package a network is a `Joint`. `joint_of` unwraps one, and `network_of` wraps one.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bnlearn_params import markup
from bnlearn_params.errors import BayesNetError, StructureError, listed, shown
from bnlearn_params.graph.graph import first_step
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import Structure, StructureLike, graph_of, structure_of
from bnlearn_params.graph.time import First, Previous
from bnlearn_params.model.assembly import Joint, assembly_of
from bnlearn_params.model.knowledge import Knowledge, learned_parameters
from bnlearn_params.nodes.table.checks import by_position
from bnlearn_params.nodes.table.cpt import CPT
from bnlearn_params.nodes.views import CPD

ByNode = Mapping[Any, object]
"""A user's {node: value}. Keys are labels, but `Mapping[Label, …]` would not take a str's dict."""


class Network:
    """A Bayesian network: a structure, and each node's distribution given its parents.

    A network never changes. Two are equal when their structures and parameters are, whatever the
    order of their nodes and however they were made.

    Parameters
    ----------
    structure : Structure, Network or edges
        The graph. It must declare the states of every discrete node.
    tables : mapping
        For each node, an array whose axes are its parents in order, then the node. A row within
        0.01 of summing to 1 is rescaled. A node of another kind has the dict of its parameters
        instead, as its class in `kinds` describes.
    initial : mapping, optional
        The same for the first step of a sequence, for each node that has a `previous` parent. Such
        an entry leaves those parents out.

    Raises
    ------
    StructureError
        If an entry is missing, has the wrong shape or is not a distribution.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> states = {"rain": ["no", "yes"], "wet": ["no", "yes"]}
    >>> structure = bp.Structure([("rain", "wet")], states=states)
    >>> network = bp.Network(structure, {"rain": [0.8, 0.2], "wet": [[0.9, 0.1], [0.2, 0.8]]})
    >>> network
    <Network: 2 nodes, 1 edge, 3 free parameters>
    >>> bp.query(network, "rain", {"wet": "yes"}).round(3).to_dict()
    {'no': 0.333, 'yes': 0.667}
    """

    def __init__(
        self, structure: StructureLike, tables: ByNode, *, initial: ByNode | None = None
    ) -> None:
        graph = graph_of(structure)
        # The graph has the user's nodes, then the `Previous` ones, and then the `First` ones.
        entries = by_position(graph, tables, "a table", range(graph.width))
        firsts = [graph.sources[v] for v, node in enumerate(graph.nodes) if isinstance(node, First)]
        for node in initial or ():
            if graph.position(node) not in firsts:
                raise StructureError(
                    f"{shown(node)} has no previous parent, so it takes no initial entry."
                )
        entries += [None for node in graph.nodes if isinstance(node, Previous)]
        entries += by_position(graph, initial or {}, "its first step in initial=", firsts)
        self._joint = Joint(graph, assembly_of(graph).read(entries))

    @property
    def initial(self) -> "Network":
        """The plain network of the first step; a network with no time is its own."""
        graph, theta = self._joint.graph, self._joint.theta
        if not graph.is_dynamic:
            return self
        step = graph.derived(first_step)
        entries = []
        for v, node in enumerate(step.nodes):
            # A node with no previous parent has the same parameters in every step.
            [holder] = graph.index.exact_matches(First(node)) or [v]
            entries.append(self._joint.assembly.entry(theta, holder))
        return network_of(Joint(step, assembly_of(step).read(entries)))

    @property
    def structure(self) -> Structure:
        """The graph, with the nodes' states and kinds. It has none of a fit's constraints."""
        return structure_of(self._joint.graph)

    @property
    def nodes(self) -> tuple[Label, ...]:
        """The names of the nodes, in the structure's order."""
        return self.structure.nodes

    def parents(self, node: Label) -> tuple[Label, ...]:
        """Return a node's parents.

        Parameters
        ----------
        node : label
            The node's name.

        Returns
        -------
        tuple of labels
            The parents, in the order of the axes of the node's table.
        """
        return self.structure.parents(node)

    def states(self, node: Label) -> tuple[Label, ...]:
        """Return a node's states.

        Parameters
        ----------
        node : label
            The node's name.

        Returns
        -------
        tuple of labels
            The states, in the order that tables have them. A continuous node has none.
        """
        return self.structure.states(node) or ()

    def cpt(self, node: Label) -> CPT:
        """Return P(node | parents) as a full table.

        Parameters
        ----------
        node : label
            A discrete node of any kind, whose parents are all discrete.

        Returns
        -------
        CPT
            The table. Its `values` have the axes of the parents in order, then the node.

        Raises
        ------
        StructureError
            If the node or a parent is continuous. Use `cpd` then.
        """
        joint = self._joint
        v = joint.graph.position(node)
        return CPT(joint.graph, v, joint.assembly.table(joint.theta, v))

    def cpd(self, node: Label) -> CPD:
        """Return a node's distribution given its parents, in the parameters of its kind.

        Parameters
        ----------
        node : label
            The node's name.

        Returns
        -------
        CPD
            A view whose `parameters` are, for example, a Gaussian's intercept, coefficients and sd.
        """
        v = self._joint.graph.position(node)
        model, theta = self._joint.assembly.local(self._joint.theta, v)
        return CPD(model, v, theta)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Network) or self.structure != other.structure:
            return False
        ours, theirs = self._joint.untied(), other._joint
        aligned = ours.assembly.aligned(theirs.theta, theirs.graph, "the other network")
        return np.array_equal(ours.theta, aligned)

    def __hash__(self) -> int:
        return hash(self.structure)

    def _knowledge(self) -> Knowledge | None:
        """Return what keeps some parameters from counting as free. Only a fit has that."""
        return None

    def _summary(self) -> str:
        summary = f"{type(self).__name__}: {size_of(self._joint, self._knowledge())}"
        unset = listed((self._joint.graph.nodes[v] for v in self._joint.unset), 4)
        return f"{summary}; not filled in: {unset}" if unset else summary

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def _repr_html_(self) -> str:
        return markup.structure_table(self._joint.graph, self._summary())


def joint_of(value: object, name: str = "network") -> Joint:
    """Return what is inside a user's network, or refuse something else as the argument `name`."""
    if not isinstance(value, Network):
        raise BayesNetError(
            f"{name} must be a Network, with tables, not a {type(value).__name__}. "
            "Get one from load, fit or from_pgmpy, or as the `mean` of posterior draws."
        )
    return value._joint


def network_of(joint: Joint) -> Network:
    """Wrap parameters that are known to be valid, with none of the constructor's checks."""
    network = Network.__new__(Network)
    network._joint = joint
    return network


def size_of(joint: Joint, knowledge: Knowledge | None) -> str:
    """Describe a network by its numbers of nodes, of edges and of parameters left to learn."""
    graph, free = joint.graph, learned_parameters(joint.assembly, knowledge)
    edges = sum(map(len, graph.parents[: graph.width]))
    counts = (str(graph.width), "node"), (str(edges), "edge"), (f"{free:,}", "free parameter")
    return ", ".join(f"{count} {noun}{'s' * (count != '1')}" for count, noun in counts)


def summary_of(network: Network) -> str:
    """Return the line that a network prints as, without its angle brackets."""
    return network._summary()
