"""A graph as a CSV file of edges."""

import csv
import io

from bnlearn_params.errors import FormatError, shown
from bnlearn_params.formats.scanner import check_item_count
from bnlearn_params.graph.structure import Structure

_HEADERS = (
    ("from", "to"),
    ("parent", "child"),
    ("source", "target"),
    ("src", "dst"),
    ("cause", "effect"),
)
_SEPARATORS = ",;\t"


def read(text: str, source: str) -> Structure:
    """Read a header such as from,to and one edge a row. A row with one name adds a lone node."""
    check_item_count(text.count("\n"), 1, "rows", source)
    check_item_count(sum(map(text.count, _SEPARATORS)), 8, "cells", source)
    sep = max(_SEPARATORS, key=text[:10_000].count)
    reader = csv.reader(io.StringIO(text), delimiter=sep, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise FormatError(f"{source}, line {reader.line_num}: {error}.") from None
    rows = [(line, cells) for line, cells in rows if any(cells)]
    start, columns, width = _find_header([cells for _, cells in rows], source)
    nodes, edges = [], []
    for line, cells in rows[start:]:
        if len(cells) > width:
            raise FormatError(f"{source}, line {line}: {shown(cells)} has more than {width} cells.")
        ends = [cells[at] for at in columns if at < len(cells) and cells[at]]
        nodes += ends
        edges += [ends] * (len(ends) == 2)
    if not edges:
        raise FormatError(f"{source} has no edges: no row has both a parent and a child.")
    return Structure(edges, nodes=nodes)


def _find_header(rows: list[list[str]], source: str) -> tuple[int, list[int], int]:
    """Return the first row of edges, the parent's and child's columns, and the header's width."""
    for number, cells in enumerate(rows[:100]):
        names = [cell.lower() for cell in cells]
        for header in _HEADERS:
            if set(header) <= set(names):
                return number + 1, [names.index(name) for name in header], len(names)
    if rows and all(len(cells) <= 2 for cells in rows):
        return 0, [0, 1], 2
    raise FormatError(
        f"{source} is not an edge list. It needs two columns, or a header with from and to, "
        "parent and child, or source and target."
    )
