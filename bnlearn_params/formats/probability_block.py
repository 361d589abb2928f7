"""Reading the ``probability ( child | parents ) { ... }`` blocks that BIF and DSC share.

A block holds statements of these forms, in any order::

    (no, off) 0.9, 0.1;     one row, labelled with the parents' states
    table 0.9, ..., 0.7;    every cell, with the child changing slowest
    0.8, 0.2;               the same with no keyword, if there is only one row
    default 0.5, 0.5;       the row for the configurations that have none
    function max;           a rule for the rows that are left out, which is not applied
    property ...;           ignored, as is "type ...;"

As in JavaBayes, a labelled row wins over ``table``, and ``table`` wins over ``default``.
"""

import math
import re
from collections.abc import Iterator
from itertools import compress, product, repeat
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import FormatError, listed, shown
from bnlearn_params.formats.editor import Span
from bnlearn_params.formats.network_builder import USE_STRUCTURE, NetworkBuilder, Shape, use_partial
from bnlearn_params.formats.scanner import STRING, Scanner, split_at_commas, split_into, split_words

# The text of a property, up to and with its semicolon. Without one it ends with its line, or at
# the brace that closes its block. Strings, and pairs of braces on one line, are passed over whole.
PROPERTY = re.compile(rf'(?:[^";{{}}\n]++|{STRING}|\{{[^{{}}\n]*+\}}|["{{])*+;?')
# The spaces and semicolons before a statement, then its keyword if it has one: "; default :".
_KEYWORD = re.compile(r"[\s;]*+(?:(table|default|property|function|type)(?![a-z_])\s*+:?)?", re.I)
# The rest of a statement, up to a semicolon that is outside any string.
_STATEMENT = re.compile(rf'(?:[^";]++|{STRING}|")*+')
# The rest of a block that has no strings or inner blocks, with its closing brace.
_PLAIN_BLOCK = re.compile(r'[^"{}]*+\}')


def family_names(header: str, builder: NetworkBuilder) -> list[str]:
    """Split "child | parent, parent". Spaces separate names unless a declared name holds them."""
    if '"' in header:
        return split_words(header)
    names = []
    for phrase in split_at_commas(header.replace("|", ",")):
        words = phrase.split()
        is_several = not builder.is_declared(phrase) and any(map(builder.is_declared, words))
        names += words if is_several else [phrase]
    return names


class BlockStatement(NamedTuple):
    """A statement that starts at `place`. The `text` after its keyword stands at `span`."""

    keyword: str
    text: str
    place: int
    span: Span


class ProbabilityBlock:
    """One block, which is taken in three steps.

    The constructor only moves the scanner past it, since the nodes may be declared further on.
    `add_to_builder` reads its header once they all are. The builder later asks for its table.

    `states_by_number` says that rows name their parents' states by number, as in DSC.
    """

    def __init__(self, scanner: Scanner, states_by_number: bool) -> None:
        self.text, self.builder, self.place = scanner.text, scanner.builder, scanner.token_start
        self.states_by_number = states_by_number
        scanner.expect("(")
        self.header, bracket, rest = scanner.until("{").rpartition(")")
        if not bracket or rest.strip():
            raise scanner.unexpected(rest.strip()[:20] or "{", "') {'")
        self.body_start = scanner.position
        if not scanner.take(_PLAIN_BLOCK):
            scanner.skip_block()
        self.body_end = scanner.position - 1
        has_property = self.text.find("property", self.body_start, self.body_end) >= 0
        self.builder.annotator.note("properties", has_property)

    def add_to_builder(self) -> None:
        names = family_names(self.header, self.builder)
        self.builder.add_family(names, self.place, self._read_table, self._row_place)
        self.child, *self.parents = names

    def parent_labels(self) -> list[list[str]]:
        """Return, for each parent, the labels by which rows name its states."""
        labels = [self.builder.states[parent] for parent in self.parents]
        return [list(map(str, range(len(x)))) for x in labels] if self.states_by_number else labels

    def _error(self, place: int, predicate: str) -> FormatError:
        return self.builder.error(place, f"the table of {shown(self.child)} {predicate}")

    def _read_table(self, shape: Shape) -> Floats | None:
        table = self._read_in_bulk(shape)
        return self._read_by_statement(shape) if table is None else table

    def _read_in_bulk(self, shape: Shape) -> Floats | None:
        """Read the usual layout, "(a, b) 0.1, 0.9;" once for each row, with no loop in Python.

        Return None for any other layout and for any fault, which the slow way then reports.
        """
        body = self.text[self.body_start : self.body_end]
        rows, width = math.prod(shape[:-1]), shape[-1]
        if not self.parents or '"' in body or not body.count("(") == body.count(";") == rows:
            return None
        # Cut the body into "(a, b", "0.1, 0.9", "(a, c", ... and check that the rows are even.
        *fields, tail = body.replace(")", ";").split(";")
        row_labels, row_numbers = fields[::2], fields[1::2]
        comma_counts = set(map(str.count, row_numbers, repeat(",")))
        numbers = ",".join(row_numbers)
        if len(fields) != 2 * rows or tail.strip() or comma_counts != {width - 1} or "_" in numbers:
            return None
        # Spell each configuration in our order as a row's label, and look up that row.
        first, *others = self.parent_labels()
        configurations = map(", ".join, product(["(" + state for state in first], *others))
        row_of_label = dict(zip(map(str.strip, row_labels), range(rows), strict=True))
        try:
            order = list(map(row_of_label.pop, configurations))
            table = np.array(numbers.split(","), dtype=np.float64)
        except (KeyError, ValueError):
            return None
        return table.reshape(rows, width).take(order, axis=0)

    def _read_by_statement(self, shape: Shape) -> Floats | None:
        """Read a block of any layout into a table with the axes (row, child's state)."""
        rows, width = math.prod(shape[:-1]), shape[-1]
        base = self._read_table_or_default(rows, width)
        table = np.full((rows, width), 0.0 if base is None else base)
        is_labelled = np.zeros(rows, dtype=np.bool_)
        for row, span, place in self.labelled_rows():
            table[row] = self.builder.numbers(self.text[slice(*span)], width, place, self.child)
            if is_labelled[row]:
                raise self._error(place, "gives this row twice.")
            is_labelled[row] = True
        if is_labelled.all():
            return table
        if function := next((x.text for x in self.statements() if x.keyword == "function"), ""):
            fault = f"is given by the function {shown(function.strip())}, which is not expanded."
            raise self._error(self.place, f"{fault} Export full tables, or use load_structure.")
        if base is None and self.builder.is_partial:
            return np.where(is_labelled[:, None], table, np.nan)
        if base is None and is_labelled.any():
            states = next(compress(product(*self.parent_labels()), ~is_labelled))
            fault = f"is missing the row for ({listed(states)}). Write every row, or a default;"
            rule = "rows implied by a function such as max are not expanded."
            raise self._error(self.place, f"{fault} {rule} {use_partial()} {USE_STRUCTURE}")
        return None if base is None else table

    def _read_table_or_default(self, rows: int, width: int) -> Floats | None:
        """Return the ``table`` if the block has one, or else its one ``default`` row, or None."""
        arrays: dict[str, Floats] = {}
        for keyword, text, place, _ in self.statements():
            if keyword in ("table", "default", "numbers"):
                role = "default" if keyword == "default" else "table"
                if role in arrays or (keyword == "numbers" and rows > 1):
                    fault = f"unexpected {shown(text)} for {shown(self.child)}."
                    raise self.builder.error(place, fault)
                count = width if role == "default" else rows * width
                numbers = self.builder.numbers(text, count, place, self.child)
                arrays[role] = numbers.reshape(width, -1).T  # the child changes slowest
        return arrays.get("table", arrays.get("default"))

    def statements(self) -> Iterator[BlockStatement]:
        """A statement with no keyword is given one: "row" if it is labelled, or else "numbers"."""
        position, end = self.body_start, self.body_end
        while (opening := _KEYWORD.match(self.text, position, end)) and opening.end() < end:
            keyword = (opening[1] or "").lower()
            pattern = PROPERTY if keyword == "property" else _STATEMENT
            rest = pattern.match(self.text, opening.end(), end)
            assert rest is not None
            position = rest.end()
            if not keyword:
                keyword = "row" if rest[0].startswith("(") else "numbers"
            place = opening.start(1) if opening[1] else rest.start()
            yield BlockStatement(keyword, rest[0], place, rest.span())

    def labelled_rows(self) -> Iterator[tuple[int, Span, int]]:
        """Yield each labelled row's number in our order, where its cells stand, and its place."""
        codes = [{x: code for code, x in enumerate(labels)} for labels in self.parent_labels()]
        for keyword, text, place, (_, end) in self.statements():
            if keyword == "row":
                labels, _, numbers = text[1:].rpartition(")")
                start = end - len(numbers.lstrip().lstrip(":"))
                yield self._row_number(labels, codes, place), (start, end), place

    def _row_number(self, text: str, codes: list[dict[str, int]], place: int) -> int:
        """Return the row that a label such as "no, off" names, given each parent's `codes`."""
        labels = split_into(text, len(self.parents))
        if labels is None:
            fault = f"the row {shown(text)} of {shown(self.child)} needs one state for each parent"
            rest = f"({listed(self.parents)}), then its numbers and a ';'."
            raise self.builder.error(place, f"{fault} {rest}")
        row = 0
        for parent, label, code_of in zip(self.parents, labels, codes, strict=True):
            if label not in code_of:
                fault = f"{shown(label)} is not a state of {shown(parent)}"
                raise self.builder.error(place, f"{fault}; it has {listed(code_of)}.")
            row = row * len(code_of) + code_of[label]
        return row

    def _row_place(self, row: int) -> int:
        """Return the place of a row's own statement, or else of the block's first."""
        own_places = [place for number, _, place in self.labelled_rows() if number == row]
        places = (x.place for x in self.statements() if x.keyword != "property")
        return own_places[-1] if own_places else next(places, self.place)
