"""The UAI competition's format. Nodes and states have no names, and are called "0", "1", ..."""

import math
import re
from functools import partial

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import shown, warn
from bnlearn_params.formats.network_builder import NetworkBuilder, first_parent_fastest
from bnlearn_params.formats.scanner import HASH_COMMENTS, Scanner
from bnlearn_params.nodes.table.layout import MOST_PARENTS, check_table_size

_WORDS_AT_ONCE = 4096


def _count(scanner: Scanner, what: str, below: int = 10**12) -> int:
    token = scanner.next()
    if not (token.isascii() and token.isdigit() and len(token) < 13 and int(token) < below):
        raise scanner.unexpected(token, what)
    return int(token)


def read(text: str, source: str) -> NetworkBuilder:
    scanner = Scanner(text, source, HASH_COMMENTS)
    builder = scanner.builder
    if (kind := scanner.next()).upper() != "BAYES":
        raise scanner.unexpected(kind, "'BAYES' (only directed networks can be represented)")
    for v in range(_count(scanner, "the number of variables")):
        card = _count(scanner, "a number of states")
        check_table_size(str(v), [card])
        builder.check_room(str(v), card)
        builder.add_node(str(v), list(map(str, range(card))), scanner.start)
    nodes, scopes = len(builder.states), []
    for _ in range(_count(scanner, f"the number of tables, at most {nodes}", nodes + 1)):
        size = _count(scanner, f"the size of a scope, at most {MOST_PARENTS + 1}", MOST_PARENTS + 2)
        place = scanner.start
        scopes.append(([str(_count(scanner, "a variable", nodes)) for _ in range(size)], place))
    is_agrum = bool(re.search(r"^\d+( \d+)+ +# \S", text, re.M)) and all(
        scope[-1:] == [str(v)] for v, (scope, _) in enumerate(scopes)
    )
    if is_agrum and any(len(scope) > 2 for scope, _ in scopes):
        warn(
            f"{source} names its scopes in comments as aGrUM does, so the first parent is taken "
            "to change fastest."
        )
    for scope, place in scopes:
        span = _table_span(scanner)
        builder.add_family(
            scope[-1:] + scope[:-1], place, partial(_table, scanner, scope, span, is_agrum)
        )
    if token := scanner.next():
        raise scanner.unexpected(token, "the end of the file")
    return builder


def _table_span(scanner: Scanner) -> tuple[int, int] | None:
    """Pass over one table, and return where its numbers are; None if the file has ended."""
    if scanner.accept(""):
        return None
    left, start = _count(scanner, "the size of a table"), scanner.at
    while left:
        step = min(left, _WORDS_AT_ONCE)
        if not scanner.take(re.compile(rf"(?:\s++\S++){{{step}}}+")):
            raise scanner.builder.error(
                start, f"a table of {shown(left)} more numbers is truncated."
            )
        left -= step
    return start, scanner.at


def _table(
    scanner: Scanner,
    scope: list[str],
    span: tuple[int, int] | None,
    is_agrum: bool,
    shape: tuple[int, ...],
) -> Floats | None:
    if span is None:
        return None
    text = scanner.text[span[0] : span[1]]
    numbers = scanner.builder.numbers(text, math.prod(shape), span[0], scope[-1])
    return first_parent_fastest(numbers, shape) if is_agrum else numbers
