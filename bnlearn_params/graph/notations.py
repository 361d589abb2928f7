"""Reading each notation that `Structure` takes for a graph into one form, a `WrittenGraph`.

The notations are (parent, child) pairs, a networkx graph, a pgmpy model, and the model strings of
R's bnlearn (https://search.r-project.org/CRAN/refmans/bnlearn/html/modelstring.html). networkx and
pgmpy are optional, so their graphs are known by their methods.
"""

import re
from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, NamedTuple

from bnlearn_params.errors import StructureError, shown
from bnlearn_params.graph.bins import Bins
from bnlearn_params.graph.kind import Kind
from bnlearn_params.graph.labels import Label, plain
from bnlearn_params.graph.states import States, checked_labels, has_own_order
from bnlearn_params.graph.time import STEP_MARK, Previous, as_parent, source_of, step_fault

if TYPE_CHECKING:
    import networkx as nx

# A whole model string: terms such as [A] and [C|A:B], one after another.
_MODEL_STRING = re.compile(r"(?:\s*\[[^\[\]|]+(?:\|[^\[\]|]+)?\])+\s*")
# One term. The group is what stands between its brackets, such as "C|A:B".
_TERM = re.compile(r"\[([^\]]*)\]")
# Any of the four characters that separate the names in a model string.
_SEPARATOR = re.compile(r"[][|:]")

Edge = tuple[Label, Label]
"""A parent and its child. The parent may be a `Previous`."""


class WrittenGraph(NamedTuple):
    """A graph by name, not yet checked for cycles.

    `nodes` need not list those that the `edges` name. `states`, `kinds` and `static` hold what the
    source says of any nodes.
    """

    nodes: list[Label]
    edges: list[Edge]
    states: Mapping[Label, States | Bins] = {}
    kinds: Mapping[Label, Kind] = {}
    static: tuple[Label, ...] = ()


def read_graph(source: object) -> WrittenGraph:
    """Read pairs, a frame of two columns, a model string, a networkx graph or a pgmpy model."""
    if isinstance(source, str):
        return _from_model_string(source)
    if hasattr(source, "is_directed"):
        return _from_networkx(source)
    if hasattr(source, "itertuples"):
        source = source.itertuples(index=False)
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise StructureError(
            "A structure is a list of (parent, child) pairs, a networkx.DiGraph or a model string "
            f"such as '[A][B|A]', not {shown(source)}. For a file, use load or load_structure."
        )
    return WrittenGraph([], [_edge(pair) for pair in source])


def _edge(pair: object) -> Edge:
    # The test for a tuple comes first only because it is much faster than the general one.
    if type(pair) is tuple or (isinstance(pair, Iterable) and not isinstance(pair, str | Set)):
        ends = list(pair)
        if len(ends) == 2:
            return plain(ends[0]), plain(ends[1])
    raise StructureError(f"An edge is a (parent, child) pair, not {shown(pair)}.")


def _from_model_string(text: str) -> WrittenGraph:
    if not _MODEL_STRING.fullmatch(text):
        # The cause may be the brackets of a parent such as x[t-2].
        for mark in STEP_MARK.finditer(text):
            before = _SEPARATOR.split(text[: mark.start()])[-1].strip()
            if "[" in mark[0] and (fault := step_fault(before + mark[0], [before])):
                raise StructureError(fault)
        fault = f"{shown(text)} is not a model string such as '[A][B][C|A:B]'."
        raise StructureError(f"{fault} For a file, use load or load_structure.")
    parents_of: dict[Label, list[str]] = {}
    for term in _TERM.findall(text):
        child, bar, parents = map(str.strip, term.partition("|"))
        if child in parents_of:
            raise StructureError(f"The model string gives the node {shown(child)} twice.")
        parents_of[child] = [parent.strip() for parent in parents.split(":")] if bar else []
    edges: list[Edge] = []
    for node, names in parents_of.items():
        for name in names:
            parent = as_parent(name, parents_of, parents_of)
            if source_of(parent) not in parents_of:
                raise StructureError(
                    step_fault(parent, parents_of)
                    or f"The model string names {shown(parent)} as a parent of {shown(node)} but "
                    f"has no term [{parent}] for it. Parents are separated by colons, as in "
                    "'[C|A:B]'."
                )
            edges.append((parent, node))
    return WrittenGraph(list(parents_of), edges)


def _from_networkx(graph: "nx.DiGraph") -> WrittenGraph:
    """Read a networkx graph, or a pgmpy model, which is one too."""
    if hasattr(graph, "get_inter_edges"):
        # This is pgmpy's DynamicBayesianNetwork, whose nodes are (name, time slice 0 or 1).
        edges = [(u[0] if u[1] == v[1] else Previous(u[0]), v[0]) for u, v in graph.edges]
        return WrittenGraph([node[0] for node in graph.nodes], edges)
    if not graph.is_directed():
        raise StructureError("The graph is undirected; a Bayesian network needs a DiGraph.")
    if undirected := list(getattr(graph, "undirected_edges", ())):
        remedy = "Direct every edge first, as pgmpy's to_dag() does."
        raise StructureError(f"The graph has the undirected edge {shown(undirected[0])}. {remedy}")
    parents = {node: list(graph.predecessors(node)) for node in graph.nodes}
    states = {}
    # A pgmpy model keeps the states, and the order of the parents, in its tables.
    for cpd in getattr(graph, "cpds", ()):
        if hasattr(cpd, "state_names"):
            labels = checked_labels(cpd.variable, cpd.state_names[cpd.variable])
            # pgmpy sorts the states that it finds in data, so their order may mean nothing.
            states[cpd.variable] = States(labels, is_ordered=has_own_order(labels))
            if set(cpd.variables[1:]) == set(parents[cpd.variable]):
                parents[cpd.variable] = cpd.variables[1:]
    edges = [(plain(parent), plain(node)) for node in parents for parent in parents[node]]
    return WrittenGraph([plain(node) for node in parents], edges, states)
