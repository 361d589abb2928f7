"""Hugin's NET language."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from bnlearn_params.arrays import Floats
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.node_texts import NodeText, identifier, node_texts
from bnlearn_params.formats.probability_block import family_names
from bnlearn_params.formats.scanner import (
    PERCENT_COMMENTS,
    Scanner,
    check_nesting,
    quoted,
    unquoted,
    words,
)
from bnlearn_params.model.network import Network

_OTHER_KINDS = ("continuous", "decision", "utility", "function", "instance", "temporal")
_USED_ATTRIBUTES = ("states", "state_values", "subtype", "data")

Attributes = dict[str, tuple[str, int]]
"""The text of each attribute's value, and its place."""


def read(text: str, source: str) -> NetworkBuilder:
    scanner = Scanner(text, source, PERCENT_COMMENTS)
    builder, potentials, in_class = scanner.builder, [], False
    while word := scanner.next():
        token, place = word.lower(), scanner.start
        if token == "node":
            name = unquoted(scanner.until("{", ";}").strip())
            builder.add_node(name, _states(_attributes(scanner)), place)
        elif token == "potential":
            scanner.expect("(")
            header = scanner.until("{", ";}").rpartition(")")[0]
            potentials.append((header, place, _attributes(scanner).get("data")))
            builder.check_table_count(len(potentials), place)
        elif token == "net":
            scanner.expect("{")
            _attributes(scanner)
        elif token in _OTHER_KINDS:
            scanner.accept("node")
            raise builder.unsupported(place, scanner.next(), token)
        elif token == "class" and not in_class:
            scanner.until("{")
            in_class = True
        elif in_class and (token == "}" or scanner.accept("=")):
            in_class = token != "}" and bool(scanner.until(";", "{}"))
        elif token not in ("discrete", ";"):
            found = f"{word} {scanner.next()}".strip()
            raise scanner.unexpected(found, "'net', 'node' or 'potential'")
    if in_class:
        raise scanner.unexpected("", "'}'")
    for header, place, data in potentials:
        names = family_names(header, builder)
        builder.add_family(names, place, partial(_table, builder, names, data))
    return builder


def _attributes(scanner: Scanner) -> Attributes:
    found = {}
    while (name := scanner.next().lower()) != "}":
        if name != ";":
            place = scanner.start
            scanner.until("=", ";{}")
            value = scanner.until(";", "{}=" if name == "data" else "{}")
            check_nesting(value, "()", scanner.builder.source)
            if name in _USED_ATTRIBUTES:
                if name in found:
                    raise scanner.builder.error(place, f"the attribute {name!r} is given twice.")
                found[name] = value, place
    return found


def _states(attributes: Attributes) -> list[str]:
    """Numbered, interval and Boolean nodes may leave their labels empty."""

    def listed(name: str) -> list[str]:
        return words(attributes.get(name, ("", 0))[0].strip().removeprefix("(").removesuffix(")"))

    states, values = listed("states"), listed("state_values")
    if any(states):
        return states
    if listed("subtype") == ["boolean"]:
        return ["false", "true"]
    if listed("subtype") == ["interval"]:
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    return values or states


def _table(
    builder: NetworkBuilder, names: list[str], data: tuple[str, int] | None, shape: tuple[int, ...]
) -> Floats | None:
    if data is None:
        return None
    text = data[0].replace("(", " ").replace(")", " ")
    return builder.numbers(text, math.prod(shape), data[1], names[0])


def _nested(node: NodeText) -> str:
    groups = [f"({' '.join(row)})" for row in node.rows]
    for parent in reversed(node.parents):
        size = len(parent.states)
        joined = ("\n    ".join(groups[at : at + size]) for at in range(0, len(groups), size))
        groups = [f"({text})" for text in joined]
    return groups[0]


def write(network: Network) -> Iterator[str]:
    nodes = node_texts(network)
    yield "net\n{\n}"
    for node in nodes:
        yield f"node {identifier('Hugin NET', node.name)}\n{{"
        yield f"  states = ( {' '.join(map(quoted, node.states))} );\n}}"
    for node in nodes:
        parents = " ".join(parent.name for parent in node.parents)
        yield f"potential ( {node.name}{parents and ' | ' + parents} )\n{{"
        yield f"  data = {_nested(node)};\n}}"
