"""Taking the states of undeclared nodes from the data.

A first pass collects the labels in each block as `Sightings`, which add. A categorical column
then gives its categories, in order; any other gives its distinct values, sorted. Since nobody has
looked at these states, likely mistakes draw a warning: a column of measurements or ids, a row of
totals, or one label spelt in two ways.
"""

import math
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

from bnlearn_params import settings
from bnlearn_params.data.cells import GAP_TEXTS, is_gap, is_named_gap
from bnlearn_params.data.findings import is_finding
from bnlearn_params.data.guard import tidy
from bnlearn_params.data.raw import Column, RawBlock, Style
from bnlearn_params.errors import DataError, TooLargeError, advice, listed, shown, warn
from bnlearn_params.graph.graph import Graph, how_to_declare
from bnlearn_params.graph.intervals import spelt_ranges
from bnlearn_params.graph.labels import Label, as_number, exact_key, loose_key, plain
from bnlearn_params.graph.states import States, has_own_order

_FEWEST_SUSPECT = 10
"""A column with fewer distinct values than this is never suspected of not being discrete."""
_MOST_WHOLE_NUMBERS = 50
"""A column with more distinct whole numbers than this looks continuous, unless they are codes."""
_NAME_OF_CODES = re.compile(
    "id|code|site|centre|center|clinic|hospital|ward|school|class|cluster|group|stratum|region|"
    "district|county|zip|postcode|farm|plant|batch|subject|patient",
    re.IGNORECASE,
)
_WORD_OF_AMOUNTS = re.compile(
    "per|in|of|n|num|count|total|size|age|score|percent|pct|cost|price|"
    "(minute|hour|day|week|month|year)s?",
    re.IGNORECASE,
)
_SPARSE = 10
"""Codes of one length use less than one in so many of the numbers in their range."""
_MOST_RARE_LABELS = 20
"""A column with more labels than this looks like ids, if they average under two rows each."""
_SAMPLE_SIZE = 1000
"""How many of a column's labels are examined to tell whether they are numbers."""

_STATES_TO_NETICA = GAP_TEXTS - {"", "*", "?"}
_TOTALS = ("total", "totals", "total:", "grand total", "sum")

_Seen = tuple[Label, bool]
"""A label as the source has it, and whether it is a cell of a text file."""


@dataclass
class _ColumnLabels:
    """The distinct labels of one column, by their `exact_key`, in order of appearance.

    `is_categorical` holds while every block has been a categorical with these same categories, and
    `is_ordered` while each was an ordered one.
    """

    seen: dict[Hashable, _Seen]
    is_categorical: bool
    is_ordered: bool

    def __add__(self, other: "_ColumnLabels") -> "_ColumnLabels":
        if not self.seen or not other.seen:
            return self if self.seen else other
        agree = self.is_categorical and other.is_categorical and list(self.seen) == list(other.seen)
        is_ordered = agree and self.is_ordered and other.is_ordered
        return _ColumnLabels(self.seen | other.seen, agree, is_ordered)


@dataclass
class Sightings:
    """The labels in the column of each undeclared node, in so many `rows` of the data."""

    columns: dict[Label, _ColumnLabels]
    rows: int

    def __add__(self, other: "Sightings") -> "Sightings":
        columns = {node: column + other.columns[node] for node, column in self.columns.items()}
        limit = settings.table_cells // 10
        for node, column in columns.items():
            if len(column.seen) > limit:
                raise TooLargeError(
                    f"The column {shown(node)} has {len(column.seen):,} distinct values or more, "
                    f"past the limit of {limit:,} states (a tenth of "
                    "bnlearn_params.settings.table_cells). If they are measurements, give it "
                    + advice("Bins or kinds.Gaussian()", "--bins or --gaussian")
                    + "; if they are identifiers, leave the node out."
                )
        return Sightings(columns, self.rows + other.rows)

    def states(self, graph: Graph) -> dict[int, States]:
        """Return the states of the nodes that were undeclared."""
        if not self.rows and not all(column.seen for column in self.columns.values()):
            raise DataError("The data has no rows.")
        columns = self.columns.items()
        return {graph.position(node): _states(node, column, self.rows) for node, column in columns}


def sightings_in(graph: Graph, raw: RawBlock) -> Sightings:
    """Collect a block's labels for the undeclared nodes, apart from those that are to be binned."""
    nodes = {v: graph.nodes[v] for v in graph.undeclared if v not in graph.to_bin}
    columns = {node: _column_labels(node, raw.labelled(v), raw.style) for v, node in nodes.items()}
    return Sightings(columns, len(raw))


def _column_labels(node: Label, column: Column, style: Style) -> _ColumnLabels:
    """Return the labels of a block's column that could be states."""
    seen = {}
    for label in map(plain, column.labels):
        is_cell = style.is_text and isinstance(label, str)
        text, value = str(label).strip() if is_cell else "", style.tidied(label)
        # An index such as #2, or a finding such as {a, b}, only refers to other states.
        is_index = style.has_indexes and text.startswith("#") and text[1:].isdecimal()
        is_reference = is_index or (style.has_findings and is_finding(text))
        if is_reference or is_named_gap(value, style.extra_gaps):
            continue
        if not is_gap(value) or label in column.literal:
            seen[exact_key(label)] = label, is_cell
        elif style.has_findings and value in _STATES_TO_NETICA:
            warn(
                f"The column {shown(node)} holds {shown(value)}, which is taken as a gap, though "
                "Netica takes it as a state. If it is one, declare the node's states; if not, "
                "name it with " + advice("DataFile(path, na=[...]).", "--na.")
            )
    return _ColumnLabels(seen, column.is_categorical, column.is_ordered)


def _states(node: Label, column: _ColumnLabels, rows: int) -> States:
    """Turn all that was seen in a column into the node's states, in order."""
    if not column.seen:
        fault = f"The column {shown(node)} has only gaps, so its states are unknown."
        raise DataError(f"{fault} {how_to_declare(node)}")
    seen = list(column.seen.values())
    spellings = [label for label, _ in seen]
    _warn_of_lookalikes(node, spellings)
    if column.is_categorical:
        return States(spellings, column.is_ordered or has_own_order(spellings))
    for label, is_cell in seen:
        if is_cell and str(label).strip().casefold() in _TOTALS:
            warn(
                f"The column {shown(node)} holds {shown(label)}, which is taken as a state. If "
                "that is a row of totals, delete it; if not, declare the node's states."
            )
    states = _merged_spellings(seen)
    _warn_if_not_discrete(node, states, rows)
    states = _sorted(states)
    return States(states, column.is_ordered or has_own_order(states))


def _sorted(states: list[Label]) -> list[Label]:
    """Sort numbers and ranges by value, and other labels as Python does, or else as text."""
    if all(as_number(state) is not None for state in states):
        return sorted(states, key=lambda state: (as_number(state), str(state)))
    if ranges := spelt_ranges(states):
        return [state for _, state in sorted(zip(ranges, states, strict=True))]
    try:
        return sorted(states)  # type: ignore[type-var]
    except TypeError:
        return sorted(states, key=str)


def _plain_number(label: Label) -> int | float | None:
    """Return the number that a label is, or spells as Python would; None for "007" or "1.10"."""
    if isinstance(label, bool) or as_number(label) is None:
        return None
    for number_type in (int, float):
        with suppress(ValueError):
            number: int | float = number_type(str(label))
            if str(number) == str(label):
                return number
    return None


def _merged_spellings(seen: list[_Seen]) -> list[Label]:
    """Return one state for 1, 1.0 and "1", and one for True and "TRUE".

    A typed value wins over text. A text file has no types, so its cells become numbers if all the
    column's labels are numbers.
    """
    labels = [tidy(str(label)) if is_cell else label for label, is_cell in seen]
    numbers = [_plain_number(label) for label in labels]
    all_numbers = None not in numbers
    all_whole = all(number is None or number % 1 == 0 for number in numbers)
    booleans = {loose_key(label): label for label in labels if isinstance(label, bool)}
    states: dict[Hashable, Label] = {}
    for label, number, (_, is_cell) in zip(labels, numbers, seen, strict=True):
        if number is None:
            state = booleans.get(loose_key(label), label) if booleans else label
            states[exact_key(state)] = state
        elif not isinstance(label, str) or (is_cell and all_numbers):
            states[number] = int(number) if all_whole else float(number)
        elif isinstance(earlier := states.get(number, label), str):
            states[number] = min(earlier, label, key=len)  # "1" rather than "1.0"
    return list(states.values())


def _warn_of_lookalikes(node: Label, labels: list[Label]) -> None:
    """Warn of the first texts that match loosely and yet stay separate, such as "Yes" and "yes"."""
    groups: dict[Hashable, list[str]] = {}
    for label in labels:
        if isinstance(label, str):
            groups.setdefault(loose_key(label), []).append(label)
    for group in groups.values():
        if len(group) > 1 and any(_plain_number(label) is None for label in group):
            warn(
                f"The column {shown(node)} has labels that differ only in case, spaces or "
                f"digits: {listed(sorted(group))}. They are separate states, except for spaces "
                "around a file's cells. To merge them, declare the node's states."
            )
            return


def _are_codes(node: Label, states: list[Label]) -> bool:
    """Whether whole numbers that recur stand for sites or the like, and not for amounts.

    Their name may say which. Or they count from 0 or 1 with no hole, which the tail of an amount
    would have. Or they all have the same length, and use few of the numbers of that length.
    """
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(node))
    if any(map(_WORD_OF_AMOUNTS.fullmatch, words)):
        return False
    if words and _NAME_OF_CODES.fullmatch(words[-1]):
        return True
    numbers = [as_number(str(state)) for state in states]
    if len(codes := sorted(int(x) for x in numbers if x is not None)) < len(states):
        return False
    places = (codes[-1] - codes[0]) // (math.gcd(*(x - codes[0] for x in codes)) or 1) + 1
    if codes[0] in (0, 1):
        return codes[-1] - codes[0] < len(codes)
    return len(str(codes[0])) == len(str(codes[-1])) and places > _SPARSE * len(codes)


def _warn_if_not_discrete(node: Label, states: list[Label], rows: int) -> None:
    if (count := len(states)) < _FEWEST_SUSPECT:
        return
    numbers = [as_number(str(state).replace(",", ".")) for state in states[:_SAMPLE_SIZE]]
    is_numeric = None not in numbers
    has_fractions = any(number is not None and number != number.to_integral() for number in numbers)
    are_rare = count == rows or count > max(rows / 2, _MOST_RARE_LABELS)
    are_many = count > _MOST_WHOLE_NUMBERS and not are_rare
    if is_numeric and (has_fractions or (are_many and not _are_codes(node, states))):
        looks = "continuous"
    elif are_rare:
        looks = "like an identifier or continuous" if is_numeric else "like an identifier"
    else:
        return
    in_python = f"Bins, as in states={{{shown(node)}: Bins(4)}}, or kinds.Gaussian()."
    remedy = advice(in_python, f"--bins {node}=4, or --gaussian {node}.")
    warn(
        f"The column {shown(node)} looks {looks}: it has {count:,} distinct values in {rows:,} "
        f"rows, and each becomes a state. Declare its states, or give it {remedy}"
    )
