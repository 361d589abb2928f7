"""BIF, as JavaBayes, R bnlearn, pgmpy and aGrUM write it."""

import re
from collections.abc import Iterator
from itertools import product

from bnlearn_params import settings
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.node_texts import node_texts
from bnlearn_params.formats.probability_block import PROPERTY, ProbabilityBlock
from bnlearn_params.formats.scanner import (
    C_COMMENTS,
    Scanner,
    bracketed_phrases,
    phrases,
    quoted,
    too_deep,
    unquoted,
    words,
)
from bnlearn_params.model.network import Network

_DISCRETE = re.compile(r"\s*+discrete\s*+(?:\[\s*+([0-9]{0,9})\s*+\])?\s*+\{", re.I)
_NEEDS_QUOTES = re.compile(r'[\s,;|(){}"\\\x00-\x1f\ud800-\udfff]|/[/*]|^$')


def read(text: str, source: str) -> NetworkBuilder:
    scanner = Scanner(text, source, C_COMMENTS)
    blocks, depth = [], 0
    while token := scanner.next().lower():
        if token == "variable":
            _read_variable(scanner)
        elif token == "probability":
            blocks.append(ProbabilityBlock(scanner, by_number=False))
            scanner.builder.check_table_count(len(blocks), scanner.start)
        elif token == "network":  # some writers nest every block inside this one
            scanner.until("{", ";}")
            depth += 1
            if depth > settings.file_nesting:
                raise too_deep(source)
        elif token == "property":
            scanner.take(PROPERTY)
        elif token == "}" and depth:
            depth -= 1
        elif token != ";":
            raise scanner.unexpected(token, "'network', 'variable' or 'probability'")
    if depth:
        raise scanner.unexpected("", "'}'")
    for block in blocks:
        block.add_to_builder()
    return scanner.builder


def _read_variable(scanner: Scanner) -> None:
    place = scanner.start
    name, states = unquoted(scanner.until("{", ";}").strip()), None
    while (token := scanner.next().lower()) != "}":
        if token == "type" and states is None:
            states = _read_states(scanner, name)
        elif token == "property":
            scanner.take(PROPERTY)
        elif token != ";":
            raise scanner.unexpected(token, "'type', 'property' or '}'")
    scanner.builder.add_node(name, states or [], place)


def _read_states(scanner: Scanner, name: str) -> list[str]:
    """The list wins over the declared count, which only decides whether spaces separate."""
    opening = scanner.take(_DISCRETE)
    if not opening:
        kind = scanner.next()
        if kind.lower() in ("discrete", ""):
            raise scanner.unexpected(scanner.next(), "'[ n ] { states }'")
        raise scanner.builder.unsupported(scanner.start, name, kind)
    text = scanner.until("}", "{")
    states, declared = phrases(text), int(opening[1] or 0)
    if len(states) != declared and len(bracketed := bracketed_phrases(text)) == declared:
        return bracketed
    if len(states) != declared and (len(states) == 1 or len(words(text)) == declared):
        return words(text)
    return states


def _name(text: str) -> str:
    return quoted(text) if _NEEDS_QUOTES.search(text) else text


def write(network: Network) -> Iterator[str]:
    nodes = node_texts(network, "BIF")
    yield "network unknown {"
    yield "}"
    for node in nodes:
        yield f"variable {_name(node.name)} {{"
        yield f"  type discrete [ {len(node.states)} ] {{ {', '.join(map(_name, node.states))} }};"
        yield "}"
    for node in nodes:
        parents = ", ".join(_name(parent.name) for parent in node.parents)
        yield f"probability ( {_name(node.name)}{parents and ' | ' + parents} ) {{"
        labels = product(*(map(_name, parent.states) for parent in node.parents))
        for states, row in zip(labels, node.rows, strict=True):
            opening = f"({', '.join(states)})" if states else "table"
            yield f"  {opening} {', '.join(row)};"
        yield "}"
