"""Checks on the arrays that users give as tables, counts or pseudo-counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bnlearn_params.errors import BayesNetError, StructureError, shown, warn
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure

_ROW_SUM_TOLERANCE = 0.01 + 1e-12
_PRINTING_ERROR = 1e-4
_ROUNDING_ERROR = 1e-13


class TableError(StructureError):
    """A fault in one row of one table, which a file reader can trace to a line."""

    node: int = 0
    row: int = 0


def frozen(array: Floats) -> Floats:
    array.flags.writeable = False
    return array


def as_floats(values: Any, what: str) -> Floats:
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise BayesNetError(f"{what} must be an array of numbers: {error}") from None


def by_position(structure: Structure, values: Mapping[Any, Any], what: str) -> list[Any]:
    """Return one value per node, in node order."""
    if not isinstance(values, Mapping):
        raise StructureError(f"Give {what} for each node as {{node: ...}}, not {shown(values)}.")
    found = {structure._position(node): value for node, value in values.items()}
    if len(found) < len(values):
        raise StructureError(f"Two entries give {what} for the same node.")
    for v, node in enumerate(structure.nodes):
        if v not in found:
            raise StructureError(f"{shown(node)} has no entry; give {what} for each node.")
    return [found[v] for v in range(len(found))]


def check_shape(structure: Structure, v: int, array: Floats, what: str) -> None:
    shape = structure._layout.shapes[v]
    if array.shape != shape:
        raise StructureError(
            f"{shown(structure.nodes[v])} needs {what} of shape {shape} (its parents in order, "
            f"then itself), not {array.shape}."
        )


def flattened(structure: Structure, tables: Mapping[Any, Any], what: str) -> Floats:
    """Join one array per node. Each must have its table's shape and no negative entry."""
    flat = np.empty(structure._layout.size)
    for v, table in enumerate(by_position(structure, tables, what)):
        if hasattr(table, "columns") or hasattr(table, "iloc"):
            table = _by_label(structure, v, table)
        array = as_floats(table, f"The entry for {shown(structure.nodes[v])}")
        check_shape(structure, v, array, what)
        structure._layout.table(flat, v)[...] = array
    check_entries(structure, flat)
    return flat


def _by_label(structure: Structure, v: int, table: Any) -> Floats:
    """Read a pandas object laid out as `CPT.to_frame` does, by its labels."""
    layout = structure._layout
    frame = table if table.ndim == 2 else table.to_frame().T
    *parents, _ = layout.families[v]
    result = np.full(layout.shapes[v], np.nan)
    rows = []
    for u in parents:
        if structure.nodes[u] not in frame.index.names:
            raise StructureError(
                f"The frame for {shown(structure.nodes[v])} needs an index level named "
                f"{shown(structure.nodes[u])}; or pass an array."
            )
        level = frame.index.get_level_values(frame.index.names.index(structure.nodes[u]))
        rows.append(np.array([structure._code(u, state) for state in level])[:, None])
    columns = np.array([[structure._code(v, state) for state in frame.columns]])
    if frame.size != result.size:
        raise StructureError(f"{shown(structure.nodes[v])} needs {result.size} numbers.")
    result[(*rows, columns)] = as_floats(frame, f"The entry for {shown(structure.nodes[v])}")
    return result


def configuration(structure: Structure, v: int, row: int) -> tuple[Label, ...]:
    """Return the parents' states in one row of node v's table."""
    layout = structure._layout
    codes = np.unravel_index(row, layout.shapes[v][:-1])
    pairs = zip(layout.families[v], codes, strict=False)
    return tuple(structure._state_index(u).labels[code] for u, code in pairs)


def _row_error(structure: Structure, row: int, fault: str) -> TableError:
    first_rows = structure._layout.first_rows
    v = int(np.searchsorted(first_rows, row, side="right")) - 1
    row -= int(first_rows[v])
    node = structure.nodes[v]
    pairs = zip(structure.parents(node), configuration(structure, v, row), strict=True)
    given = ", ".join(f"{parent}={shown(state)}" for parent, state in pairs)
    error = TableError(f"The row of {shown(node)}{given and ' for ' + given} {fault}")
    error.node, error.row = v, row
    return error


def check_entries(structure: Structure, flat: Floats) -> None:
    valid = (flat >= 0) & (flat < np.inf)
    if not valid.all():
        cell = int(valid.argmin())
        row = int(np.searchsorted(structure._layout.row_starts, cell, side="right")) - 1
        fault = f"holds {flat[cell]:g}; entries must be finite and not negative."
        raise _row_error(structure, row, fault)


def as_probabilities(structure: Structure, flat: Floats) -> Floats:
    """Rescale rows that are within 0.01 of summing to 1, and refuse the others."""
    with np.errstate(over="ignore"):
        sums = structure._layout.row_sums(flat)
    error = np.abs(sums - 1)
    worst = int(error.argmax())
    if error[worst] > _ROW_SUM_TOLERANCE:
        first = int((error > _ROW_SUM_TOLERANCE).argmax())
        fault = f"sums to {sums[first]:.6g}; each row must sum to 1 within 0.01."
        raise _row_error(structure, first, fault)
    if error[worst] > _PRINTING_ERROR:
        fault = f"sums to {sums[worst]:.6g}; rows have been rescaled to sum to 1."
        warn(str(_row_error(structure, worst, fault)))
    if error[worst] <= _ROUNDING_ERROR:
        return flat
    # Rows that are right but for rounding keep their bits, so that saving and loading is exact.
    divisors: Floats = structure._layout.spread(np.where(error > _ROUNDING_ERROR, sums, 1.0))
    return flat / divisors
