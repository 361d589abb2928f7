"""XMLBIF 0.3, and for reading 0.2."""

import math
from collections.abc import Iterator
from functools import partial

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import shown
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.node_texts import cannot_hold, node_texts
from bnlearn_params.formats.xml_tree import Element, escaped, parse
from bnlearn_params.model.network import Network

_CHANCE_TYPES = ("nature", "chance", "discrete")


def read(content: bytes, source: str) -> NetworkBuilder:
    root, builder = parse(content, source, "bif", "network"), NetworkBuilder(source)
    networks = root.all("network") if root.tag == "bif" else [root]
    if len(networks) != 1:
        raise builder.error(root.line, f"expected one NETWORK but found {len(networks)}.")
    for element in networks[0].children:
        if element.tag == "variable":
            _read_variable(element, builder)
        elif (
            element.tag not in ("name", "property", "definition", "probability")
            and element.children
        ):
            name = "".join(element.texts("name", "for"))
            raise builder.unsupported(element.line, name, element.tag)
    for element in networks[0].all("definition", "probability"):
        if len(element.all("for")) != 1 or len(element.all("table")) > 1:
            raise builder.error(element.line, "a definition needs one FOR and at most one TABLE.")
        names = element.texts("for") + element.texts("given")
        builder.add_family(names, element.line, partial(_table, builder, element, names[0]))
    return builder


def _read_variable(element: Element, builder: NetworkBuilder) -> None:
    names = element.texts("name")
    if len(names) != 1:
        raise builder.error(element.line, f"a VARIABLE needs one NAME, not {shown(names)}.")
    for kind in [element.attributes.get("type", "nature"), *element.texts("type")]:
        if kind.lower() not in _CHANCE_TYPES:
            return builder.add_other(names[0], kind, element.line)
    builder.add_node(names[0], element.texts("outcome", "value"), element.line)


def _table(
    builder: NetworkBuilder, element: Element, name: str, shape: tuple[int, ...]
) -> Floats | None:
    tables = element.all("table")
    if not tables:
        return None
    numbers = builder.numbers(tables[0].text, math.prod(shape), tables[0].line, name)
    is_child_slowest = element.tag == "probability"  # version 0.2
    return numbers.reshape(shape[-1], -1).T if is_child_slowest else numbers


def _tag(tag: str, label: str) -> str:
    if label != label.strip():
        raise cannot_hold("XMLBIF", label, "readers drop the spaces around a name")
    return f"    <{tag}>{escaped('XMLBIF', label)}</{tag}>"


def write(network: Network) -> Iterator[str]:
    nodes = node_texts(network, "XMLBIF")
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<BIF VERSION="0.3">\n<NETWORK>\n  <NAME>unknown</NAME>'
    for node in nodes:
        yield '  <VARIABLE TYPE="nature">'
        yield _tag("NAME", node.name)
        yield from (_tag("OUTCOME", state) for state in node.states)
        yield "    <PROPERTY></PROPERTY>"  # optional, but pyAgrum 2.0 refuses a node without one
        yield "  </VARIABLE>"
    for node in nodes:
        yield "  <DEFINITION>"
        yield _tag("FOR", node.name)
        yield from (_tag("GIVEN", parent.name) for parent in node.parents)
        yield f"    <TABLE>{' '.join(' '.join(row) for row in node.rows)}</TABLE>"
        yield "  </DEFINITION>"
    yield "</NETWORK>\n</BIF>"
