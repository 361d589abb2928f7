"""The directed acyclic graph of a network, with the states of its nodes."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Set
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.errors import DataError, StructureError, listed, nearest, shown
from bnlearn_params.graph.labels import Label, LabelIndex, plain
from bnlearn_params.graph.layout import Layout
from bnlearn_params.graph.sources import Graph, read_graph


class Structure:
    """A directed acyclic graph whose nodes may have declared states.

    `edges` is a list of (parent, child) pairs, a `networkx.DiGraph`, a pgmpy model or a model
    string such as "[A][B|A]". Parents keep the order given. `nodes` adds nodes and comes first
    in the node order. `states` maps some or all nodes to their states; fitting takes the rest
    from the data.
    """

    def __init__(
        self,
        edges: Any,
        *,
        nodes: Iterable[Label] = (),
        states: Mapping[Any, Iterable[Label]] | None = None,
    ) -> None:
        graph = _graph_of(edges)
        if isinstance(nodes, str):
            raise StructureError(f"nodes is a list of names; write [{shown(nodes)}].")
        names = list(chain(map(plain, nodes), graph.nodes, *graph.edges))
        if not names and isinstance(states, Mapping):
            names = list(map(plain, states))
        _check_labels(names, "A node's name")
        self._nodes = tuple(dict.fromkeys(names))
        if not self._nodes:
            raise StructureError("The structure has no nodes; give edges or nodes=[...].")
        self._node_index = LabelIndex(self._nodes)
        self._edges = tuple(dict.fromkeys(graph.edges))
        position = {node: v for v, node in enumerate(self._nodes)}
        self._parents: list[list[int]] = [[] for _ in self._nodes]
        for parent, child in self._edges:
            self._parents[position[child]].append(position[parent])
        self._order = self._topological_order()
        self._states: list[LabelIndex | None] = [None] * len(self._nodes)
        if not isinstance(states, Mapping | None):
            raise StructureError("states maps each node to its list of states.")
        for node, labels in chain(graph.states.items(), (states or {}).items()):
            self._states[self._position(node)] = _checked_states(node, labels)

    @property
    def nodes(self) -> tuple[Label, ...]:
        return self._nodes

    @property
    def edges(self) -> tuple[tuple[Label, Label], ...]:
        """The (parent, child) pairs."""
        return self._edges

    def parents(self, node: Label) -> tuple[Label, ...]:
        return tuple([self._nodes[u] for u in self._parents[self._position(node)]])

    def states(self, node: Label) -> tuple[Label, ...] | None:
        """Return the node's states, or None if they are not declared."""
        index = self._states[self._position(node)]
        return None if index is None else index.labels

    def to_networkx(self) -> Any:
        """Return a `networkx.DiGraph`; declared states are the node attribute "states"."""
        import networkx as nx

        graph = nx.DiGraph()
        for node, index in zip(self._nodes, self._states, strict=True):
            graph.add_node(node, **({} if index is None else {"states": index.labels}))
        graph.add_edges_from(self._edges)
        return graph

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"<Structure: {len(self._nodes)} nodes, {len(self._edges)} edges>"

    # The rest is for the package's own use, and speaks of nodes by position.

    def _identity(self) -> Hashable:
        return frozenset((node, self.parents(node), self.states(node)) for node in self._nodes)

    def _position(self, node: Label) -> int:
        position = self._node_index.find(node)
        if position is None:
            raise StructureError(f"There is no node {shown(node)}. {nearest(node, self._nodes)}")
        return position

    def _positions(self, nodes: Any) -> list[int]:
        """Return the positions of a collection of nodes, or of one node."""
        if not isinstance(nodes, str) and isinstance(nodes, Iterable):
            found = self._node_index.exact_matches(nodes)  # type: ignore[arg-type]
            return list(found) or [self._position(node) for node in nodes]
        return [self._position(nodes)]

    def _state_index(self, v: int) -> LabelIndex:
        index = self._states[v]
        if index is None:
            raise StructureError(
                f"The states of {shown(self._nodes[v])} are not declared. "
                "Declare them with Structure(..., states={node: [...]})."
            )
        return index

    def _code(self, v: int, state: Label) -> int:
        """Return the position of one of node v's states."""
        index = self._state_index(v)
        code = index.find(state)
        if code is None:
            raise DataError(
                f"{shown(state)} is not a state of {shown(self._nodes[v])}; its states are "
                f"{listed(index.labels)}."
            )
        return code

    def _undeclared(self) -> list[int]:
        return [v for v, index in enumerate(self._states) if index is None]

    def _with_states(self, states: Mapping[int, Iterable[Label]]) -> "Structure":
        """Return a copy in which undeclared nodes have been given states."""
        result = copy.copy(self)
        result.__dict__.pop("_pandas_indexes", None)  # nothing else is cached while undeclared
        result._states = list(self._states)
        for v, labels in states.items():
            result._states[v] = LabelIndex(labels)
        return result

    @cached_property
    def _layout(self) -> Layout:
        cards = [len(self._state_index(v).labels) for v in range(len(self._nodes))]
        families = [(*parents, v) for v, parents in enumerate(self._parents)]
        return Layout(self._nodes, families, cards, self._order)

    @cached_property
    def _codes_by_text(self) -> dict[Label, tuple[int, dict[Label, int]]]:
        """For each node whose name is text: its position, and the code of each state."""
        return {
            node: (v, {state: code for code, state in enumerate(self._state_index(v).labels)})
            for v, node in enumerate(self._nodes)
            if isinstance(node, str)
        }

    @cached_property
    def _pandas_indexes(self) -> dict[int, pd.Index]:
        return {}

    def _pandas_index(self, v: int) -> pd.Index:
        """Return node v's states as an index that the caller may rename."""
        if v not in self._pandas_indexes:
            self._pandas_indexes[v] = label_index(self._state_index(v).labels, self._nodes[v])
        return self._pandas_indexes[v].view()

    def _product_index(self, nodes: Iterable[int]) -> pd.MultiIndex:
        """Return every combination of the nodes' states, the last node changing fastest."""
        levels = [self._pandas_index(v) for v in nodes]
        codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
        names = [level.name for level in levels]
        return pd.MultiIndex(levels, list(codes), names=names, verify_integrity=False)

    def _topological_order(self) -> list[int]:
        waiting = [len(parents) for parents in self._parents]
        children: list[list[int]] = [[] for _ in self._nodes]
        for v, parents in enumerate(self._parents):
            for u in parents:
                children[u].append(v)
        order = [v for v, count in enumerate(waiting) if count == 0]
        for u in order:
            for v in children[u]:
                waiting[v] -= 1
                if waiting[v] == 0:
                    order.append(v)
        if len(order) < len(self._nodes):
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
            v = next(u for u in self._parents[v] if waiting[u])
        cycle = [*list(path)[path[v] :], v]
        return " -> ".join(shown(self._nodes[u]) for u in reversed(cycle))


def as_structure(source: Any) -> Structure:
    """Return the `Structure` of a network, or of anything that `Structure` takes."""
    source = getattr(source, "structure", source)
    return source if isinstance(source, Structure) else Structure(source)


def label_index(labels: Iterable[Label], name: Label = None) -> pd.Index:
    """Return labels as a pandas index in which each keeps its type."""
    items = list(labels)
    mixed = len({type(label) for label in items}) > 1
    return pd.Index(items, name=name, dtype=object if mixed else None, tupleize_cols=False)


def _graph_of(source: Any) -> Graph:
    source = getattr(source, "structure", source)
    if not isinstance(source, Structure):
        return read_graph(source)
    states = {node: labels for node in source.nodes if (labels := source.states(node))}
    return Graph(list(source.nodes), list(source.edges), dict(states))


def _check_labels(labels: Iterable[Any], role: str) -> None:
    for label in labels:
        if type(label) is not str and (not isinstance(label, Hashable) or pd.isna(label) is True):
            raise StructureError(f"{role} cannot be {shown(label)}; use text or a number.")


def _checked_states(node: Label, labels: Iterable[Label]) -> LabelIndex:
    if type(labels) is not list and (
        isinstance(labels, str | Set) or not isinstance(labels, Iterable)
    ):
        raise StructureError(f"The states of {shown(node)} must be a list, not {shown(labels)}.")
    states = list(labels)
    if not states:
        raise StructureError(f"{shown(node)} has no states; it needs at least one.")
    if set(map(type, states)) != {str}:
        states = list(map(plain, states))
        _check_labels(states, f"A state of {shown(node)}")
    if len(set(states)) < len(states):
        twice = [state for state, times in Counter(states).items() if times > 1]
        raise StructureError(f"{shown(node)} lists a state twice: {listed(twice)}.")
    return LabelIndex(states)
