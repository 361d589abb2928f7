"""The labels of a family, which is a node with its parents, for the public views of parameters."""

from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label


class Family:
    """Base of views whose arrays have an axis for each discrete parent, then one for the node."""

    def __init__(self, graph: Graph, v: int) -> None:
        self._graph, self._v = graph, v

    @property
    def node(self) -> Label:
        """The node's name."""
        return self._graph.nodes[self._v]

    @property
    def parents(self) -> tuple[Label, ...]:
        """The names of the node's parents, in order."""
        return self._graph.parent_names(self._v)

    @property
    def states(self) -> tuple[Label, ...]:
        """The node's states, in order. A continuous node has none."""
        states = self._graph.declared[self._v]
        return () if states is None else states.labels


def title_of(graph: Graph, v: int) -> str:
    """Return the heading of node v's distribution, such as "P(c | a, b)"."""
    parents = ", ".join(map(str, graph.parent_names(v)))
    node = graph.name_on_scale(v)
    return f"P({node} | {parents})" if parents else f"P({node})"
