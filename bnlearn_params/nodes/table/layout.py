"""Where each table, and each of its rows, lies in one flat array.

With all tables end to end, one NumPy call normalises the rows of a whole network. For a binary
node a and its child b with three states:

    cells        a₀ a₁ │ b₀ b₁ b₂ given a₀ │ b₀ b₁ b₂ given a₁
    row_widths   [2, 3, 3]        offsets      [0, 2, 8]
    row_starts   [0, 2, 5]        first_rows   [0, 1, 3]
"""

import math
from collections.abc import Collection, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from bnlearn_params import settings
from bnlearn_params.arrays import Flags, Floats, Ints, starts_of
from bnlearn_params.errors import TooLargeError, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label

MOST_PARENTS = 60
"""A table has an axis for each parent, and NumPy's arrays have at most 64 axes."""

T = TypeVar("T", bound=np.generic)


def check_table_size(node: Label, shape: Sequence[int]) -> int:
    """Return the number of cells in a table, or refuse it before anything is allocated."""
    cells = math.prod(shape)
    if cells > settings.table_cells:
        raise TooLargeError(
            f"The table of {shown(node)} would have {cells:,} cells, past the limit of "
            f"{settings.table_cells:,}. Give it fewer parents or states, or raise "
            "bnlearn_params.settings.table_cells. A noisy-MAX or logistic node needs no table "
            "until one is asked for; cpd shows its parameters."
        )
    if len(shape) > MOST_PARENTS + 1:
        raise TooLargeError(
            f"The table of {shown(node)} would have {len(shape) - 1} parents, past the limit of "
            f"{MOST_PARENTS}. Give it fewer parents."
        )
    return cells


class RowLayout:
    """Distributions with `widths` states each, end to end along the last axis of an array.

    Any axes in front, such as one of draws, are left as they are.
    """

    def __init__(self, widths: Ints) -> None:
        self.row_widths, self.row_starts = widths, np.cumsum(widths) - widths
        self.size = int(widths.sum())

    def row_sums(self, flat: Floats) -> Floats:
        return np.add.reduceat(flat, self.row_starts, axis=-1)

    def spread(self, per_row: NDArray[T]) -> NDArray[T]:
        """Repeat one value per row for each of its cells."""
        return per_row.repeat(self.row_widths, axis=-1)

    def row_of(self, cell: int) -> int:
        return int(self.row_starts.searchsorted(cell, side="right")) - 1

    def normalised(self, flat: Floats, fallback: Floats | None = None) -> Floats:
        """Scale each row to sum to 1. A row of zeros takes `fallback`'s row, or is uniform."""
        sums = self.row_sums(flat)
        if np.count_nonzero(sums) < sums.size:
            filler = 1.0 if fallback is None else self.normalised(fallback)
            flat = np.where(self.spread(sums == 0), filler, flat)
            sums = self.row_sums(flat)
        return flat / self.spread(sums)

    def softmax(self, logits: Floats) -> Floats:
        """Return exp(logits), with each row scaled to sum to 1."""
        # Taking off each row's largest logit keeps it from overflowing, or vanishing altogether.
        peaks = self.spread(np.maximum.reduceat(logits, self.row_starts, axis=-1))
        return self.normalised(np.exp(logits - peaks))


class TableLayout(RowLayout):
    """The tables of some nodes, each in C order. A row is one configuration of the parents.

    Attributes
    ----------
    nodes
        One node for each table. Tied nodes have one table, which stands under the first of them.
    place
        For every node, its table's position k in `nodes`. The attributes below are indexed by k.
    shapes, sizes
        Each table's shape, whose axes are the parents and then the node, and its number of cells.
    offsets, first_rows
        Each table's first cell and first row. A last entry has the total.
    """

    def __init__(self, graph: Graph, nodes: Sequence[int]) -> None:
        self.graph, self.place = graph, {v: k for k, v in enumerate(nodes)}
        if graph.ties:
            self.place, nodes = _places_of_tied(graph, nodes)
        self.nodes = list(nodes)
        self.shapes = [graph.table_shape(v) for v in nodes]
        sizes = [check_table_size(graph.nodes[v], self.shapes[k]) for k, v in enumerate(nodes)]
        if sum(sizes) > settings.table_cells:
            largest = graph.name(nodes[sizes.index(max(sizes))])
            raise TooLargeError(
                f"The tables would have {sum(sizes):,} cells in all, past the limit of "
                f"{settings.table_cells:,}; the largest is that of {largest}. Give it fewer "
                "parents or states, or raise bnlearn_params.settings.table_cells."
            )
        self.sizes, self.offsets = np.array(sizes, dtype=np.int64), starts_of(sizes)
        cards = np.array(graph.shape(nodes), dtype=np.int64)
        row_counts = self.sizes // cards
        self.first_rows = starts_of(row_counts.tolist())
        super().__init__(np.repeat(cards, row_counts))

    def part(self, v: int) -> slice:
        """Return where node v's table lies."""
        return slice(*self.offsets[self.place[v] : self.place[v] + 2].tolist())

    def table(self, flat: NDArray[T], v: int) -> NDArray[T]:
        """Return a view of node v's part of `flat`, whose axes are its parents and then itself."""
        return flat[self.part(v)].reshape(self.shapes[self.place[v]])

    def per_cell(self, per_table: NDArray[T]) -> NDArray[T]:
        """Repeat one value per table for each of its cells."""
        return per_table.repeat(self.sizes)

    def cells_of(self, nodes: Collection[int]) -> Flags:
        """Mark the cells of these nodes' tables."""
        is_chosen = np.zeros(len(self.nodes), np.bool_)
        is_chosen[[self.place[v] for v in nodes if v in self.place]] = True
        return self.per_cell(is_chosen)

    def locate(self, row: int) -> tuple[int, int]:
        """Return the node that a row belongs to, and its number within that node's table."""
        k = int(np.searchsorted(self.first_rows, row, side="right")) - 1
        return self.nodes[k], row - int(self.first_rows[k])


def _places_of_tied(graph: Graph, nodes: Sequence[int]) -> tuple[dict[int, int], list[int]]:
    """Number the distinct tables of some nodes, and return the first node of each table too."""
    by_tie: dict[int, list[int]] = {}
    for v in nodes:
        by_tie.setdefault(graph.tied_with(v)[0], []).append(v)
    groups = list(by_tie.values())
    return {v: k for k, group in enumerate(groups) for v in group}, [group[0] for group in groups]
