"""`Structure`: the public face of a `Graph`, and the checks on what users build one from."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Protocol, TypeAlias

from bnlearn_params.errors import StructureError, shown
from bnlearn_params.graph.bins import Bins, binned_states
from bnlearn_params.graph.graph import Graph, edges_within_step, first_step, with_time
from bnlearn_params.graph.kind import Kind, checked_kind, kind_within_step
from bnlearn_params.graph.labels import ByLabel, Label, plain
from bnlearn_params.graph.notations import WrittenGraph, read_graph
from bnlearn_params.graph.states import States, check_labels, checked_labels
from bnlearn_params.graph.ties import untied
from bnlearn_params.graph.time import First, Previous, source_of

if TYPE_CHECKING:
    import networkx as nx

KINDS_BY_MODEL: dict[str, Kind] = {}
"""The kind of the nodes of another library's model, by the name of its class.

The kinds lie above this layer, so `integrations` fills it in.
"""


class Structure:
    """A directed acyclic graph whose nodes may have declared states and kinds.

    A structure has no parameters, and cannot be changed. Two are equal if they have the same
    nodes, in any order, with the same states and kinds, and the same parents in the same order.

    Parameters
    ----------
    edges : list of pairs, str, networkx.DiGraph, pgmpy model, Structure or Network
        The (parent, child) pairs, a model string such as ``"[A][B][C|A:B]"``, or a graph to add
        to. Parents keep the order given, which is that of the axes of their child's table. A
        parent ``previous(node)``, or ``node(t-1)`` in a model string, is that node one time step
        earlier.
    nodes : list of labels, optional
        More nodes, such as those with no edges. They come first in the order of the nodes.
    states : mapping, optional
        A list of states, or `Bins`, for some or all discrete nodes. Fitting takes the states of
        the others from the data.
    kinds : mapping, optional
        A kind from `bnlearn_params.kinds` for some or all nodes. The others keep the kind that
        they have in `edges`, and by default are tables. Those of pgmpy's linear Gaussian network
        are Gaussian.
    static : list of labels, optional
        Nodes that do not change over time, such as a patient's sex or treatment arm. The value
        may be given in any of a subject's rows, or be missing in all, and counts as one case for
        each subject. The parents of a static node must be static too. A structure with static
        nodes is one over time, so its data must be `Sequences`.

    Raises
    ------
    StructureError
        If the graph has a cycle or no nodes, `states` or `kinds` name an unknown node, or a node
        has a continuous parent that its kind cannot take, or `terms` that do not fit its parents,
        or a static node has a parent that is not static.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> edges = [("rain", "wet"), ("sprinkler", "wet")]
    >>> structure = bp.Structure(edges, states={"wet": ["no", "yes"]})
    >>> structure.parents("wet")
    ('rain', 'sprinkler')
    >>> structure.states("wet")
    ('no', 'yes')
    >>> bp.Structure(edges) == bp.Structure("[rain][sprinkler][wet|rain:sprinkler]")
    True
    """

    def __init__(
        self,
        edges: "StructureLike",
        *,
        nodes: Iterable[Label] = (),
        states: ByLabel[Iterable[Label] | Bins | States] | None = None,
        kinds: ByLabel[Kind] | None = None,
        static: Iterable[Label] = (),
    ) -> None:
        written = _written(edges)
        if isinstance(nodes, str):
            raise StructureError(f"nodes is a list of names; write [{shown(nodes)}].")
        if not isinstance(states, Mapping | None):
            raise StructureError("states maps each node to its list of states.")
        if not isinstance(kinds, Mapping | None):
            raise StructureError("kinds maps each node to its kind, such as kinds.Gaussian().")
        states, kinds = states or {}, kinds or {}

        # Build the graph of one time step. Edges across time are added last.
        names = _node_names(nodes, written) or list(map(plain, chain(states, kinds)))
        check_labels(names, "A node's name")
        if not names:
            raise StructureError("The structure has no nodes; give edges or nodes=[...].")
        graph = Graph(names, edges_within_step(written.edges))

        # Kinds come before states, since they decide which nodes can have states. In both, the
        # arguments override what `edges` brought along.
        classes = [base.__name__ for base in type(edges).__mro__]
        if implied := [KINDS_BY_MODEL[name] for name in classes if name in KINDS_BY_MODEL]:
            for v in set(map(graph.position, written.nodes)) - set(map(graph.position, states)):
                graph.kinds[v] = implied[0]
        for node, kind in chain(written.kinds.items(), kinds.items()):
            _declare_kind(graph, node, kind)
        for node, inherited in written.states.items():
            if graph.position(node) not in graph.continuous:
                _declare_states(graph, node, inherited)
        for node, declaration in states.items():
            _declare_states(graph, node, declaration)

        is_dynamic = any(isinstance(parent, Previous) for parent, _ in written.edges)
        self._graph = with_time(graph, written.edges) if is_dynamic else graph
        _declare_static(self._graph, written.static, static)
        _check_continuous_parents(self._graph)
        _settle_kinds(self._graph)
        if isinstance(source := getattr(edges, "structure", edges), Structure):
            self._graph.inherit(source._graph)

    @property
    def nodes(self) -> tuple[Label, ...]:
        """The names of the nodes, in the order in which they were first given."""
        return self._graph.nodes[: self._graph.width]

    @property
    def edges(self) -> tuple[tuple[Label, Label], ...]:
        """The (parent, child) pairs."""
        return self._graph.edges

    @property
    def static(self) -> tuple[Label, ...]:
        """The nodes that have one value for each sequence."""
        return tuple(self._graph.nodes[v] for v in sorted(self._graph.static))

    @property
    def decisions(self) -> tuple[Label, ...]:
        """The decision nodes of an influence diagram that was loaded with ``partial=True``.

        They have no parents. Their values come from the data, and their tables are not learned.
        """
        return tuple(self._graph.nodes[v] for v in sorted(self._graph.decisions))

    def parents(self, node: Label) -> tuple[Label, ...]:
        """Return a node's parents.

        Parameters
        ----------
        node : label
            The node's name.

        Returns
        -------
        tuple of labels
            The parents, in the order in which their edges were given.
        """
        return self._graph.parent_names(self._graph.position(node))

    def states(self, node: Label) -> tuple[Label, ...] | None:
        """Return a node's states.

        Parameters
        ----------
        node : label
            The node's name.

        Returns
        -------
        tuple of labels or None
            The states in order. None if the node is continuous, or if its states or cuts are yet
            to be taken from data.
        """
        states = self._graph.declared[self._graph.position(node)]
        return None if states is None else states.labels

    def kind(self, node: Label) -> Kind:
        """Return how a node depends on its parents.

        Parameters
        ----------
        node : label
            The node's name.

        Returns
        -------
        Kind
            One of `bnlearn_params.kinds`, by default ``Table()``.
        """
        return self._graph.kinds[self._graph.position(node)]

    def to_networkx(self) -> "nx.DiGraph":
        """Return the graph for networkx, which must be installed.

        Returns
        -------
        networkx.DiGraph
            A new graph. Declared states are the node attribute ``"states"``.
        """
        import networkx as nx

        graph = nx.DiGraph()
        for node in self.nodes:
            states = self.states(node)
            graph.add_node(node, **({} if states is None else {"states": states}))
        graph.add_edges_from(self.edges)
        return graph

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._graph.identity() == other._graph.identity()

    def __hash__(self) -> int:
        return hash(self._graph.identity())

    def __repr__(self) -> str:
        return f"<Structure: {len(self.nodes)} nodes, {len(self.edges)} edges>"


class HasStructure(Protocol):
    """A value of a higher layer that has a structure, such as a `Network`."""

    @property
    def structure(self) -> Structure: ...


StructureLike: TypeAlias = Structure | HasStructure | str | Iterable[object]
"""What `structure=` accepts. An iterable is a list of edges, a networkx graph or a pgmpy model."""


def graph_of(source: StructureLike) -> Graph:
    """Return the graph of a network, of a structure, or of anything that `Structure` takes."""
    source = getattr(source, "structure", source)
    return (source if isinstance(source, Structure) else Structure(source))._graph


def structure_of(graph: Graph) -> Structure:
    """Return the public value that wraps a graph. It is the same object on every call.

    Ties are a choice of one fit, as its other constraints are, so a structure has none.
    """
    return untied(graph).derived(_wrapped)


def _wrapped(graph: Graph) -> Structure:
    structure = Structure.__new__(Structure)
    structure._graph = graph
    return structure


def _written(source: StructureLike) -> WrittenGraph:
    """Read any notation, or take an existing structure apart so that more can be added to it."""
    source = getattr(source, "structure", source)
    if not isinstance(source, Structure):
        return read_graph(source)
    graph = first_step(source._graph)
    declarations = (graph.to_bin.get(v, declared) for v, declared in enumerate(graph.declared))
    states = {node: x for node, x in zip(graph.nodes, declarations, strict=True) if x is not None}
    kinds = dict(zip(graph.nodes, source._graph.kinds, strict=False))
    return WrittenGraph(list(graph.nodes), list(source.edges), states, kinds, source.static)


def _node_names(nodes: Iterable[Label], written: WrittenGraph) -> list[Label]:
    """Return the names of the user's nodes, with repeats."""
    names = list(chain(map(plain, nodes), written.nodes, *written.edges))
    across_time = [edge for edge in written.edges if Previous in map(type, edge)]
    for edge in across_time:
        if isinstance(edge[1], Previous):
            raise StructureError(f"previous(node) can only be a parent, unlike in {shown(edge)}.")
    return list(map(source_of, names)) if across_time else names


def _declare_kind(graph: Graph, node: Label, kind: object) -> None:
    if not isinstance(kind, Kind) or type(kind) is Kind:
        rule = "must be one of bnlearn_params.kinds, with its brackets, such as kinds.Gaussian()"
        raise StructureError(f"The kind of {shown(node)} {rule}; not {shown(kind)}.")
    graph.kinds[graph.position(node)] = kind


def _declare_static(graph: Graph, inherited: Iterable[Label], names: Iterable[Label]) -> None:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise StructureError(f"static is a list of names; write [{shown(names)}].")
    graph.static = frozenset(graph.sources[graph.position(x)] for x in chain(inherited, names))
    for x, v in enumerate(graph.sources):
        if v in graph.static and isinstance(graph.nodes[x], Previous):
            raise StructureError(
                f"{graph.name(v)} is static, so it has no last step. Leave out any edge from "
                f"{graph.nodes[x]} to itself, and let any other start at {graph.name(v)}."
            )
    for v in sorted(graph.static):
        if changing := [u for u in graph.parents[v] if u not in graph.static]:
            raise StructureError(
                f"{graph.name(v)} is static, but its parent {graph.name(changing[0])} changes over "
                "time. Make that static too, or reverse the edge. For its value at entry, add a "
                "static node that holds it."
            )


def _check_continuous_parents(graph: Graph) -> None:
    for v, kind in enumerate(graph.kinds):
        if graph.continuous and not kind.takes_numbers and (parents := graph.continuous_parents(v)):
            raise StructureError(
                f"{graph.name(v)} has the continuous parent {graph.name(parents[0])}, which its "
                "kind cannot take. Make it kinds.Logistic() or kinds.Gaussian(), or give the "
                "parent Bins."
            )


def _settle_kinds(graph: Graph) -> None:
    """Check each kind against its node's parents. A first step then takes it from its node."""
    for v, u in enumerate(graph.sources):
        if u == v:
            graph.kinds[v] = checked_kind(graph.kinds[v], graph, v)
        elif isinstance(graph.nodes[v], First):
            graph.kinds[v] = kind_within_step(graph.kinds[u])


def _declare_states(graph: Graph, node: Label, states: States | Bins | Iterable[Label]) -> None:
    """Give states to a node of a graph that is being built, in place of any that it has."""
    v = graph.position(node)
    if v in graph.continuous:
        raise StructureError(f"{shown(node)} is continuous, so it cannot have states or bins.")
    graph.to_bin.pop(v, None)
    if isinstance(states, States):
        graph.declared[v] = states
    elif not isinstance(states, Bins):
        graph.declared[v] = States(checked_labels(node, states))
    elif isinstance(states.bins, int):
        graph.declared[v] = None
        graph.to_bin[v] = states
    else:
        graph.declared[v] = binned_states(states.bins, states.closed, states.labels)
