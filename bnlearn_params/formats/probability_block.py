"""The `probability ( child | parents ) { rows }` blocks that BIF and DSC share."""

import math
import re
from collections.abc import Iterator
from itertools import product, repeat

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import listed, shown
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.scanner import STRING, Scanner, bracketed_phrases, phrases, words

# A property ends at a semicolon. Without one it ends with its line, or where its block does.
PROPERTY = re.compile(rf'(?:[^";{{}}\n]++|{STRING}|\{{[^{{}}\n]*+\}}|["{{])*+;?')
_KEYWORD = re.compile(r"[\s;]*+(?:(table|default|property|function|type)(?![a-z_])\s*+:?)?", re.I)
_STATEMENT = re.compile(rf'(?:[^";]++|{STRING}|")*+')
_PLAIN_BLOCK = re.compile(r'[^"{}]*+\}')


def family_names(header: str, builder: NetworkBuilder) -> list[str]:
    """Split "child | parent, parent". Spaces separate names unless a declared name holds them."""
    if '"' in header:
        return words(header)
    names = []
    for phrase in phrases(header.replace("|", ",")):
        parts = phrase.split()
        is_list = not builder.has(phrase) and any(map(builder.has, parts))
        names += parts if is_list else [phrase]
    return names


class ProbabilityBlock:
    """One block, found in a first pass and read once all nodes are known.

    `by_number` says that rows name their parents' states by 0-based number, as in DSC.
    """

    def __init__(self, scanner: Scanner, by_number: bool) -> None:
        self.text, self.builder, self.place = scanner.text, scanner.builder, scanner.start
        self.by_number = by_number
        scanner.expect("(")
        self.header, bracket, rest = scanner.until("{").rpartition(")")
        if not bracket or rest.strip():
            raise scanner.unexpected(rest.strip()[:20] or "{", "') {'")
        self.start = scanner.at
        if not scanner.take(_PLAIN_BLOCK):
            scanner.skip_block()
        self.end = scanner.at - 1
        self.names: list[str] = []

    def add_to_builder(self) -> None:
        self.names = family_names(self.header, self.builder)
        self.builder.add_family(self.names, self.place, self._read, self._row_place)

    def _labels(self) -> list[list[str]]:
        states = [self.builder.states[name] for name in self.names[1:]]
        return [list(map(str, range(len(s)))) for s in states] if self.by_number else states

    def _read(self, shape: tuple[int, ...]) -> Floats | None:
        table = self._read_regular(shape)
        return self._read_statements(shape) if table is None else table

    def _read_regular(self, shape: tuple[int, ...]) -> Floats | None:
        """Read in bulk the usual layout, "(a, b) 0.1, 0.9;" once per row. Else return None."""
        body, rows = self.text[self.start : self.end], math.prod(shape[:-1])
        if len(shape) == 1 or '"' in body or not body.count("(") == body.count(";") == rows:
            return None
        *parts, tail = body.replace(")", ";").split(";")
        labels, values = parts[::2], parts[1::2]
        commas = set(map(str.count, values, repeat(",")))
        if len(parts) != 2 * rows or tail.strip() or commas != {shape[-1] - 1}:
            return None
        first, *others = self._labels()
        keys = map(", ".join, product(["(" + state for state in first], *others))
        row_of = dict(zip(map(str.strip, labels), range(rows), strict=True))
        numbers = ",".join(values)
        try:
            order = list(map(row_of.pop, keys))
            table = np.array(numbers.split(","), dtype=np.float64)
        except (KeyError, ValueError):
            return None
        return None if "_" in numbers else table.reshape(rows, -1).take(order, axis=0)

    def _statements(self) -> Iterator[tuple[str, str, int]]:
        """Yield (keyword or "", the text after it, place)."""
        at = self.start
        while True:
            opening = _KEYWORD.match(self.text, at, self.end)
            assert opening is not None
            keyword = (opening[1] or "").lower()
            if opening.end() == self.end:
                return
            pattern = PROPERTY if keyword == "property" else _STATEMENT
            rest = pattern.match(self.text, opening.end(), self.end)
            assert rest is not None
            at = max(rest.end(), opening.end() + (not keyword))
            yield keyword, rest[0], opening.start(1) if keyword else opening.end()

    def _labelled_rows(self) -> Iterator[tuple[int, str, int]]:
        """Yield (row number, its numbers as text, place)."""
        codes = [{label: code for code, label in enumerate(labels)} for labels in self._labels()]
        for keyword, text, place in self._statements():
            if not keyword and text.startswith("("):
                labels, _, values = text[1:].rpartition(")")
                yield self._row_number(labels, codes, place), values.lstrip().lstrip(":"), place

    def _row_number(self, text: str, codes: list[dict[str, int]], place: int) -> int:
        labels = phrases(text)
        for split in (bracketed_phrases, words):
            labels = labels if len(labels) == len(codes) else split(text)
        if len(labels) != len(codes):
            raise self.builder.error(
                place,
                f"the row {shown(text)} of {shown(self.names[0])} needs one state for each parent "
                f"({listed(self.names[1:])}), then its numbers and a ';'.",
            )
        row = 0
        for parent, label, known in zip(self.names[1:], labels, codes, strict=True):
            if label not in known:
                fault = f"{shown(label)} is not a state of {shown(parent)}; it has {listed(known)}."
                raise self.builder.error(place, fault)
            row = row * len(known) + known[label]
        return row

    def _read_statements(self, shape: tuple[int, ...]) -> Floats | None:
        """Apply `table`, then `default` to what is unset, then labelled rows, in that order."""
        child, rows, width = self.names[0], math.prod(shape[:-1]), shape[-1]
        whole: dict[str, Floats] = {}
        function = next((text for key, text, _ in self._statements() if key == "function"), "")
        for keyword, text, place in self._statements():
            if keyword in ("table", "default") or (not keyword and not text.startswith("(")):
                if (keyword or "table") in whole or (not keyword and rows > 1):
                    raise self.builder.error(place, f"unexpected {shown(text)} for {shown(child)}.")
                count = width if keyword == "default" else rows * width
                numbers = self.builder.numbers(text, count, place, child)
                whole[keyword or "table"] = numbers.reshape(width, -1).T  # the child is slowest
        table, is_set = np.zeros((rows, width)), np.zeros(rows, dtype=np.bool_)
        if whole:
            table[...] = whole.get("table", whole.get("default"))
        for row, text, place in self._labelled_rows():
            numbers = self.builder.numbers(text, width, place, child)
            if is_set[row]:
                raise self.builder.error(
                    place, f"the table of {shown(child)} gives this row twice."
                )
            table[row], is_set[row] = numbers, True
        if function and not is_set.all():
            raise self.builder.error(
                self.place,
                f"the table of {shown(child)} is given by the function {shown(function.strip())}, "
                "which is not expanded. Export full tables, or use load_structure.",
            )
        if whole or is_set.all():
            return table
        if not is_set.any():
            return None
        codes = np.unravel_index(is_set.argmin(), shape[:-1])
        missing = [labels[code] for labels, code in zip(self._labels(), codes, strict=True)]
        raise self.builder.error(
            self.place,
            f"the table of {shown(child)} is missing the row for ({listed(missing)}). Write every "
            "row, or a default; rows implied by a function such as max are not expanded. "
            "To read only the graph and the states, use load_structure.",
        )

    def _row_place(self, row: int) -> int:
        places = [place for number, _, place in self._labelled_rows() if number == row]
        general = (place for keyword, _, place in self._statements() if keyword != "property")
        return places[-1] if places else next(general, self.place)
