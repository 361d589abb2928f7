"""A graph as a CSV file of edges."""

import csv
import io
import re

from bnlearn_params.errors import FormatError, shown
from bnlearn_params.formats.scanner import check_item_count
from bnlearn_params.graph.labels import as_number
from bnlearn_params.graph.structure import Structure
from bnlearn_params.graph.time import as_parent

_HEADERS = (
    ("from", "to"),
    ("parent", "child"),
    ("source", "target"),
    ("src", "dst"),
    ("cause", "effect"),
    ("var1", "var2"),
    ("variable 1", "variable 2"),
    ("variable1", "variable2"),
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
    if matrix := _from_matrix([cells for _, cells in rows], source):
        return matrix
    start, columns, width = _find_header([cells for _, cells in rows], source)
    nodes, edges = [], []
    for line, cells in rows[start:]:
        if len(cells) > width:
            raise FormatError(f"{source}, line {line}: {shown(cells)} has more than {width} cells.")
        ends = [cells[at] for at in columns if at < len(cells) and cells[at]]
        nodes += ends
        others = [x for at, x in enumerate(cells) if at not in columns]
        ends = ends[:: _direction(others, f"{source}, line {line}")]
        edges += [ends] * (len(ends) == 2)
    if not edges:
        raise FormatError(f"{source} has no edges: no row has both a parent and a child.")
    known, children = set(nodes), {child for _, child in edges}
    lagged = {name: as_parent(name, known, children) for name in nodes}
    return Structure([(lagged[parent], child) for parent, child in edges], nodes=lagged.values())


def _direction(cells: list[str], where: str) -> int:
    """Follow an arrow in one of a row's other cells."""
    for cell in (cell for cell in cells if re.fullmatch(r"[<o]?-+[>o]?", cell) and len(cell) > 1):
        if not re.fullmatch(r"<-+|-+>", cell):
            raise FormatError(
                f"{where}: the edge {shown(cell)} has no one direction. Direct it with ->."
            )
        return -1 if cell[0] == "<" else 1
    return 1


def _from_matrix(rows: list[list[str]], source: str) -> Structure | None:
    """Read a square of 0 and 1 that has the same names on both sides. Rows are parents."""
    names = [cells[0] for cells in rows[1:]]
    columns = rows[0][-len(names) :] if names else []
    if len(names) < 2 or sorted(columns) != sorted(names) or len(rows[0]) > len(names) + 1:
        return None
    edges = []
    for parent, *cells in rows[1:]:
        marks = [as_number(cell or 0) for cell in cells]
        if len(cells) != len(names) or not set(marks) <= {0, 1}:
            raise FormatError(
                f"{source}: the row of {shown(parent)} must hold {len(names)} times 0 or 1."
            )
        edges += [(parent, child) for child, mark in zip(columns, marks, strict=True) if mark]
    return Structure(edges, nodes=names)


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
