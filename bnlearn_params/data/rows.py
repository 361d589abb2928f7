"""A block of cases as the engines take it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
import pandas as pd

from bnlearn_params.arrays import GAP, Codes, Flags, Floats, Ints, grouped, number_rows, spans
from bnlearn_params.errors import shown
from bnlearn_params.graph.labels import plain


@dataclass(frozen=True)
class Origin:
    """Where rows came from. `index` is a frame's index, or holds 0-based rows of `file`."""

    index: pd.Index
    file: str = ""
    part: str = ""

    def where(self, row: int) -> str:
        """Name a row for a message."""
        if self.file:
            return f"{self.file}, row {self.index[row] + 1}"
        return f"{self.part}row {shown(plain(self.index[row]))}"


@dataclass
class Rows:
    """One column of codes per node, with GAP for a gap. A continuous node's other code is 0.

    `columns` is a list, or an array with the axes (node, row). A categorical's own codes are used
    without a copy, so code c of a node in `orders` is its state `orders[v][c]`. `reals` holds the
    continuous nodes' values, with NaN for a gap. `likelihoods` has the axes (row, state), for nodes
    whose gaps are partly known. Nodes in `absent` have no column, and only gaps. `interventions`
    marks the rows in which a node was set by hand; in those of one of the `regimes`, the nodes in
    `set_by_hand` all were. A lone case has no `origin`. Sequences are in order, each from a row
    that `is_first`; `places` has each row's position in the data, or −1 for a skipped step.
    """

    columns: list[Codes] | Codes
    origin: Origin | None = None
    weights: Floats | None = None
    orders: dict[int, list[int]] = field(default_factory=dict)
    reals: dict[int, Floats] = field(default_factory=dict)
    likelihoods: dict[int, Floats] = field(default_factory=dict)
    absent: Sequence[int] = ()
    interventions: dict[int, Flags] = field(default_factory=dict)
    set_by_hand: Sequence[int] = ()
    empty_rows: int = 0
    is_first: Flags | None = None
    places: Ints | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    def __sizeof__(self) -> int:
        arrays = *self.reals.values(), *self.likelihoods.values(), self.weights
        codes = len(self.columns) * self.columns[0].nbytes
        return codes + sum(getattr(array, "nbytes", 0) for array in arrays)

    def where(self, row: int) -> str:
        return "the evidence" if self.origin is None else self.origin.where(row)

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(len(self)) if self.origin is None else self.origin.index

    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def column(self, v: int, rows: slice | Ints = slice(None)) -> Codes:
        """Return node v's states."""
        codes = self.columns[v][rows]
        return (
            np.array([*self.orders[v], GAP], codes.dtype).take(codes) if v in self.orders else codes
        )

    def codes(self, nodes: Ints | None = None, rows: slice | Ints = slice(None)) -> Codes:
        """Return a copy of some or all nodes' states, with the axes (node, row)."""
        if isinstance(self.columns, np.ndarray):
            chosen = (
                self.columns[:, rows] if isinstance(rows, slice) else self.columns.take(rows, 1)
            )
            return chosen.copy() if nodes is None else chosen.take(nodes, 0)
        listed = range(len(self.columns)) if nodes is None else nodes.tolist()
        first = self.columns[0][rows]
        result = np.empty((len(listed), len(first)), dtype=first.dtype)
        for at, v in enumerate(listed):
            result[at] = self.column(v, rows)
        return result

    def take(self, rows: slice | Ints) -> "Rows":
        """Return some of the rows, with their codes in one array."""
        return replace(
            self,
            columns=self.codes(None, rows),
            origin=self.origin and replace(self.origin, index=self.origin.index[rows]),
            weights=None if self.weights is None else self.weights[rows],
            orders={},
            reals={v: values[rows] for v, values in self.reals.items()},
            likelihoods={v: values[rows] for v, values in self.likelihoods.items()},
            interventions={v: flags[rows] for v, flags in self.interventions.items()},
            empty_rows=0,
            is_first=None if self.is_first is None else self.is_first[rows],
            places=None if self.places is None else self.places[rows],
        )

    def blank(self, rows: Flags) -> None:
        """Make some rows all gaps. The codes must be one array."""
        cast(Codes, self.columns)[:, rows] = GAP
        for columns, nothing in (
            (self.reals, np.nan),
            (self.likelihoods, 1),
            (self.interventions, 0),
        ):
            for values in columns.values():
                values[rows] = nothing

    def data_order(self) -> Ints | slice:
        """Return the rows that are the data's own, in its order."""
        if self.places is None:
            return slice(None)
        return self.places.argsort()[np.count_nonzero(self.places < 0) :]

    def regimes(self) -> list["Rows"]:
        """Split the rows by which nodes were set by hand."""
        if not self.interventions or not len(self):
            return [self]
        parts = [
            self.take(rows)
            for rows in grouped(number_rows(np.array([*self.interventions.values()]))[0])
        ]
        for part in parts:
            part.set_by_hand = [v for v, flags in part.interventions.items() if flags[0]]
        parts[0].empty_rows = self.empty_rows
        return parts

    def without(self, v: int) -> "Rows":
        """Return the rows with node v unobserved."""
        columns = list(self.columns)
        columns[v] = np.full_like(columns[v], GAP)
        reals = {u: x if u != v else np.full(len(x), np.nan) for u, x in self.reals.items()}
        likelihoods = {u: x for u, x in self.likelihoods.items() if u != v}
        return replace(self, columns=columns, reals=reals, likelihoods=likelihoods)

    def batches(self, cells: int = 2**21) -> Iterator[tuple[slice, "Rows"]]:
        """Cut the block into runs of rows that bound the working memory."""
        size = min(max(cells // len(self.columns), cells // 2048), 2**16)
        if 0 < len(self) <= size and isinstance(self.columns, np.ndarray):
            yield slice(0, len(self)), self
            return
        for span in spans(len(self), size):
            yield slice(*span), self.take(slice(*span))


def joined_rows(blocks: Sequence[Rows], cards: Sequence[int]) -> Rows:
    """Return blocks that have the same columns as one."""
    origins = [block.origin for block in blocks if block.origin is not None]
    files = " or ".join(dict.fromkeys(origin.file for origin in origins))
    index = origins[0].index.append([origin.index for origin in origins[1:]])
    likelihoods = {
        v: np.concatenate([b.likelihoods.get(v, np.ones((len(b), cards[v]))) for b in blocks])
        for v in {v for block in blocks for v in block.likelihoods}
    }
    return replace(
        blocks[0],
        columns=np.concatenate([block.codes() for block in blocks], axis=1),
        origin=Origin(index, files),
        weights=np.concatenate([block.row_weights() for block in blocks]),
        orders={},
        reals={v: np.concatenate([b.reals[v] for b in blocks]) for v in blocks[0].reals},
        likelihoods=likelihoods,
        interventions={
            v: np.concatenate([b.interventions[v] for b in blocks]) for v in blocks[0].interventions
        },
        empty_rows=sum(block.empty_rows for block in blocks),
    )
