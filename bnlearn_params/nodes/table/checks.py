"""Reading and checking the arrays that users give as tables, counts or pseudo-counts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import StructureError, as_floats, shown, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.nodes.notation import entry_fields
from bnlearn_params.nodes.table.layout import RowLayout, TableLayout

_Node = TypeVar("_Node", bound=Label)
_Value = TypeVar("_Value")

_ROW_SUM_TOLERANCE = 0.01 + 1e-12
"""A row whose sum is further from 1 is refused. Three times 0.33 is just allowed."""
_PRINTING_ERROR = 1e-4
"""A row that is off by less, as in a file with few digits, is rescaled with no warning."""
_ROUNDING_ERROR = 1e-13
"""A row that is off by less keeps its bits, so that saving and loading is exact."""


class TableError(StructureError):
    """A fault in one `row` of one `node`'s table, which a file reader can trace to a line."""

    node: int = 0
    row: int = 0


def by_position(
    graph: Graph, values: Mapping[_Node, _Value], what: str, nodes: Iterable[int] | None = None
) -> list[_Value]:
    """Turn a user's {node: value} into a list, for `nodes` or else for every node.

    `what` names the values in messages, as in "a table".
    """
    if not isinstance(values, Mapping):
        raise StructureError(f"Give {what} for each node as {{node: ...}}, not {shown(values)}.")
    entries = {graph.position(node): value for node, value in values.items()}
    if len(entries) < len(values):
        raise StructureError(f"Two entries give {what} for the same node.")
    # In a network over time, a node's copies take its entry unless they have their own.
    entries = {copy: entries[v] for copy, v in enumerate(graph.sources) if v in entries} | entries
    wanted = list(range(len(graph.nodes)) if nodes is None else nodes)
    for v in wanted:
        if v not in entries:
            raise StructureError(f"{graph.name(v)} has no entry; give {what} for each node.")
    return [entries[v] for v in wanted]


def check_shape(graph: Graph, v: int, array: Floats, what: str) -> None:
    """Refuse an array that has not the shape of node v's table."""
    shape = graph.table_shape(v)
    if array.shape != shape:
        raise StructureError(
            f"{graph.name(v)} needs {what} of shape {shape} (its parents in order, then itself), "
            f"not {array.shape}."
        )


def flattened(layout: TableLayout, tables: Sequence[object], what: str) -> Floats:
    """Join one array per table. Each must have its table's shape and no negative entry."""
    flat = np.empty(layout.size)
    for v, table in zip(layout.nodes, tables, strict=True):
        array = _as_array(layout.graph, v, table)
        check_shape(layout.graph, v, array, what)
        flat[layout.part(v)] = array.ravel()
    check_entries(layout, flat)
    return flat


def _as_array(graph: Graph, v: int, table: object) -> Floats:
    """Read a frame, a `CPD`, its `parameters`, or anything that NumPy takes as an array."""
    if hasattr(table, "columns") or hasattr(table, "iloc"):
        return _by_label(graph, v, table)
    table = getattr(table, "parameters", table)
    if isinstance(table, Mapping):
        [table] = entry_fields(graph, v, table, ["table"])
    return as_floats(table, f"The entry for {graph.name(v)}")


def _by_label(graph: Graph, v: int, table: pd.DataFrame | pd.Series) -> Floats:
    """Read a pandas object laid out as `CPT.to_frame` does, by its labels."""
    frame = table if table.ndim == 2 else table.to_frame().T
    # A label that comes twice leaves some cell at NaN, which `check_entries` refuses.
    result = np.full(graph.table_shape(v), np.nan)
    parent_codes = []
    for u in graph.parents[v]:
        if graph.nodes[u] not in frame.index.names:
            raise StructureError(
                f"The frame for {graph.name(v)} needs an index level named {graph.name(u)}; "
                "or pass an array."
            )
        level = frame.index.get_level_values(frame.index.names.index(graph.nodes[u]))
        parent_codes.append(np.array([graph.code(u, state) for state in level])[:, None])
    state_codes = np.array([[graph.code(v, state) for state in frame.columns]])
    if frame.size != result.size:
        raise StructureError(f"{graph.name(v)} needs {result.size} numbers.")
    result[(*parent_codes, state_codes)] = as_floats(frame, f"The entry for {graph.name(v)}")
    return result


def _row_error(layout: TableLayout, row: int, fault: str) -> TableError:
    """Return the error for a row of `layout`. `fault` ends the sentence that names the row."""
    v, row = layout.locate(row)
    error = TableError(f"The row of {layout.graph.name(v)}{layout.graph.given(v, row)} {fault}")
    error.node, error.row = v, row
    return error


def check_entries(layout: TableLayout, flat: Floats) -> None:
    """Refuse tables with an entry that is negative, infinite or NaN."""
    valid = (flat >= 0) & (flat < np.inf)
    if not valid.all():
        cell = int(valid.argmin())
        row = layout.row_of(cell)
        fault = f"holds {flat[cell]:g}; entries must be finite and not negative."
        raise _row_error(layout, row, fault)


def as_probabilities(
    layout: RowLayout, flat: Floats, error_of: Callable[[int, str], Exception]
) -> Floats:
    """Rescale rows that are within 0.01 of summing to 1, and refuse the others.

    `error_of(row, fault)` words the error or the warning, since only the caller can name a row.
    """
    with np.errstate(over="ignore"):
        sums = layout.row_sums(flat)
    error = np.abs(sums - 1)
    if error.max(initial=0) <= _ROUNDING_ERROR:
        return flat
    worst = int(error.argmax())
    if error[worst] > _ROW_SUM_TOLERANCE:
        first = int((error > _ROW_SUM_TOLERANCE).argmax())
        raise error_of(first, f"sums to {sums[first]:.6g}; each row must sum to 1 within 0.01.")
    if error[worst] > _PRINTING_ERROR:
        fault = f"sums to {sums[worst]:.6g}; rows have been rescaled to sum to 1."
        warn(str(error_of(worst, fault)))
    divisors: Floats = layout.spread(np.where(error > _ROUNDING_ERROR, sums, 1.0))
    return flat / divisors


def checked_tables(layout: TableLayout, flat: Floats) -> Floats:
    """Return tables whose rows are distributions, or raise a `TableError`."""
    check_entries(layout, flat)
    return as_probabilities(layout, flat, partial(_row_error, layout))
