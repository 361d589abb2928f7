"""`Graph`: a structure as the package reads it, with numbered nodes.

Throughout the package, `v` and `u` are node numbers, and a *code* is the number of a state.
"""

import copy
import graphlib
import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import DataError, StructureError, advice, listed, nearest, shown
from bnlearn_params.graph.annotations import Annotations
from bnlearn_params.graph.bins import Bins
from bnlearn_params.graph.groups import Groups, common_states
from bnlearn_params.graph.kind import (
    Input,
    Kind,
    NumberInput,
    Table,
    kind_with_power,
    kind_within_step,
    lacks_power,
)
from bnlearn_params.graph.labels import Label, LabelIndex, code_type_for
from bnlearn_params.graph.notations import Edge
from bnlearn_params.graph.states import States
from bnlearn_params.graph.time import First, Previous
from bnlearn_params.graph.transforms import Transform, YeoJohnson

T = TypeVar("T")


class Graph:
    """A directed acyclic graph, with the states and the kind of each node.

    The function that builds a graph fills in `declared`, `to_bin` and `kinds`. After that the
    graph is never changed, since much is cached on it; `with_states` makes a copy.

    A *dynamic* graph has edges across time, and describes one time step. Its nodes are the user's,
    then a `Previous` for each node that the next step reads, and then a `First` for each node that
    reads the step before. For "[x|x(t-1)][y|x]":

        v   nodes[v]      parents[v]   sources[v]
        0   "x"           [2]          0
        1   "y"           [0]          1            width = 2
        2   Previous(x)   []           0
        3   First(x)      []           0

    A *static* node has one value for a whole sequence, so it needs neither. A graph that has one is
    dynamic too, even with no edge across time.

    A node's *table* has an axis for each discrete parent, in order, and then one for the node. A
    *row* of it is one configuration of those parents, numbered with the last changing fastest.

    Attributes
    ----------
    nodes
        The label of each node.
    edges
        The user's (parent, child) pairs, by label.
    index
        Finds a node's number from its label.
    parents
        The numbers of each node's parents, in the order in which the edges were given.
    order
        All node numbers, with parents before their children.
    declared
        Each node's states. None if the node is continuous, or its states are yet to be taken from
        data. The graph of a network has the states of all its discrete nodes.
    to_bin
        The `Bins` of the nodes whose cuts are yet to be learned. Their `declared` is None.
    kinds
        How each node depends on its parents.
    width
        The number of the user's nodes, which come first.
    sources
        The user's node that each node is or stands for, and whose states it has.
    static
        The static nodes. Their parents are static too.
    decisions
        The roots that someone chooses, as in an influence diagram. Their tables are never learned.
    annotations
        The titles and positions that the graph's file gave it.
    time_step
        The length of the time step that a fit's data had, if it was given: a number, or a text.
    ties
        The groups of nodes that a fit gives one set of parameters (`ties.py`). The graph of a
        `Structure` has none.
    same_states
        The groups of the user's nodes that must have the same states, because of those ties.
    """

    def __init__(self, nodes: Iterable[Label], edges: Iterable[Edge]) -> None:
        self.nodes = tuple(dict.fromkeys(nodes))
        self.edges = tuple(dict.fromkeys(edges))
        self.width = len(self.nodes)
        self.sources = list(range(self.width))
        self.index = LabelIndex(self.nodes)
        position = {node: v for v, node in enumerate(self.nodes)}
        self.parents: list[list[int]] = [[] for _ in self.nodes]
        for parent, child in self.edges:
            self.parents[position[child]].append(position[parent])
        try:
            self.order = topological_order(self.parents)
        except graphlib.CycleError as error:
            fault = f"The graph has a cycle: {' -> '.join(map(self.name, error.args[1]))}."
            raise StructureError(f"{fault} Remove one of these edges.") from None
        self.declared: list[States | None] = [None] * self.width
        self.to_bin: dict[int, Bins] = {}
        self.kinds: list[Kind] = [Table()] * self.width
        self.static: frozenset[int] = frozenset()
        self.decisions: frozenset[int] = frozenset()
        self.annotations = Annotations()
        self.time_step: float | str | None = None
        self.ties: Groups = ()
        self.same_states: Groups = ()
        self._derived: dict[object, Any] = {}  # each function's result has a type of its own

    def __getstate__(self) -> dict[str, object]:
        """Leave the caches out of copies and pickles. The class has each cached property's name."""
        fields = {name: value for name, value in vars(self).items() if name not in vars(Graph)}
        return fields | {"_derived": {}}

    def with_states(self, states: Mapping[int, States]) -> "Graph":
        """Return a copy in which some of the user's nodes, and their stand-ins, have new states."""
        states = dict(states)
        for group in self.same_states:  # a state that one column lacks is a state of its node too
            found = [v for v in group if v in states and v not in self.to_bin]
            if found and (common := common_states([states[v] for v in found])):
                states |= dict.fromkeys(found, common)
        result = copy.copy(self)
        result.declared = [states.get(u, self.declared[v]) for v, u in enumerate(self.sources)]
        result.to_bin = {v: bins for v, bins in self.to_bin.items() if v not in states}
        return result

    def with_powers(self, scales: Mapping[int, Transform | None]) -> "Graph":
        """Give some of the user's nodes, and their first steps, the `scales` that have a power."""
        learned = {v: scale for v, scale in scales.items() if isinstance(scale, YeoJohnson)}
        if not learned:
            return self
        result = copy.copy(self)
        result.kinds = [
            kind_with_power(kind, learned[u]) if u in learned else kind
            for u, kind in zip(self.sources, self.kinds, strict=True)
        ]
        return result

    def with_time_step(self, step: float | str | None) -> "Graph":
        if step == self.time_step:
            return self
        result = copy.copy(self)
        result.time_step = step
        return result

    def with_annotations(self, annotations: Annotations) -> "Graph":
        result = copy.copy(self)
        result.annotations = annotations
        return result

    def inherit(self, source: "Graph") -> None:
        """Give a graph that is being built the annotations and decisions of the one it is from."""
        self.annotations = source.annotations
        namesakes = (v for u in source.decisions for v in self.index.exact_matches(source.nodes[u]))
        self.decisions = frozenset(v for v in namesakes if type(self.kinds[v]) is Table)

    def derived(self, build: Callable[["Graph"], T]) -> T:
        """Return `build(self)`, computed once. Higher layers cache their work on a graph so."""
        if build not in self._derived:
            self._derived[build] = build(self)
        result: T = self._derived[build]
        return result

    def identity(self) -> Hashable:
        """Return a value that equal structures share, whatever the order of their nodes."""
        families = []
        for v, states in enumerate(self.declared):
            domain = self.to_bin.get(v) if states is None else (states.labels, states.given_ranges)
            families.append((self.nodes[v], self.parent_names(v), domain, self.kinds[v]))
        return frozenset(families), frozenset(self.nodes[v] for v in self.static)

    # Nodes

    @property
    def is_dynamic(self) -> bool:
        return self.width < len(self.nodes) or bool(self.static)

    @cached_property
    def continuous(self) -> frozenset[int]:
        return frozenset(v for v, kind in enumerate(self.kinds) if kind.is_continuous)

    @cached_property
    def transforms(self) -> dict[int, Transform]:
        """The known transform of each node that has one. Its stand-ins over time have it too."""
        return {v: x for v in self.continuous if (x := self.kinds[self.sources[v]].scale)}

    @cached_property
    def lacking_power(self) -> list[int]:
        """The user's nodes whose transform is yet to be learned from data."""
        return [v for v in sorted(self.continuous) if v < self.width and lacks_power(self.kinds[v])]

    def in_own_units(self, v: int, values: Floats) -> Floats:
        """Return numbers from `Rows` or an engine in the units of node v's column."""
        return self.transforms[v].inverse(values) if v in self.transforms else values

    def position(self, node: Label) -> int:
        """Return the number of the node that a user names, or refuse the name."""
        if (v := self.index.find(node)) is None:
            raise StructureError(f"There is no node {shown(node)}. {nearest(node, self.nodes)}")
        return v

    def positions(self, nodes: object) -> list[int]:
        """Return the numbers of a collection of nodes, or of one node."""
        if isinstance(nodes, str) or not isinstance(nodes, Iterable):
            return [self.position(nodes)]
        # A tuple may itself be a node's name, as ("x", 3) is in an unrolled network.
        return self.index.exact_matches(nodes) or [self.position(node) for node in nodes]

    def with_ancestors(self, nodes: set[int]) -> set[int]:
        """Return the nodes with all that they depend on, in any step of time."""
        found: set[int] = set()
        while nodes := set(self.with_first_steps(self.sources[v] for v in nodes)) - found:
            found |= nodes
            nodes = {u for v in nodes for u in self.parents[v]}
        return found

    def descendants(self, v: int) -> set[int]:
        """Return the nodes that depend on node v, within one step of time."""
        reached = {v}
        for u in self.order:
            if not reached.isdisjoint(self.parents[u]):
                reached.add(u)
        return reached - {v}

    def is_idle_decision(self, v: int) -> bool:
        """Whether node v is a decision that no node reads, in the same step of time or the next."""
        read = (self.sources[u] for parents in self.parents for u in parents)
        return v in self.decisions and v not in read

    def with_first_steps(self, nodes: Iterable[int]) -> list[int]:
        """Return the nodes, each followed by its `First` if it has one."""
        first_of = {self.sources[u]: [u] for u, x in enumerate(self.nodes) if isinstance(x, First)}
        return [u for v in nodes for u in (v, *first_of.get(v, ()))]

    def families_with(self, nodes: Collection[int]) -> list[int]:
        """Return the nodes whose family has one of the user's `nodes`, in whichever time step."""
        families = ([*parents, v] for v, parents in enumerate(self.parents))
        return [own[-1] for own in families if any(self.sources[u] in nodes for u in own)]

    def tied_with(self, v: int) -> tuple[int, ...]:
        """Return the nodes that are tied to node v, with v itself."""
        return self._tie_of.get(v, (v,))

    @cached_property
    def _tie_of(self) -> dict[int, tuple[int, ...]]:
        return {v: group for group in self.ties for v in group}

    def parent_names(self, v: int) -> tuple[Label, ...]:
        return tuple([self.nodes[u] for u in self.parents[v]])

    def discrete_parents(self, v: int) -> list[int]:
        return [u for u in self.parents[v] if u not in self.continuous]

    def continuous_parents(self, v: int) -> list[int]:
        return [u for u in self.parents[v] if u in self.continuous]

    def discrete_family(self, v: int) -> list[int]:
        """Return node v's discrete parents, and then v itself if it is discrete."""
        return [u for u in (*self.parents[v], v) if u not in self.continuous]

    # States

    def states(self, v: int) -> States:
        """Return node v's states, or raise an error that says why it has none."""
        if (states := self.declared[v]) is not None:
            return states
        if v in self.continuous:
            raise StructureError(f"{self.name(v)} is continuous, so it has no states.")
        remedy = how_to_declare(self.nodes[v])
        raise StructureError(f"The states of {self.name(v)} are not declared. {remedy}")

    def code(self, v: int, state: Label) -> int:
        """Return the code of the state of node v that a user names, or refuse the name."""
        if (code := self.states(v).find(state)) is None:
            fault = f"{shown(state)} is not a state of {self.name(v)}"
            raise DataError(f"{fault}; its states are {listed(self.states(v).labels)}.")
        return code

    def require_order(self, v: int, user: str) -> None:
        """Refuse states whose order is only alphabetical. `user` names what needs an order."""
        if not self.states(v).is_ordered:
            need = f"{user} needs the states of {self.name(v)} in order"
            remedy = f"{how_to_declare(self.nodes[v])} An ordered categorical does too."
            raise StructureError(f"{need}, and their order is not declared. {remedy}")

    @cached_property
    def undeclared(self) -> list[int]:
        """The user's discrete nodes that have no states yet, with those of `to_bin`."""
        stateless = (v for v in range(self.width) if self.declared[v] is None)
        return [v for v in stateless if v not in self.continuous]

    @cached_property
    def cards(self) -> list[int]:
        """Each node's cardinality: its number of states, or 1 if it is continuous."""
        nodes = range(len(self.nodes))
        return [1 if v in self.continuous else len(self.states(v).labels) for v in nodes]

    @cached_property
    def code_type(self) -> np.dtype[np.int8 | np.int32]:
        """The one type in which `Rows` holds the codes of all nodes."""
        return code_type_for(
            max((len(x.labels) for x in self.declared if x is not None), default=1)
        )

    @cached_property
    def codes_by_text(self) -> dict[Label, tuple[int, dict[Label, int]]]:
        """For each discrete node whose name is text: its number, and the code of each state.

        This is the fast path by which the evidence of a single query is read.
        """
        return {
            node: (v, {state: code for code, state in enumerate(states.labels)})
            for v, (node, states) in enumerate(zip(self.nodes, self.declared, strict=True))
            if isinstance(node, str) and states is not None
        }

    def shape(self, nodes: Iterable[int]) -> tuple[int, ...]:
        """Return the shape of an array that has an axis for each of these nodes."""
        return tuple([self.cards[u] for u in nodes])

    def table_shape(self, v: int) -> tuple[int, ...]:
        """Return the shape of the table of an all-discrete family: its parents, then node v."""
        return self.shape([*self.parents[v], v])

    def row_count(self, v: int) -> int:
        """Return the number of configurations of node v's discrete parents."""
        return math.prod(self.shape(self.discrete_parents(v)))

    def configuration(self, v: int, row: int) -> tuple[Label, ...]:
        """Return the states of node v's discrete parents in one row of its table."""
        parents = self.discrete_parents(v)
        codes = np.unravel_index(row, self.shape(parents))
        return tuple(self.states(u).labels[code] for u, code in zip(parents, codes, strict=True))

    # Labels for messages and results

    def name(self, v: int) -> str:
        """Return node v's name for a message, in quotes if it is text."""
        return shown(self.nodes[v])

    def title(self, v: int) -> str:
        """Return what a picture calls node v: its title in the file, or else its name."""
        node, source = self.nodes[v], self.nodes[self.sources[v]]
        if (title := self.annotations.titles.get(source)) is None:
            return str(node)
        return str(replace(node, node=title)) if isinstance(node, Previous | First) else title

    def name_on_scale(self, v: int) -> Label:
        """Return the label of a continuous node as a regression reads it, such as "log(x)"."""
        transform = self.transforms.get(v)
        return f"{transform.name}({self.nodes[v]})" if transform else self.nodes[v]

    def conditions(self, v: int, row: int, spell: Callable[[Label], str] = format) -> str:
        """Describe one row of node v's table for a result, as "a=x, b=y"."""
        pairs = zip(self.discrete_parents(v), self.configuration(v, row), strict=True)
        return ", ".join(f"{self.nodes[u]}={spell(state)}" for u, state in pairs)

    def given(self, v: int, row: int) -> str:
        """Describe one row of node v's table for a message, as " for a='x', b='y'" or ""."""
        conditions = self.conditions(v, row, shown)
        return f" for {conditions}" if conditions else ""

    def pandas_index(self, v: int) -> pd.Index:
        """Return node v's states as an index that the caller may rename."""
        index = self.states(v).pandas_index.view()
        index.name = self.nodes[v]
        return index

    def product_index(self, nodes: Iterable[int]) -> pd.MultiIndex:
        """Return every combination of the nodes' states, the last node changing fastest."""
        levels = [self.pandas_index(v) for v in nodes]
        codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
        names = [level.name for level in levels]
        return pd.MultiIndex(levels, list(codes), names=names, verify_integrity=False)

    def row_index(self, v: int) -> pd.Index | None:
        """Return an index for the rows of node v's table, or None if it has no discrete parents."""
        parents = self.discrete_parents(v)
        if len(parents) > 1:
            return self.product_index(parents)
        return self.pandas_index(parents[0]) if parents else None


def how_to_declare(node: Label) -> str:
    """Return the sentence that ends a message about a node's undeclared states."""
    how = advice(f"Structure(..., states={{{shown(node)}: [...]}})", f"--states {node}=a,b,c")
    return f"Declare them with {how}."


def topological_order(parents: Sequence[Sequence[int]]) -> list[int]:
    """Return the nodes with parents before their children, by Kahn's algorithm.

    A node is placed once all its parents are, which never happens on or below a cycle. See
    https://www.cruxible.dev/learn/algo14-topological-sort-kahn. `graphlib` takes eight times as
    long, so it only serves to name a cycle, in a `CycleError`.
    """
    in_degrees = [len(node_parents) for node_parents in parents]
    children: list[list[int]] = [[] for _ in parents]
    for v, node_parents in enumerate(parents):
        for u in node_parents:
            children[u].append(v)
    order = [v for v, count in enumerate(in_degrees) if count == 0]
    for u in order:  # the list is also the queue, and grows as it is read
        for v in children[u]:
            in_degrees[v] -= 1
            if in_degrees[v] == 0:
                order.append(v)
    if len(order) < len(parents):
        graphlib.TopologicalSorter(dict(enumerate(parents))).prepare()
    return order


def edges_within_step(edges: Iterable[Edge]) -> list[Edge]:
    return [edge for edge in edges if not isinstance(edge[0], Previous)]


def with_time(step: Graph, edges: Sequence[Edge]) -> Graph:
    """Return the dynamic graph of all `edges`, given the graph of those within a step."""
    read_later = {parent.node for parent, _ in edges if isinstance(parent, Previous)}
    reads_earlier = {child for parent, child in edges if isinstance(parent, Previous)}
    lagged = [v for v, node in enumerate(step.nodes) if node in read_later]
    firsts = [v for v, node in enumerate(step.nodes) if node in reads_earlier]
    added = [Previous(step.nodes[v]) for v in lagged] + [First(step.nodes[v]) for v in firsts]
    # A `First` has just the parents that its node has within a step.
    first_edges = [(name, First(step.nodes[v])) for v in firsts for name in step.parent_names(v)]
    graph = Graph([*step.nodes, *added], [*edges, *first_edges])
    graph.edges = tuple(dict.fromkeys(edges))
    graph.width = step.width
    graph.to_bin = step.to_bin
    graph.sources = [*step.sources, *lagged, *firsts]
    graph.declared = [step.declared[v] for v in graph.sources]
    inputs = [NumberInput() if v in step.continuous else Input() for v in lagged]
    graph.kinds = [*step.kinds, *inputs, *(step.kinds[v] for v in firsts)]
    return graph


def first_step(graph: Graph) -> Graph:
    """Return the user's nodes with the edges that lie within a step. It undoes `with_time`."""
    if not graph.is_dynamic:
        return graph
    step = Graph(graph.nodes[: graph.width], edges_within_step(graph.edges))
    step.declared = graph.declared[: graph.width]
    step.kinds = [kind_within_step(kind) for kind in graph.kinds[: graph.width]]
    step.to_bin, step.same_states = graph.to_bin, graph.same_states
    step.inherit(graph)
    return step


def require_no_time(graph: Graph) -> None:
    if graph.is_dynamic:
        raise StructureError(
            "This needs a network that is not over time. Use network.initial for the first "
            "step, or unroll(network, steps), or predict from Sequences."
        )
