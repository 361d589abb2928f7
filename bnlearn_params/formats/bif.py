"""Reading and writing BIF, in the dialects of JavaBayes, R bnlearn, pgmpy and aGrUM.

::

    network garden { }
    variable rain { type discrete [ 2 ] { no, yes }; }
    variable lawn { type discrete [ 2 ] { dry, wet }; }
    probability ( rain ) { table 0.8, 0.2; }
    probability ( lawn | rain ) {
      (no) 0.9, 0.1;
      (yes) 0.3, 0.7;
    }

Rows are matched by their labels, and may come in any order. A ``table`` lists all cells with the
child changing *slowest* and the last parent fastest, so the lawn's would be 0.9, 0.3, 0.1, 0.7.
`probability_block` reads both forms. We write ``table`` only for a node with no parents, because
R bnlearn takes no other.

References
----------
"The Interchange Format for Bayesian Networks",
https://www.cs.washington.edu/dm/vfml/appendixes/bif.htm
"""

import re
from collections.abc import Iterator
from itertools import product

from bnlearn_params.formats.editor import Span
from bnlearn_params.formats.limits import check_depth
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.node_texts import node_texts
from bnlearn_params.formats.probability_block import PROPERTY, ProbabilityBlock
from bnlearn_params.formats.scanner import Scanner, quoted, split_at_commas, split_into, split_words
from bnlearn_params.model.network import Network

# What opens a list of states: "discrete [ 3 ] {". The count, or all of "[ 3 ]", may be absent.
_STATES_OPENING = re.compile(r"\s*+discrete\s*+(?:\[\s*+(?P<count>[0-9]{0,9})\s*+\])?\s*+\{", re.I)
# A name that cannot stand bare: it has a space, BIF's punctuation, a control character or a lone
# surrogate; or it has // or /*, which open a comment; or it is empty.
_NEEDS_QUOTES = re.compile(r'[\s,;|(){}"\\\x00-\x1f\ud800-\udfff]|/[/*]|^$')


def read(text: str, source: str) -> NetworkBuilder:
    return read_blocks(text, source)[0]


def read_blocks(text: str, source: str) -> tuple[NetworkBuilder, list[ProbabilityBlock], Span]:
    """Do as `read` does. Also return the blocks of the tables, and where the last block stands."""
    scanner = Scanner(text, source, "//", "/*")
    blocks, last_block = [], (0, 0)
    depth = 0  # of open network blocks; some writers put every other block inside one
    while token := scanner.next().lower():
        place = scanner.token_start
        if token == "variable":
            _read_variable(scanner)
            last_block = place, scanner.position
        elif token == "probability":
            blocks.append(ProbabilityBlock(scanner, states_by_number=False))
            scanner.builder.check_table_count(len(blocks), scanner.token_start)
            last_block = place, scanner.position
        elif token == "network":
            scanner.builder.annotator.note_network_name(scanner.block_name())
            depth += 1
            check_depth(depth, source)
        elif token == "property":
            _read_property(scanner, "")
        elif token == "}" and depth:
            depth -= 1
        elif token != ";":
            raise scanner.unexpected(token, "'network', 'variable' or 'probability'")
    if depth:
        raise scanner.unexpected("", "'}'")
    for block in blocks:
        block.add_to_builder()
    return scanner.builder, blocks, last_block


def _read_property(scanner: Scanner, node: str) -> None:
    text = scanner.take(PROPERTY)
    scanner.builder.annotator.add_property(node, text[0] if text else "")


def _read_variable(scanner: Scanner) -> None:
    place = scanner.token_start
    name = scanner.block_name()
    states = None
    while (token := scanner.next().lower()) != "}":
        if token == "type" and states is None:
            states = _read_states(scanner, name)
        elif token == "property":
            _read_property(scanner, name)
        elif token != ";":
            raise scanner.unexpected(token, "'type', 'property' or '}'")
    scanner.builder.add_node(name, states or [], place)


def _read_states(scanner: Scanner, name: str) -> list[str]:
    """Read what follows ``type``.

    Writers differ on what separates the states, so the declared count is used to choose how to
    split them. Some files have a wrong count, so it is not enforced.
    """
    opening = scanner.take(_STATES_OPENING)
    if not opening:
        node_type = scanner.next()
        if node_type.lower() in ("discrete", ""):
            raise scanner.unexpected(scanner.next(), "'[ n ] { states }'")
        raise scanner.builder.unsupported(scanner.token_start, name, node_type)
    text = scanner.until("}", barred="{")
    if (states := split_into(text, int(opening["count"] or 0))) is not None:
        return states
    states = split_at_commas(text)
    return split_words(text) if len(states) == 1 else states


def write(network: Network) -> Iterator[str]:
    nodes = node_texts(network, "BIF")
    yield "network unknown {\n}"
    for node in nodes:
        states = ", ".join(map(spelt_name, node.states))
        yield f"variable {spelt_name(node.name)} {{"
        yield f"  type discrete [ {len(node.states)} ] {{ {states} }};\n}}"
    for node in nodes:
        family = spelt_name(node.name)
        if node.parents:
            family += " | " + ", ".join(spelt_name(parent.name) for parent in node.parents)
        yield f"probability ( {family} ) {{"
        configurations = product(*(map(spelt_name, parent.states) for parent in node.parents))
        for given, row in zip(configurations, node.rows, strict=True):
            opening = f"({', '.join(given)})" if given else "table"
            yield f"  {opening} {', '.join(row)};"
        yield "}"


def spelt_name(text: str) -> str:
    return quoted(text) if _NEEDS_QUOTES.search(text) else text
