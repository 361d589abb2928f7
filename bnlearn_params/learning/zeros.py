"""Structural zeros: the constraint that keeps them, and finding them in a network by name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.errors import StructureError
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import Table
from bnlearn_params.graph.states import States
from bnlearn_params.graph.ties import require_same_form
from bnlearn_params.graph.time import source_of
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.draws import as_network
from bnlearn_params.model.knowledge import Knowledge, Places, fixed_places
from bnlearn_params.model.network import joint_of
from bnlearn_params.model.posterior import Model
from bnlearn_params.nodes.noisy_max.model import NoisyMax

_ROLE = "the network of Zeros"


@dataclass(frozen=True)
class Zeros:
    """Keep at zero every probability that is zero in a given network.

    These are structural zeros: no prior raises them, they have no uncertainty, and AIC and BIC do
    not count them as parameters. Over time, the zeros of the first step are kept too. The network's
    other probabilities are ignored.

    A row of data that contradicts a zero gives a warning. Its missing values are not filled in, so
    it informs a node only if that node and all its parents are observed.

    Parameters
    ----------
    network : Network or PosteriorDraws
        It is matched by the names of nodes, parents and states, and need not have every node. A
        node with a zero must be a table, or be noisy-MAX in both networks, whose leak and links
        then keep their zeros. If the structure does not declare the states of such a node or of its
        parents, they are taken from this network.

    Examples
    --------
    A machine never mends itself, however the prior smooths the rest:

    >>> import bnlearn_params as bp
    >>> structure = bp.Structure("[state|state(t-1)]", states={"state": ["good", "worn"]})
    >>> wear = bp.Network(structure, {"state": [[0.5, 0.5], [0, 1]]}, initial={"state": [1, 0]})
    >>> log = bp.Sequences({"state": ["good", "good", "good", "worn", "worn"]})
    >>> prior, zeros = bp.priors.Symmetric(1), bp.constraints.Zeros(wear)
    >>> bp.fit(structure, log, prior=prior, constraints=[zeros]).cpt("state").values.tolist()
    [[0.6, 0.4], [0.0, 1.0]]
    """

    network: Model

    def __post_init__(self) -> None:
        object.__setattr__(self, "network", as_network(self.network))

    def __repr__(self) -> str:
        return f"Zeros({self.network!r})"


def _nodes_with_zeros(joint: Joint) -> Iterator[int]:
    """Yield the nodes that hold something impossible. An absent cause's link does not count."""
    assembly = joint.assembly
    for v in range(len(joint.graph.nodes)):
        model, own = assembly.local(joint.theta, v)
        if isinstance(joint.graph.kinds[v], NoisyMax):
            if model.parameters_left(own == 0) < model.free_parameters:
                yield v
        elif assembly.is_table(v) and not model.table(own, v).all():
            yield v


def with_states_of_zeros(graph: Graph, zeros: Sequence[Zeros]) -> Graph:
    """Declare the states of the families that have zeros, as the data may well lack some."""
    states = {}
    for joint in (joint_of(own.network) for own in zeros):
        theirs = joint.graph
        for u in {x for v in _nodes_with_zeros(joint) for x in (*theirs.parents[v], v)}:
            v = graph.index.find(source_of(theirs.nodes[u]))
            if v in graph.undeclared and v not in graph.to_bin:
                states[v] = theirs.states(u)
    return graph.with_states(states) if states else graph


def impossible_places(graph: Graph, zeros: Sequence[Zeros]) -> Places:
    """Return the places of the zeros in each node's parameters. Tied nodes pool theirs."""
    by_tie: dict[tuple[int, ...], Flags] = {}
    for joint in (joint_of(own.network) for own in zeros):
        alignment = Alignment(joint.graph, graph, _ROLE, whole=False)
        for u in _nodes_with_zeros(joint):
            if (v := graph.index.find(joint.graph.nodes[u])) is None:
                raise StructureError(
                    f"{joint.graph.name(u)} has zeros in {_ROLE}, but is not in the structure."
                )
            group = graph.tied_with(v)
            require_same_form(graph, group[0], v)
            by_tie[group] = by_tie.get(group, np.False_) | (_aligned(joint, alignment, v) == 0)
    for group, is_zero in by_tie.items():
        if is_zero.reshape(-1, len(graph.states(group[0]).labels)).all(axis=1).any():
            raise StructureError(
                f"The zeros of {graph.name(group[0])}, with those of any node that it is tied to, "
                "leave no state possible in one of its rows."
            )
    places = ((v, np.flatnonzero(is_zero)) for group, is_zero in by_tie.items() for v in group)
    return tuple(sorted((v, tuple(own.tolist())) for v, own in places if len(own)))


def _aligned(joint: Joint, alignment: Alignment, v: int) -> Floats:
    """Return the network's probabilities for node v, laid out as that node's parameters are."""
    graph, u = alignment.target, alignment.node(v)
    if type(graph.kinds[v]) is Table:
        return alignment.table(joint.assembly.table(joint.theta, u), v).ravel()
    kind = graph.kinds[v]
    if not isinstance(kind, NoisyMax) or not isinstance(joint.graph.kinds[u], NoisyMax):
        raise StructureError(
            f"{graph.name(v)} is a {kind}, which cannot keep the zeros of a "
            f"{joint.graph.kinds[u]}. Make it a table, or leave it out of {_ROLE}."
        )
    # A model needs every node's states, and those outside its family may yet come from the data.
    others = set(graph.undeclared) - {graph.sources[x] for x in (*graph.parents[v], v)}
    declared = graph.with_states(dict.fromkeys(others, States([0], False)))
    notation = kind.local_model(declared, v).notation(v)
    return notation.read(notation.realigned(joint.assembly.entry(joint.theta, u), alignment))


def require_fixed_zeros(joint: Joint, knowledge: Knowledge) -> None:
    """Refuse a fixed parameter that holds possible what `Zeros` rules out."""
    assembly = joint.assembly
    kept = joint.theta * fixed_places(assembly, knowledge)
    for v, places in knowledge.impossible:
        if kept[assembly.part(v)][list(places)].any():
            raise StructureError(
                f"{joint.graph.name(v)} is fixed, but lacks a zero that Zeros or Absorbing asks "
                "for. Leave it out of one of them."
            )
