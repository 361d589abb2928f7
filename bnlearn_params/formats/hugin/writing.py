"""Writing a network as NET, with its Gaussian nodes and the experience of a fitted one."""

from collections.abc import Iterator
from itertools import pairwise

from bnlearn_params.errors import listed, warn
from bnlearn_params.formats.editor import nested
from bnlearn_params.formats.hugin.normals import normal_texts
from bnlearn_params.formats.hugin.reading import NON_CHANCE_TYPES
from bnlearn_params.formats.node_texts import NodeText, identifier, node_texts
from bnlearn_params.formats.scanner import quoted
from bnlearn_params.model.network import Network
from bnlearn_params.nodes.gaussian.kind import Gaussian

_KEYWORDS = ("class", "net", "node", "potential", "discrete", "continuous", "instance", "temporal")


def write(network: Network) -> Iterator[str]:
    nodes = node_texts(network, "Hugin NET", Gaussian, experience=True)
    if keywords := [node.name for node in nodes if node.name in _KEYWORDS + NON_CHANCE_TYPES]:
        fault = f"Other programs may refuse the nodes {listed(keywords)}"
        warn(f"{fault}, whose names are keywords of NET. Rename them, or save as .xml.")
    yield "net\n{\n}"
    for node in nodes:
        yield from _node_lines(node)
    for node in nodes:
        yield from _potential_lines(node)


def _node_lines(node: NodeText) -> Iterator[str]:
    name = identifier("Hugin NET", node.name)
    if not node.states:
        yield f"continuous node {name}\n{{\n}}"
        return
    yield f"node {name}\n{{"
    yield f"  states = ( {' '.join(map(quoted, node.states))} );"
    if node.bin_edges:
        edges = " ".join(map(repr, node.bin_edges)).replace("inf", "infinity")
        yield f"  subtype = interval;\n  state_values = ( {edges} );"
    # Hugin's values must rise. Others are kept by the closing notes alone.
    elif node.values and all(a < b for a, b in pairwise(map(float, node.values))):
        yield f"  subtype = number;\n  state_values = ( {' '.join(node.values)} );"
    yield "}"


def _potential_lines(node: NodeText) -> Iterator[str]:
    family = node.name
    if node.parents:
        discrete_first = sorted(node.parents, key=lambda parent: not parent.states)
        family += " | " + " ".join(parent.name for parent in discrete_first)
    table = [f"({' '.join(row)})" for row in node.rows]
    rows = normal_texts(node.parameters) if node.parameters else table
    yield f"potential ( {family} )\n{{"
    yield f"  data = {_nested(node, rows)};"
    if node.experience is not None:
        yield f"  experience = {_nested(node, list(map(repr, node.experience.tolist())))};"
    yield "}"


def _nested(node: NodeText, texts: list[str]) -> str:
    """Join one text for each row of a table, with a level of brackets for each discrete parent."""
    return nested(texts, [len(x.states) for x in node.parents if x.states], "\n    ")
