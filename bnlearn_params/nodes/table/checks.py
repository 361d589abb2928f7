"""Checks on the arrays that users give as tables, counts or pseudo-counts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import StructureError, as_floats, shown, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.local_model import entry_fields
from bnlearn_params.nodes.table.layout import RowLayout, TableLayout

_ROW_SUM_TOLERANCE = 0.01 + 1e-12
_PRINTING_ERROR = 1e-4
_ROUNDING_ERROR = 1e-13


class TableError(StructureError):
    """A fault in one row of one table, which a file reader can trace to a line."""

    node: int = 0
    row: int = 0


def by_position(
    graph: Graph, values: Mapping[Any, Any], what: str, nodes: Iterable[int] | None = None
) -> list[Any]:
    """Return one value for each of `nodes`, or else for every node."""
    if not isinstance(values, Mapping):
        raise StructureError(f"Give {what} for each node as {{node: ...}}, not {shown(values)}.")
    found = {graph.position(node): value for node, value in values.items()}
    if len(found) < len(values):
        raise StructureError(f"Two entries give {what} for the same node.")
    wanted = list(range(len(graph.nodes)) if nodes is None else nodes)
    found = {x: found[v] for x, v in enumerate(graph.sources) if v in found} | found
    for v in wanted:
        if v not in found:
            raise StructureError(f"{graph.name(v)} has no entry; give {what} for each node.")
    return [found[v] for v in wanted]


def check_shape(graph: Graph, v: int, array: Floats, what: str) -> None:
    shape = graph.shape([*graph.parents[v], v])
    if array.shape != shape:
        raise StructureError(
            f"{graph.name(v)} needs {what} of shape {shape} (its parents in order, then itself), "
            f"not {array.shape}."
        )


def flattened(layout: TableLayout, tables: Sequence[Any], what: str) -> Floats:
    """Join one array per table. Each must have its table's shape and no negative entry."""
    flat, graph = np.empty(layout.size), layout.graph
    for v, table in zip(layout.nodes, tables, strict=True):
        if hasattr(table, "columns") or hasattr(table, "iloc"):
            table = _by_label(graph, v, table)
        elif isinstance(table := getattr(table, "parameters", table), Mapping):
            [table] = entry_fields(graph, v, table, ["table"])
        array = as_floats(table, f"The entry for {graph.name(v)}")
        check_shape(graph, v, array, what)
        flat[layout.part(v)] = array.ravel()
    check_entries(layout, flat)
    return flat


def _by_label(graph: Graph, v: int, table: Any) -> Floats:
    """Read a pandas object laid out as `CPT.to_frame` does, by its labels."""
    frame = table if table.ndim == 2 else table.to_frame().T
    result = np.full(graph.shape([*graph.parents[v], v]), np.nan)
    rows = []
    for u in graph.parents[v]:
        if graph.nodes[u] not in frame.index.names:
            raise StructureError(
                f"The frame for {graph.name(v)} needs an index level named {graph.name(u)}; "
                "or pass an array."
            )
        level = frame.index.get_level_values(frame.index.names.index(graph.nodes[u]))
        rows.append(np.array([graph.code(u, state) for state in level])[:, None])
    columns = np.array([[graph.code(v, state) for state in frame.columns]])
    if frame.size != result.size:
        raise StructureError(f"{graph.name(v)} needs {result.size} numbers.")
    result[(*rows, columns)] = as_floats(frame, f"The entry for {graph.name(v)}")
    return result


def _row_error(layout: TableLayout, row: int, fault: str) -> TableError:
    v, row = layout.locate(row)
    error = TableError(f"The row of {layout.graph.name(v)}{layout.graph.given(v, row)} {fault}")
    error.node, error.row = v, row
    return error


def check_entries(layout: TableLayout, flat: Floats) -> None:
    valid = (flat >= 0) & (flat < np.inf)
    if not valid.all():
        cell = int(valid.argmin())
        row = int(np.searchsorted(layout.row_starts, cell, side="right")) - 1
        raise _row_error(
            layout, row, f"holds {flat[cell]:g}; entries must be finite and not negative."
        )


def as_probabilities(
    layout: RowLayout, flat: Floats, error_of: Callable[[int, str], Exception]
) -> Floats:
    """Rescale rows that are within 0.01 of summing to 1, and refuse the others."""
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
        warn(
            str(error_of(worst, f"sums to {sums[worst]:.6g}; rows have been rescaled to sum to 1."))
        )
    # Rows that are right but for rounding keep their bits, so that saving and loading is exact.
    divisors: Floats = layout.spread(np.where(error > _ROUNDING_ERROR, sums, 1.0))
    return flat / divisors


def checked_tables(layout: TableLayout, flat: Floats) -> Floats:
    check_entries(layout, flat)
    return as_probabilities(layout, flat, partial(_row_error, layout))
