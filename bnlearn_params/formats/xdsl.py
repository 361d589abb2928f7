"""GeNIe's XDSL. Deterministic and noisy-MAX nodes are expanded to tables."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import listed, shown
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.node_texts import identifier, node_texts
from bnlearn_params.formats.xml_tree import Element, escaped, parse
from bnlearn_params.graph.structure import graph_of
from bnlearn_params.model.network import Network


def _text(node: Element, tag: str) -> str:
    return " ".join(node.texts(tag))


def _probabilities(builder: NetworkBuilder, node: Element, shape: tuple[int, ...]) -> Floats | None:
    text = _text(node, "probabilities")
    return (
        builder.numbers(text, math.prod(shape), node.line, node.attributes["id"]) if text else None
    )


def _deterministic(builder: NetworkBuilder, node: Element, shape: tuple[int, ...]) -> Floats:
    name, rows = node.attributes["id"], math.prod(shape[:-1])
    codes = {state: code for code, state in enumerate(builder.states[name])}
    results = _text(node, "resultingstates").split(maxsplit=rows)
    if len(results) != rows or not codes.keys() >= set(results):
        fault = f"{shown(name)} needs {rows:,} resulting states, each one of {listed(codes)}."
        raise builder.error(node.line, fault)
    table = np.zeros((rows, shape[-1]))
    table[np.arange(rows), [codes[state] for state in results]] = 1
    return table


def _noisy_max(builder: NetworkBuilder, node: Element, shape: tuple[int, ...]) -> Floats:
    """P(X is state s or a weaker one) is the product of that tail over each cause and the leak."""
    name, (*cards, width) = node.attributes["id"], shape
    size = (sum(cards) + 1) * width
    causes = builder.numbers(_text(node, "parameters"), size, node.line, name).reshape(-1, width)
    if not (((causes >= 0) & (causes <= 1.01)).all() and (abs(causes.sum(1) - 1) <= 0.01).all()):
        raise builder.error(node.line, f"each distribution of {shown(name)} must sum to 1.")
    strengths = builder.numbers(_text(node, "strengths"), sum(cards), node.line, name)
    tails = np.cumsum((causes / causes.sum(1, keepdims=True))[:, ::-1], axis=1)[:, ::-1]
    product, start = tails[-1], 0
    for card in cards:
        states = strengths[start : start + card]
        if sorted(states) != list(range(card)):
            fault = f"the strengths of {shown(name)} must list each state of each parent once."
            raise builder.error(node.line, fault)
        product = product[..., None, :] * tails[start + np.argsort(states)]
        start += card
    table: Floats = np.abs(np.diff(product, append=0))
    return table


_READERS = {"cpt": _probabilities, "deterministic": _deterministic, "noisymax": _noisy_max}


def read(content: bytes, source: str) -> NetworkBuilder:
    root, builder = parse(content, source, "smile"), NetworkBuilder(source)
    nodes = [node for group in root.all("nodes") for node in group.children]
    for node in (node for group in root.all("dynamic") for node in group.children):
        raise builder.unsupported(node.line, node.attributes.get("id", ""), "dynamic")
    for node in nodes:
        if node.tag not in _READERS:
            raise builder.unsupported(node.line, node.attributes.get("id", ""), node.tag)
        if any("id" not in element.attributes for element in (node, *node.all("state"))):
            raise builder.error(node.line, "every node and state needs an id.")
        states = [state.attributes["id"] for state in node.all("state")]
        builder.add_node(node.attributes["id"], states, node.line)
    for node in nodes:
        names = [node.attributes["id"], *_text(node, "parents").split(maxsplit=len(nodes))]
        builder.add_family(names, node.line, partial(_READERS[node.tag], builder, node))
    return builder


def write(network: Network) -> Iterator[str]:
    nodes = node_texts(network)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<smile version="1.0" id="unknown" numsamples="10000">\n  <nodes>'
    for v in graph_of(network).order:  # GeNIe needs parents before their children
        node = nodes[v]
        yield f'    <cpt id="{identifier("XDSL", node.name)}">'
        yield from (f'      <state id="{escaped("XDSL", state)}" />' for state in node.states)
        if node.parents:
            yield f"      <parents>{' '.join(parent.name for parent in node.parents)}</parents>"
        yield f"      <probabilities>{' '.join(' '.join(row) for row in node.rows)}</probabilities>"
        yield "    </cpt>"
    yield "  </nodes>\n</smile>"
