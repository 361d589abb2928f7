"""Microsoft's DSC, as R bnlearn writes it."""

import re

from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.probability_block import ProbabilityBlock
from bnlearn_params.formats.scanner import C_COMMENTS, Scanner, unquoted, words

_DISCRETE = re.compile(r"\s*+[:=]?\s*+discrete\s*+\[\s*+\d++\s*+\]\s*+=?\s*+\{", re.I)
_NETWORK_NAME = re.compile(r'[ \t]*+(?:"[^"]*+"|[^\s{]*+)')


def read(text: str, source: str) -> NetworkBuilder:
    scanner = Scanner(text, source, C_COMMENTS)
    blocks = []
    while token := scanner.next().lower():
        if token == "node":
            _read_node(scanner)
        elif token == "probability":
            blocks.append(ProbabilityBlock(scanner, by_number=True))
            scanner.builder.check_table_count(len(blocks), scanner.start)
        elif token in ("network", "properties"):
            scanner.take(_NETWORK_NAME)
            if scanner.accept("{"):
                scanner.skip_block()
        elif token not in ("belief", ";"):
            raise scanner.unexpected(token, "'belief network', 'node' or 'probability'")
    for block in blocks:
        block.add_to_builder()
    return scanner.builder


def _read_node(scanner: Scanner) -> None:
    place = scanner.start
    name, states = unquoted(scanner.until("{", ";}").strip()), []
    while (token := scanner.next().lower()) != "}":
        if token == "type" and scanner.take(_DISCRETE):
            states = words(scanner.until("}", "{"))
        elif token == "type":
            raise scanner.builder.unsupported(place, name, scanner.until(";").strip(" \t:="))
        elif token != ";":
            scanner.until(";", "}")
    scanner.builder.add_node(name, states, place)
