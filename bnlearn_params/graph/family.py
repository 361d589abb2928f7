"""What all views of one node's parameters share: the node, its parents and its states."""

from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label


class Family:
    """Labels for arrays whose axes are a node's discrete parents in order, then the node."""

    def __init__(self, graph: Graph, v: int) -> None:
        self._graph, self._v = graph, v

    @property
    def node(self) -> Label:
        return self._graph.nodes[self._v]

    @property
    def parents(self) -> tuple[Label, ...]:
        return self._graph.parent_names(self._v)

    @property
    def states(self) -> tuple[Label, ...]:
        states = self._graph.declared[self._v]
        return () if states is None else states.labels


def title_of(graph: Graph, v: int) -> str:
    given = ", ".join(map(str, graph.parent_names(v)))
    return f"P({graph.nodes[v]}{given and ' | ' + given})"
