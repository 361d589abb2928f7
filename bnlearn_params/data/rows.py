"""`Rows`: a block of cases in the form that every engine and every kind of node reads."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bnlearn_params import settings
from bnlearn_params.arrays import GAP, Codes, Flags, Floats, Ints, grouped, number_rows, spans
from bnlearn_params.errors import DataError, TooLargeError, shown
from bnlearn_params.graph.labels import plain

_BATCH_CELLS = 2**21
"""The default size of a batch, as rows × nodes."""
_MOST_BATCH_ROWS = 2**16
"""The limit for a batch of few nodes, since the engines also need memory for each row."""
_MOST_COUNTED_NODES = 2048
"""A batch of more nodes has as many rows as one of this many, so that it stays worth planning."""


@dataclass(frozen=True)
class Origin:
    """Where rows came from, for messages and for the index of a result.

    `index` is a frame's own index, or holds the 0-based numbers of the rows in `file`. For one of
    several frames, `part` is a prefix such as "frame 2, ".
    """

    index: pd.Index
    file: str = ""
    part: str = ""

    def where(self, row: int) -> str:
        """Name a row for a message, as "cases.csv, row 3" or "row 'a'"."""
        if self.file:
            return f"{self.file}, row {self.index[row] + 1}"
        return f"{self.part}row {shown(plain(self.index[row]))}"


@dataclass
class Rows:
    """A block of cases, stored by column. Nodes are known by number, and states by code.

    A cell is one of:

        node        cell                   code          reals[v]    likelihoods[v]
        discrete    observed               its state's               all 1, if any
        discrete    a gap                  GAP                       all 1, if any
        discrete    uncertain evidence     GAP                       a weight for each state
        continuous  observed               0             its value
        continuous  a gap                  GAP           NaN

    GAP is −1, so as an index it would silently take the last state. The arrays may be shared with
    the user's frame, with other `Rows` or between nodes, so write only to those you have made.

    Attributes
    ----------
    columns
        The codes of every node, all of one integer type: a list of arrays over the rows, or one
        array with the axes (node, row). Read states through `column` or `codes`, which apply
        `orders`. Only a test for GAP can skip that.
    origin
        Where the rows came from. None for the evidence of a query, and for rows that were made up.
    weights
        How many cases each row counts as: finite, and not negative. None if all are 1.
    orders
        Lets a column keep the source's own codes, with no copy: code c of node v then means the
        state `orders[v][c]`. Each is a permutation. It is empty if `columns` is one array.
    reals
        The values of each continuous node, and of any node whose cuts are yet to be learned.
    likelihoods
        For the nodes with uncertain evidence in any row, P(evidence | state) up to a factor, with
        the axes (row, state).
    absent
        The nodes that had no column, and so have only gaps.
    interventions
        For some nodes, which rows set the node by an intervention. It is observed in those.
    set_by_hand
        In a block from `regimes`, the nodes that are intervened on in all its rows.
    static
        In time steps that stand alone, the static nodes. Past a first step they are set by hand.
    empty_rows
        How many rows with no cells at all the reader skipped, for the report.
    is_first
        For sequences, which rows start one. Each sequence's rows are consecutive, in order, and
        with one weight. There are columns for the user's nodes only. A static node's value stands
        on every row of its sequence, and any uncertain evidence about it on the first.
    places
        For sequences, each row's position before sorting, or −1 for a step that the data skips.
    spans
        For sequences, how many time steps each row stands for, or None if all stand for one. Only
        a skipped step stands for more. Its span is then a power of 2, and it follows another.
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
    spans: Ints | None = None
    static: Collection[int] = ()

    def __len__(self) -> int:
        return len(self.columns[0])

    def __sizeof__(self) -> int:
        arrays = *self.reals.values(), *self.likelihoods.values(), self.weights
        code_bytes = len(self.columns) * self.columns[0].nbytes
        return code_bytes + sum(array.nbytes for array in arrays if array is not None)

    def where(self, row: int) -> str:
        """Name a row for a message."""
        return "the evidence" if self.origin is None else self.origin.where(row)

    def refuse(self, is_faulty: Flags, fault: str) -> None:
        """If any row is faulty, raise the error "In <the first such row>, <fault>"."""
        if is_faulty.any():
            raise DataError(f"In {self.where(int(is_faulty.argmax()))}, {fault}")

    @property
    def index(self) -> pd.Index:
        """The index for a result that has one entry for each row."""
        return pd.RangeIndex(len(self)) if self.origin is None else self.origin.index

    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def column(self, v: int, rows: slice | Ints = slice(None)) -> Codes:
        """Return the codes of node v's states in some or all rows. It may be a view."""
        codes = self.columns[v][rows]
        if v in self.orders:
            return np.array([*self.orders[v], GAP], codes.dtype).take(codes)
        return codes

    def is_observed(self, v: int) -> Flags:
        """Mark the rows that have a number, or a state, for node v."""
        return ~np.isnan(self.reals[v]) if v in self.reals else self.columns[v] >= 0

    def codes(self, nodes: Ints | None = None, rows: slice | Ints = slice(None)) -> Codes:
        """Return a new array of the codes of some or all nodes, with the axes (node, row)."""
        columns = self.columns
        if isinstance(columns, np.ndarray):
            chosen = columns[:, rows] if isinstance(rows, slice) else columns.take(rows, axis=1)
            return chosen.copy() if nodes is None else chosen.take(nodes, axis=0)
        wanted = range(len(columns)) if nodes is None else nodes.tolist()
        result = np.empty((len(wanted), len(columns[0][rows])), dtype=columns[0].dtype)
        for position, v in enumerate(wanted):
            result[position] = self.column(v, rows)
        return result

    def take(self, rows: slice | Ints) -> "Rows":
        """Return some rows, with their codes in one new array. A slice shares the other arrays."""
        return replace(
            self,
            columns=self.codes(None, rows),
            origin=None if self.origin is None else replace(self.origin, index=self.index[rows]),
            weights=None if self.weights is None else self.weights[rows],
            orders={},
            reals={v: values[rows] for v, values in self.reals.items()},
            likelihoods={v: values[rows] for v, values in self.likelihoods.items()},
            interventions={v: flags[rows] for v, flags in self.interventions.items()},
            empty_rows=0,
            is_first=None if self.is_first is None else self.is_first[rows],
            places=None if self.places is None else self.places[rows],
            spans=None if self.spans is None else self.spans[rows],
        )

    def step_counts(self) -> Ints:
        """Return how many time steps each row stands for."""
        return np.ones(len(self), np.int64) if self.spans is None else self.spans

    def with_every_step(self) -> "Rows":
        """Return sequences with a row for every time step, and so with no `spans`."""
        if self.spans is None:
            return self
        if (added := int(self.spans.sum()) - len(self)) > settings.table_cells:
            raise TooLargeError(
                f"This needs a row for each of {added:,} skipped steps, past the limit of "
                f"{settings.table_cells:,} steps. The longest gap ends in "
                f"{self.where(int(self.spans.argmax()))}. Correct that time, take a longer step, "
                "or raise bnlearn_params.settings.table_cells."
            )
        rows = replace(self, spans=None).take(np.arange(len(self)).repeat(self.spans))
        return replace(rows, empty_rows=self.empty_rows)

    def blank(self, rows: Flags) -> None:
        """Make some rows all gaps, in place. The block must come from `take` with an array."""
        assert isinstance(self.columns, np.ndarray)
        self.columns[:, rows] = GAP
        for values in self.reals.values():
            values[rows] = np.nan
        for vectors in self.likelihoods.values():
            vectors[rows] = 1
        for flags in self.interventions.values():
            flags[rows] = False

    def data_order(self) -> Ints | slice:
        """Return the index that puts results back in the data's order, without skipped steps."""
        if self.places is None:
            return slice(None)
        return self.places.argsort()[np.count_nonzero(self.places < 0) :]

    def regimes(self) -> list["Rows"]:
        """Split the rows by which nodes are intervened on, and note those as `set_by_hand`."""
        if not self.interventions or not len(self):
            return [self]
        regime_numbers, _ = number_rows(np.array([*self.interventions.values()]))
        regimes = [self.take(rows) for rows in grouped(regime_numbers)]
        for regime in regimes:
            regime.set_by_hand = [v for v, flags in regime.interventions.items() if flags[0]]
        regimes[0].empty_rows = self.empty_rows  # so that they are counted once
        return regimes

    def without(self, v: int) -> "Rows":
        """Return the rows with node v unobserved."""
        columns = list(self.columns)
        columns[v] = np.full_like(columns[v], GAP)
        reals = {u: x if u != v else np.full(len(x), np.nan) for u, x in self.reals.items()}
        likelihoods = {u: x for u, x in self.likelihoods.items() if u != v}
        return replace(self, columns=columns, reals=reals, likelihoods=likelihoods)

    def batches(self, cells: int = _BATCH_CELLS) -> Iterator[tuple[slice, "Rows"]]:
        """Yield consecutive runs of about so many cells, each with its slice of the block.

        This bounds the engines' working memory. A batch has its codes in one array.
        """
        size = min(cells // min(len(self.columns), _MOST_COUNTED_NODES), _MOST_BATCH_ROWS)
        if 0 < len(self) <= size and isinstance(self.columns, np.ndarray):
            yield slice(0, len(self)), self
            return
        for span in spans(len(self), size):
            yield slice(*span), self.take(slice(*span))


def joined_rows(blocks: Sequence[Rows]) -> Rows:
    """Return as one some blocks of data that were read for the same request."""
    first = blocks[0]
    origins = [block.origin for block in blocks if block.origin is not None]
    files = " or ".join(dict.fromkeys(origin.file for origin in origins))
    index = origins[0].index.append([origin.index for origin in origins[1:]])
    marks = [block.interventions for block in blocks]
    rows = replace(
        first,
        columns=np.concatenate([block.codes() for block in blocks], axis=1),
        origin=Origin(index, files),
        weights=np.concatenate([block.row_weights() for block in blocks]),
        orders={},
        reals={v: np.concatenate([block.reals[v] for block in blocks]) for v in first.reals},
        likelihoods={},
        interventions={v: np.concatenate([x[v] for x in marks]) for v in first.interventions},
        empty_rows=sum(block.empty_rows for block in blocks),
    )
    for v in {v for block in blocks for v in block.likelihoods}:
        # A block that has no uncertain evidence on the node has the likelihood 1 throughout.
        card = next(block.likelihoods[v].shape[1] for block in blocks if v in block.likelihoods)
        parts = [block.likelihoods.get(v, np.ones((len(block), card))) for block in blocks]
        rows.likelihoods[v] = np.concatenate(parts)
    if first.is_first is not None:
        rows.is_first = np.concatenate([x.is_first for x in blocks if x.is_first is not None])
        rows.places = np.concatenate([x.places for x in blocks if x.places is not None])
        if any(block.spans is not None for block in blocks):
            rows.spans = np.concatenate([block.step_counts() for block in blocks])
    return rows
