"""A block of rows as every reader delivers it: per column, its labels and a code for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnlearn_params.errors import DataError, listed, nearest, shown
from bnlearn_params.graph.labels import Label, LabelIndex, plain
from bnlearn_params.graph.layout import Codes, Floats

WEIGHTS = -1
"""The key of the weights' column, beside the nodes' positions."""


class Column(NamedTuple):
    """`codes` index `labels`, with −1 for a null. A categorical's labels may be unused."""

    labels: list[Any]
    codes: Codes
    is_categorical: bool = False


def narrowed(codes: Codes, label_count: int) -> Codes:
    return np.ascontiguousarray(codes, dtype=np.int8 if label_count < 128 else np.int32)


@dataclass
class RawBlock:
    """Columns by node position. `index` names the rows: a frame's index, or 0-based file rows."""

    columns: dict[int, Column]
    index: pd.Index
    weights: Floats | None = None
    file: str = ""
    part: str = ""
    is_text: bool = False
    is_callers: bool = False
    extra_gaps: tuple[Any, ...] = ()
    empty_rows: int = 0
    frame: pd.DataFrame | None = None
    frame_columns: dict[int, int] | None = None

    def __sizeof__(self) -> int:
        """The memory that keeping this block would add: little beside the caller's own frame."""
        owned = [column.codes.nbytes for column in self.columns.values()]
        return 0 if self.is_callers else sum(owned) + getattr(self.weights, "nbytes", 0)

    def where(self, row: int) -> str:
        """Name a row for an error message."""
        if self.file:
            return f"{self.file}, row {self.index[row] + 1}"
        return f"{self.part}row {shown(plain(self.index[row]))}"


@dataclass(frozen=True)
class Request:
    """What a job wants from a table.

    Learning needs every `wanted` node to have a column. Prediction takes what there is, and
    keeps empty rows so that its output lines up with its input. `whole` asks for all columns as
    a frame too.
    """

    nodes: LabelIndex
    wanted: tuple[int, ...]
    learning: bool
    weights: Label | None = None
    whole: bool = False

    def locate(self, names: Sequence[Label], source: str) -> dict[int, int]:
        """Return the column number of each wanted node, and of the weights."""
        columns = LabelIndex(names)
        found = {}
        for v in self.wanted:
            at = self._column(columns, self.nodes.labels[v], source)
            if at is not None:
                found[v] = at
            elif self.learning:
                raise self._no_column(self.nodes.labels[v], names, source)
        if self.weights is not None:
            at = self._column(columns, self.weights, source)
            if at is None:
                raise DataError(
                    f"{source} has no column {shown(self.weights)} for the weights. "
                    + nearest(self.weights, names)
                )
            found[WEIGHTS] = at
        return found

    def _column(self, columns: LabelIndex, name: Label, source: str) -> int | None:
        matches = columns.exact_matches(name) or [
            at for at in columns.matches(name) if self._is_free(columns.labels[at], name, source)
        ]
        if len(matches) > 1:
            raise DataError(
                f"{source} has duplicate columns for {shown(name)}: "
                f"{listed(columns.labels[at] for at in matches)}. Keep one of them."
            )
        return matches[0] if matches else None

    def _is_free(self, column: Label, name: Label, source: str) -> bool:
        """Whether a column that loosely fits `name` is not some other node's."""
        owners = [self.nodes.labels[v] for v in self.nodes.matches(column)]
        if len(owners) > 1:
            raise DataError(f"{source} has a column {shown(column)} that fits {listed(owners)}.")
        return owners in ([], [name])

    def _no_column(self, node: Label, names: Sequence[Label], source: str) -> DataError:
        unused = [name for name in names if not self.nodes.matches(name)]
        return DataError(
            f"{source} has no column for the node {shown(node)}. {nearest(node, unused or names)} "
            "Rename the column or, if the node is never observed, name it in hidden."
        )
