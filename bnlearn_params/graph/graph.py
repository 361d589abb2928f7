"""A structure as the package sees it: nodes by position, with their parents, states and kinds."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from bnlearn_params.errors import DataError, StructureError, advice, listed, nearest, shown
from bnlearn_params.graph.bins import Bins
from bnlearn_params.graph.kind import Input, Kind, NumberInput, Table
from bnlearn_params.graph.labels import Label, LabelIndex
from bnlearn_params.graph.states import States
from bnlearn_params.graph.time import First, Previous

T = TypeVar("T")
_DEFINING = (
    "nodes",
    "edges",
    "index",
    "parents",
    "order",
    "declared",
    "to_bin",
    "kinds",
    "width",
    "sources",
)


class Graph:
    """A directed acyclic graph. `declared[v]` is None until node v's states are known.

    `to_bin` holds the nodes whose cuts are still to be learned. A continuous node has no states,
    and counts as having one wherever a number of states is needed. The user's nodes are the first
    `width`. Any others are those of `graph.time`, and node v has the states of `sources[v]`.
    """

    def __init__(self, nodes: Iterable[Label], edges: Iterable[tuple[Label, Label]]) -> None:
        self.nodes, self.edges = tuple(dict.fromkeys(nodes)), tuple(dict.fromkeys(edges))
        self.width, self.sources = len(self.nodes), list(range(len(self.nodes)))
        self.index = LabelIndex(self.nodes)
        position = {node: v for v, node in enumerate(self.nodes)}
        self.parents: list[list[int]] = [[] for _ in self.nodes]
        for parent, child in self.edges:
            self.parents[position[child]].append(position[parent])
        self.order = self._topological_order()
        self.declared: list[States | None] = [None] * len(self.nodes)
        self.to_bin: dict[int, Bins] = {}
        self.kinds: list[Kind] = [Table()] * len(self.nodes)
        self._derived: dict[Callable[..., Any], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in _DEFINING} | {"_derived": {}}

    def with_states(self, states: Mapping[int, States]) -> "Graph":
        """Return a copy in which more nodes have states."""
        result = copy.copy(self)
        result.declared = [
            states.get(v, old) for v, old in zip(self.sources, self.declared, strict=True)
        ]
        result.to_bin = {v: bins for v, bins in self.to_bin.items() if v not in states}
        return result

    @property
    def is_dynamic(self) -> bool:
        return self.width < len(self.nodes)

    def derived(self, build: Callable[["Graph"], T]) -> T:
        """Return `build(self)`, computed once."""
        if build not in self._derived:
            self._derived[build] = build(self)
        return self._derived[build]  # type: ignore[no-any-return]

    def name(self, v: int) -> str:
        """Return node v's name for a message."""
        return shown(self.nodes[v])

    def position(self, node: Label) -> int:
        position = self.index.find(node)
        if position is None:
            raise StructureError(f"There is no node {shown(node)}. {nearest(node, self.nodes)}")
        return position

    def positions(self, nodes: Any) -> list[int]:
        """Return the positions of a collection of nodes, or of one node."""
        if not isinstance(nodes, str) and isinstance(nodes, Iterable):
            found = self.index.exact_matches(cast(Label, nodes))
            return list(found) or [self.position(node) for node in nodes]
        return [self.position(nodes)]

    def with_first_steps(self, nodes: Iterable[int]) -> list[int]:
        """Return the nodes, each followed by any holder of its first step's parameters."""
        firsts = {
            self.sources[x]: [x] for x, node in enumerate(self.nodes) if isinstance(node, First)
        }
        return [x for v in nodes for x in (v, *firsts.get(v, ()))]

    def parent_names(self, v: int) -> tuple[Label, ...]:
        return tuple([self.nodes[u] for u in self.parents[v]])

    def states(self, v: int) -> States:
        states = self.declared[v]
        if states is not None:
            return states
        if v in self.continuous:
            raise StructureError(f"{self.name(v)} is continuous, so it has no states.")
        raise StructureError(
            f"The states of {self.name(v)} are not declared. {how_to_declare(self.nodes[v])}"
        )

    def code(self, v: int, state: Label) -> int:
        """Return the position of one of node v's states."""
        states = self.states(v)
        code = states.find(state)
        if code is None:
            raise DataError(
                f"{shown(state)} is not a state of {self.name(v)}; its states are "
                f"{listed(states.labels)}."
            )
        return code

    def require_order(self, v: int, user: str) -> None:
        """Refuse states whose order is only that of the alphabet."""
        if not self.states(v).is_ordered:
            raise StructureError(
                f"{user} needs the states of {self.name(v)} in order, and their order is not "
                f"declared. {how_to_declare(self.nodes[v])} An ordered categorical does too."
            )

    @cached_property
    def continuous(self) -> frozenset[int]:
        return frozenset(v for v, kind in enumerate(self.kinds) if kind.is_continuous)

    @cached_property
    def undeclared(self) -> list[int]:
        pairs = enumerate(self.declared[: self.width])
        return [v for v, states in pairs if states is None and v not in self.continuous]

    @cached_property
    def cards(self) -> list[int]:
        """The number of states of each node."""
        nodes = range(len(self.nodes))
        return [1 if v in self.continuous else len(self.states(v).labels) for v in nodes]

    @cached_property
    def code_type(self) -> np.dtype[Any]:
        return np.dtype(np.int8 if max(self.cards) < 128 else np.int32)

    def discrete_parents(self, v: int) -> list[int]:
        return [u for u in self.parents[v] if u not in self.continuous]

    def continuous_parents(self, v: int) -> list[int]:
        return [u for u in self.parents[v] if u in self.continuous]

    def shape(self, nodes: Iterable[int]) -> tuple[int, ...]:
        return tuple([self.cards[u] for u in nodes])

    def configuration(self, v: int, row: int) -> tuple[Label, ...]:
        """Return the states of node v's discrete parents in one row of its table."""
        parents = self.discrete_parents(v)
        codes = np.unravel_index(row, self.shape(parents))
        return tuple(self.states(u).labels[code] for u, code in zip(parents, codes, strict=True))

    def conditions(self, v: int, row: int) -> str:
        """Word one row of node v's table for a result, as "a=x, b=y"."""
        pairs = zip(self.discrete_parents(v), self.configuration(v, row), strict=True)
        return ", ".join(f"{self.nodes[u]}={state}" for u, state in pairs)

    def given(self, v: int, row: int) -> str:
        """Word one row of node v's table for a message, as " for a='x', b='y'"."""
        pairs = zip(self.discrete_parents(v), self.configuration(v, row), strict=True)
        text = ", ".join(f"{self.nodes[u]}={shown(state)}" for u, state in pairs)
        return text and f" for {text}"

    @cached_property
    def codes_by_text(self) -> dict[Label, tuple[int, dict[Label, int]]]:
        """For each discrete node whose name is text: its position, and the code of each state."""
        return {
            node: (v, {state: code for code, state in enumerate(states.labels)})
            for v, (node, states) in enumerate(zip(self.nodes, self.declared, strict=True))
            if isinstance(node, str) and states is not None
        }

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
        """Return an index of the configurations of node v's discrete parents, if it has any."""
        parents = self.discrete_parents(v)
        if len(parents) > 1:
            return self.product_index(parents)
        return self.pandas_index(parents[0]) if parents else None

    def identity(self) -> Hashable:
        """Return what equal structures share, whatever the order of their nodes."""
        return frozenset(
            (
                node,
                self.parent_names(v),
                self.to_bin.get(v) if states is None else (states.labels, states.given_ranges),
                self.kinds[v],
            )
            for v, (node, states) in enumerate(zip(self.nodes, self.declared, strict=True))
        )

    def _topological_order(self) -> list[int]:
        waiting = [len(parents) for parents in self.parents]
        order = topological_order(self.parents, waiting)
        if len(order) < len(self.nodes):
            raise StructureError(
                f"The graph has a cycle: {self._cycle(waiting)}. Remove one of these edges."
            )
        return order

    def _cycle(self, waiting: list[int]) -> str:
        """Walk up through unsorted parents until a node repeats."""
        v = next(v for v, count in enumerate(waiting) if count)
        path: dict[int, int] = {}
        while v not in path:
            path[v] = len(path)
            v = next(u for u in self.parents[v] if waiting[u])
        cycle = [*list(path)[path[v] :], v]
        return " -> ".join(self.name(u) for u in reversed(cycle))


def with_time(step: Graph, edges: Sequence[tuple[Label, Label]]) -> Graph:
    """Return the graph of all `edges`, given that of the edges within a step."""
    across = [(parent, child) for parent, child in edges if isinstance(parent, Previous)]
    lagged, children = {parent.node for parent, _ in across}, {child for _, child in across}
    inputs, firsts = (
        [v for v, node in enumerate(step.nodes) if node in x] for x in (lagged, children)
    )
    names = [*(Previous(step.nodes[v]) for v in inputs), *(First(step.nodes[v]) for v in firsts)]
    own = [(parent, First(step.nodes[v])) for v in firsts for parent in step.parent_names(v)]
    graph = Graph([*step.nodes, *names], [*edges, *own])
    graph.edges, graph.width, graph.to_bin = tuple(dict.fromkeys(edges)), step.width, step.to_bin
    graph.sources = [*step.sources, *inputs, *firsts]
    graph.declared = [step.declared[v] for v in graph.sources]
    marks = (NumberInput() if v in step.continuous else Input() for v in inputs)
    graph.kinds = [*step.kinds, *marks, *(step.kinds[v] for v in firsts)]
    return graph


def first_step(graph: Graph) -> Graph:
    """Return the user's nodes with the edges that lie within a step."""
    if not graph.is_dynamic:
        return graph
    step = Graph(
        graph.nodes[: graph.width], (e for e in graph.edges if not isinstance(e[0], Previous))
    )
    step.declared = graph.declared[: graph.width]
    step.kinds = graph.kinds[: graph.width]
    step.to_bin = graph.to_bin
    return step


def require_static(graph: Graph) -> None:
    if graph.is_dynamic:
        raise StructureError(
            "This needs a network with no edges across time. Use network.initial for the first "
            "step, or unroll(network, steps), or predict from Sequences."
        )


def topological_order(parents: Sequence[Sequence[int]], waiting: list[int]) -> list[int]:
    """Return parents before children. `waiting` counts each node's unsorted parents."""
    children: list[list[int]] = [[] for _ in parents]
    for v, own in enumerate(parents):
        for u in own:
            children[u].append(v)
    order = [v for v, count in enumerate(waiting) if count == 0]
    for u in order:
        for v in children[u]:
            waiting[v] -= 1
            if waiting[v] == 0:
                order.append(v)
    return order


def how_to_declare(node: Label) -> str:
    return "Declare them with " + advice(
        f"Structure(..., states={{{shown(node)}: [...]}}).", f"--states {node}=a,b,c."
    )
