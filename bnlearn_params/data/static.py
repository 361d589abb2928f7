"""Static nodes in sequences: finding each subject's one value, on whichever rows it stands."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Flags, Ints
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import DataError, shown
from bnlearn_params.graph.graph import Graph


def fill_static_values(graph: Graph, rows: Rows, whose: Callable[[int], str]) -> None:
    """Copy each static node's value to all the rows of its sequence, in place.

    Two different values are refused. `whose` starts a sentence about a row's subject.
    """
    if not graph.static or not len(rows):
        return
    assert rows.is_first is not None
    firsts, sequence_of = np.flatnonzero(rows.is_first), rows.is_first.cumsum() - 1
    for v in sorted(graph.static):
        is_given = rows.is_observed(v)
        cells: NDArray[Any] = (rows.reals[v] if v in rows.reals else rows.columns[v])[:, None]
        if v in rows.likelihoods:
            is_given |= (rows.likelihoods[v] != 1).any(axis=1)
            cells = np.hstack([cells, rows.likelihoods[v]])
        source = _first_given(is_given, firsts)[sequence_of]
        if (differs := is_given & (cells != cells[source]).any(axis=1)).any():
            row = int(differs.argmax())
            raise DataError(
                f"{whose(row)} has two values of the static node {graph.name(v)}: "
                f"{_value(graph, rows, v, row)} here, and {_value(graph, rows, v, source[row])} in "
                f"{rows.where(source[row])}. Keep one, or do not declare the node static."
            )
        rows.columns[v][:] = rows.columns[v][source]
        if v in rows.reals:
            rows.reals[v] = rows.reals[v][source]
        if v in rows.likelihoods:  # it is one finding, so it counts once
            rows.likelihoods[v] = np.where(rows.is_first[:, None], rows.likelihoods[v][source], 1)
        if v in rows.interventions:
            was_set = np.logical_or.reduceat(rows.interventions[v], firsts)
            rows.interventions[v] = was_set[sequence_of]


def _first_given(is_given: Flags, firsts: Ints) -> Ints:
    """Return each sequence's first row that has a value, or its first row if none has."""
    never = len(is_given)
    found = np.minimum.reduceat(np.where(is_given, np.arange(never), never), firsts)
    return np.where(found < never, found, firsts)


def _value(graph: Graph, rows: Rows, v: int, row: int) -> str:
    if v in rows.reals:
        return f"{graph.in_own_units(v, rows.reals[v][row]):.12g}"
    code = rows.columns[v][row]
    return shown(graph.states(v).labels[code]) if code >= 0 else "an uncertain finding"
