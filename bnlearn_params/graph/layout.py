"""A structure as flat integer arrays, which is all that kernels see of it."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from bnlearn_params import settings
from bnlearn_params.errors import TooLargeError, shown
from bnlearn_params.graph.labels import Label

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.signedinteger[Any]]
T = TypeVar("T")

GAP = -1
MOST_AXES = 32


def check_table_size(node: Label, shape: Sequence[int]) -> int:
    """Return the number of cells in a table, or refuse it before anything is allocated."""
    if len(shape) > MOST_AXES:
        raise TooLargeError(
            f"The table of {shown(node)} is too large: it has {len(shape) - 1} parents, and the "
            f"most is {MOST_AXES - 1}. Give the node fewer parents."
        )
    cells = math.prod(shape)
    if cells > settings.table_cells:
        raise TooLargeError(
            f"The table of {shown(node)} would have {cells:,} cells, past the limit of "
            f"{settings.table_cells:,}. Give it fewer parents or states, or raise "
            "bnlearn_params.settings.table_cells."
        )
    return cells


def _starts(lengths: Sequence[int]) -> Ints:
    return np.array([0, *accumulate(lengths)], dtype=np.int64)


class Layout:
    """Where each node's table lies in one flat array that holds them all.

    Nodes are numbered by position. Node v's family (its parents in order, then v) is
    `family[family_start[v]:family_start[v + 1]]`. Its table starts at `offsets[v]`, in C order,
    and `strides` runs beside `family`. A "row" is one parent configuration of one table.
    """

    def __init__(
        self,
        nodes: Sequence[Label],
        families: Sequence[tuple[int, ...]],
        cards: Sequence[int],
        order: Sequence[int],
    ) -> None:
        self.families = list(families)
        self.shapes = [tuple([cards[u] for u in family]) for family in families]
        sizes = [check_table_size(*pair) for pair in zip(nodes, self.shapes, strict=True)]
        self.size = sum(sizes)
        if self.size > settings.table_cells:
            raise TooLargeError(
                f"The tables would have {self.size:,} cells in all, past the limit of "
                f"{settings.table_cells:,}; the largest is that of "
                f"{shown(nodes[sizes.index(max(sizes))])}. Give it fewer parents or states, or "
                "raise bnlearn_params.settings.table_cells."
            )
        self.cards = np.array(cards, dtype=np.int64)
        self.has_choice = self.cards > 1
        self.order = np.array(order, dtype=np.int64)
        self.offsets = _starts(sizes)
        self.state_start = _starts(cards)
        self.family_start = _starts([len(family) for family in families])
        self.family = np.array(list(chain.from_iterable(families)), dtype=np.int64)
        self.strides = np.array(
            [math.prod(shape[axis + 1 :]) for shape in self.shapes for axis in range(len(shape))],
            dtype=np.int64,
        )
        self.code_type = np.dtype(np.int8 if max(cards, default=0) < 128 else np.int32)
        self._derived: dict[Callable[..., Any], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_derived": {}}

    def derived(self, build: Callable[["Layout"], T]) -> T:
        """Return `build(self)`, computed once."""
        if build not in self._derived:
            self._derived[build] = build(self)
        return self._derived[build]  # type: ignore[no-any-return]

    def table(self, flat: NDArray[Any], v: int) -> NDArray[Any]:
        """Return a view of node v's part of `flat`; axes are its parents, then itself."""
        return flat[self.offsets[v] : self.offsets[v + 1]].reshape(self.shapes[v])

    def per_cell(self, per_node: NDArray[Any]) -> NDArray[Any]:
        """Repeat one value per node for each cell of its table."""
        return np.repeat(per_node, np.diff(self.offsets))

    @cached_property
    def first_rows(self) -> Ints:
        """The number of each node's first row, and last the number of rows."""
        return _starts((np.diff(self.offsets) // self.cards).tolist())

    @cached_property
    def row_widths(self) -> Ints:
        return np.repeat(self.cards, np.diff(self.first_rows))

    @cached_property
    def row_starts(self) -> Ints:
        return np.cumsum(self.row_widths) - self.row_widths

    def row_sums(self, flat: Floats) -> Floats:
        return np.add.reduceat(flat, self.row_starts)

    def spread(self, per_row: NDArray[Any]) -> NDArray[Any]:
        """Repeat one value per row for each of its cells."""
        return np.repeat(per_row, self.row_widths)

    def normalised(self, flat: Floats, fallback: Floats | None = None) -> Floats:
        """Scale each row to sum to 1. A row of zeros takes `fallback`'s row, or is uniform."""
        sums = self.row_sums(flat)
        if not sums.all():
            filler = 1.0 if fallback is None else self.normalised(fallback)
            flat = np.where(self.spread(sums == 0), filler, flat)
            sums = self.row_sums(flat)
        return flat / self.spread(sums)  # type: ignore[no-any-return]

    def softmax(self, logits: Floats) -> Floats:
        """Return exp(logits), with each row scaled to sum to 1."""
        peaks = self.spread(np.maximum.reduceat(logits, self.row_starts))
        return self.normalised(np.exp(logits - peaks))
