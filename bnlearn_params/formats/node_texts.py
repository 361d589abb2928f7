"""A network as the text that a writer needs."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import FormatError, listed, shown
from bnlearn_params.graph.intervals import Ranges
from bnlearn_params.graph.kind import Input
from bnlearn_params.graph.labels import Label
from bnlearn_params.model.fitted import FittedNetwork, experience_of
from bnlearn_params.model.network import Network, joint_of


class NodeText(NamedTuple):
    """`rows` are in C order over the parents, in digits that read back exactly.

    A node that the format holds in its own kind has its `entry` instead. `edges` are those of bins
    that hold their lower end, and `cases` is the experience of each row.
    """

    name: str
    states: list[str]
    parents: list["NodeText"]
    rows: list[list[str]]
    entry: dict[str, Any] | None
    edges: list[float]
    cases: Floats | None


def _texts(labels: Iterable[Label]) -> list[str]:
    by_text: dict[str, Label] = {}
    for label in labels:
        if by_text.setdefault(str(label), label) is not label:
            twins = listed([by_text[str(label)], label])
            raise FormatError(f"The labels {twins} are the same as text. Save as .json instead.")
    return list(by_text)


def _edges(ranges: Ranges | None) -> list[float]:
    """Return the edges of rising bins with no holes. A closed upper end lies just past itself."""
    if not ranges or any(a.high != b.low or a.has_high == b.has_low for a, b in pairwise(ranges)):
        return []
    lows = (
        r.low if r.has_low or r.low == -math.inf else math.nextafter(r.low, math.inf)
        for r in ranges
    )
    return [*lows, ranges[-1].high]


def node_texts(network: Network, format_name: str, holds: tuple[type, ...] = ()) -> list[NodeText]:
    """Other kinds than those that the format `holds` are expanded to tables, or else refused."""
    joint = joint_of(network)
    graph, nodes = joint.graph, []
    for v, name in enumerate(_texts(graph.nodes)):
        kind, states, rows = graph.kinds[v], graph.declared[v], []
        if not isinstance(kind, holds):
            if isinstance(kind, Input) or graph.continuous.intersection([*graph.parents[v], v]):
                what = (
                    "edges across time"
                    if isinstance(kind, Input)
                    else f"{graph.name(v)}, a {kind} whose family has numbers"
                )
                raise FormatError(f"{format_name} cannot hold {what}. Save as .json.")
            rows = joint.assembly.table(joint.theta, v).reshape(-1, graph.cards[v]).tolist()
        entry = None if rows else joint.assembly.entry(joint.theta, v)
        labels, edges = (_texts(states.labels), _edges(states.ranges)) if states else ([], [])
        cases = experience_of(network, v) if FittedNetwork in holds else None
        nodes.append(
            NodeText(name, labels, [], [list(map(repr, row)) for row in rows], entry, edges, cases)
        )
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
