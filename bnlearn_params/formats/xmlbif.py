"""Reading and writing XMLBIF 0.3, and reading version 0.2.

::

    <BIF VERSION="0.3"><NETWORK>
      <VARIABLE><NAME>rain</NAME><OUTCOME>no</OUTCOME><OUTCOME>yes</OUTCOME></VARIABLE>
      <VARIABLE><NAME>lawn</NAME><OUTCOME>dry</OUTCOME><OUTCOME>wet</OUTCOME></VARIABLE>
      <DEFINITION><FOR>rain</FOR><TABLE>0.8 0.2</TABLE></DEFINITION>
      <DEFINITION><FOR>lawn</FOR><GIVEN>rain</GIVEN><TABLE>0.9 0.1 0.3 0.7</TABLE></DEFINITION>
    </NETWORK></BIF>

A ``TABLE`` is in our order: the child changes fastest, then the last ``GIVEN``. Version 0.2 says
``VALUE`` for ``OUTCOME`` and ``PROBABILITY`` for ``DEFINITION``, and has the child slowest.

References
----------
"The Interchange Format for Bayesian Networks",
http://www.cs.cmu.edu/afs/cs/user/fgcozman/www/Research/InterchangeFormat/index.html
"""

import math
from collections.abc import Iterator
from functools import partial

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import shown
from bnlearn_params.formats.network_builder import NetworkBuilder, Shape
from bnlearn_params.formats.node_texts import cannot_hold, node_texts
from bnlearn_params.formats.state_meanings import StateMeanings
from bnlearn_params.formats.xml_tree import Element, escaped, has_comments, parse
from bnlearn_params.model.network import Network

_CHANCE_TYPES = ("nature", "chance", "discrete")
DEFINITION_TAGS = ("definition", "probability")


def network_element(content: bytes, source: str) -> Element:
    root = parse(content, source, "bif", "network")
    networks = root.find_all("network") if root.tag == "bif" else [root]
    if len(networks) != 1:
        fault = f"expected one NETWORK but found {len(networks)}."
        raise NetworkBuilder(source).error(root.line, fault)
    return networks[0]


def read(content: bytes, source: str) -> NetworkBuilder:
    network, builder = network_element(content, source), NetworkBuilder(source)
    builder.annotator.note_network_name("".join(network.texts("name")))
    builder.annotator.note("comments", has_comments(content))
    for element in network, *network.children:
        for text in element.texts("property"):
            name = "".join(element.texts("name")) if element.tag == "variable" else ""
            builder.annotator.add_property(name, text)
    for element in network.children:
        if element.tag == "variable":
            _add_variable(builder, element)
        elif element.children and element.tag not in ("name", "property", *DEFINITION_TAGS):
            name = "".join(element.texts("name", "for"))
            raise builder.unsupported(element.line, name, element.tag)
    for element in network.find_all(*DEFINITION_TAGS):
        if len(element.find_all("for")) != 1 or len(element.find_all("table")) > 1:
            raise builder.error(element.line, "a definition needs one FOR and at most one TABLE.")
        names = element.texts("for") + element.texts("given")
        builder.add_family(names, element.line, partial(_read_table, builder, element))
    return builder


def _add_variable(builder: NetworkBuilder, variable: Element) -> None:
    names = variable.texts("name")
    if len(names) != 1:
        raise builder.error(variable.line, f"a VARIABLE needs one NAME, not {shown(names)}.")
    states = variable.texts("outcome", "value")
    # The type may be an attribute or an element.
    for node_type in [variable.attributes.get("type", "nature"), *variable.texts("type")]:
        if node_type.lower() not in _CHANCE_TYPES:
            read = (lambda: (states, StateMeanings())) if node_type.lower() == "decision" else None
            builder.add_non_chance_node(names[0], node_type, variable.line, read)
            return
    builder.add_node(names[0], states, variable.line)


def _read_table(builder: NetworkBuilder, definition: Element, shape: Shape) -> Floats | None:
    tables, name = definition.find_all("table"), definition.texts("for")[0]
    if not tables or not (text := tables[0].text):
        return None
    numbers = builder.numbers(text, math.prod(shape), tables[0].line, name)
    is_child_slowest = definition.tag == "probability"  # version 0.2
    return numbers.reshape(shape[-1], -1).T if is_child_slowest else numbers


def write(network: Network) -> Iterator[str]:
    nodes = node_texts(network, "XMLBIF")
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<BIF VERSION="0.3">\n<NETWORK>\n  <NAME>unknown</NAME>'
    for node in nodes:
        yield '  <VARIABLE TYPE="nature">'
        yield _label_line("NAME", node.name)
        yield from (_label_line("OUTCOME", state) for state in node.states)
        yield "    <PROPERTY></PROPERTY>"  # optional, but pyAgrum 2.0 refuses a node without one
        yield "  </VARIABLE>"
    for node in nodes:
        yield "  <DEFINITION>"
        yield _label_line("FOR", node.name)
        yield from (_label_line("GIVEN", parent.name) for parent in node.parents)
        yield f"    <TABLE>{' '.join(map(' '.join, node.rows))}</TABLE>"
        yield "  </DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _label_line(tag: str, label: str) -> str:
    if label != label.strip():
        raise cannot_hold("XMLBIF", label, "readers drop the spaces around a name")
    return f"    <{tag}>{escaped('XMLBIF', label)}</{tag}>"
