"""A network as the text that a writer needs."""

from collections.abc import Iterable
from typing import NamedTuple

from bnlearn_params.errors import FormatError, listed, shown
from bnlearn_params.graph.labels import Label
from bnlearn_params.model.network import Network, joint_of


class NodeText(NamedTuple):
    """`rows` are in C order over the parents, in digits that read back exactly."""

    name: str
    states: list[str]
    parents: list["NodeText"]
    rows: list[list[str]]


def _texts(labels: Iterable[Label]) -> list[str]:
    by_text: dict[str, Label] = {}
    for label in labels:
        if by_text.setdefault(str(label), label) is not label:
            twins = listed([by_text[str(label)], label])
            raise FormatError(f"The labels {twins} are the same as text. Save as .json instead.")
    return list(by_text)


def node_texts(network: Network) -> list[NodeText]:
    joint = joint_of(network)
    graph, nodes = joint.graph, []
    for v, name in enumerate(_texts(graph.nodes)):
        rows = joint.assembly.table(joint.theta, v).reshape(-1, graph.cards[v]).tolist()
        states = _texts(graph.states(v).labels)
        nodes.append(NodeText(name, states, [], [list(map(repr, row)) for row in rows]))
    for node, parents in zip(nodes, graph.parents, strict=True):
        node.parents.extend(nodes[u] for u in parents)
    return nodes


def cannot_hold(format_name: str, label: str, rule: str) -> FormatError:
    return FormatError(
        f"{format_name} cannot hold the label {shown(label)}: {rule}. "
        "Rename it, or save as .bif or .json."
    )


def identifier(format_name: str, name: str) -> str:
    """Return a node's name for a format whose names are identifiers, or refuse it."""
    if not (name.isascii() and name.isidentifier()):
        rule = "a node's name has only ASCII letters, digits and _, and starts with no digit"
        raise cannot_hold(format_name, name, rule)
    return name
