"""Which tables are worked on together, and where their regressions lie in flat arrays.

A *stack* is tables with equally many states and predictors. Their features are padded to one
number, so that one call solves all their systems. Newton's method stops for a whole stack at
once, so the stacks are a part of the rule that saved models depend on.

A *batch* is one large stack, or many small ones. Its rows are padded to one number of states. How
stacks are batched changes no result.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints, spans, starts_of
from bnlearn_params.nodes.table.hierarchical.design import (
    MOST_TILT_STATES,
    MOST_TREND_STATES,
    Design,
    design_of,
)
from bnlearn_params.nodes.table.hierarchical.sweep_kernels import sweep
from bnlearn_params.nodes.table.layout import TableLayout

MOST_SOLVED_EXACTLY = 24
"""With more features than this, conjugate gradients find a step faster than a direct solve."""
_MOST_SWEPT = 16
"""With more features than this, LAPACK is faster than `sweep`."""
_STACK_SIZE = 2**18
"""The most cells × features in a stack of several tables."""
_BATCH_CELLS = 2**11
"""The most cells, padding included, in a batch of several stacks."""


class Table(NamedTuple):
    """A node's table: where it begins in the layout, its shape, and its two designs."""

    v: int
    first_row: int
    first_cell: int
    rows: int
    states: int
    trend_design: Design
    tilt_design: Design


class Stack(NamedTuple):
    """A stack's place among the tables, the features and the pairs of features of its batch."""

    tables: slice
    features: slice
    pairs: slice
    states: int
    size: int

    def vectors(self, flat: Floats) -> Floats:
        """View an array by (feature, trend, state) as (table, trend, state, feature)."""
        own = flat[self.features, :, : self.states]
        return own.reshape(-1, self.size, *own.shape[1:]).transpose(0, 2, 3, 1)

    def matrices(self, flat: Floats) -> Floats:
        """View an array by (pair, trend, state) as (table, trend, state, feature, feature)."""
        own = flat[self.pairs, :, : self.states]
        return own.reshape(-1, self.size, self.size, *own.shape[1:]).transpose(0, 3, 4, 1, 2)

    def solve(self, matrices: Floats, targets: Floats, out: Floats) -> None:
        """Solve this stack's part of some flat systems, into its part of `out`.

        That part of the `matrices` may be overwritten.
        """
        if self.size <= _MOST_SWEPT:
            out[self.features] = targets[self.features]
            self._sweep(matrices, out[self.features])
            return
        columns = self.vectors(targets)[..., None]
        self.vectors(out)[...] = np.linalg.solve(self.matrices(matrices), columns)[..., 0]

    def invert(self, matrices: Floats) -> None:
        """Replace this stack's part of some flat matrices by their inverses."""
        if self.size <= _MOST_SWEPT:
            features = self.features.stop - self.features.start
            self._sweep(matrices, np.zeros((features, *matrices.shape[1:])))
        else:
            self.matrices(matrices)[...] = np.linalg.inv(self.matrices(matrices))

    def _sweep(self, matrices: Floats, own_targets: Floats) -> None:
        """Both arrays are contiguous, so each `reshape` is a view."""
        lanes = matrices[0].size
        own = matrices[self.pairs].reshape(-1, self.size, self.size, lanes)
        sweep(own, own_targets.reshape(-1, self.size, lanes))


def still_moving(stacks: list[Stack], is_far: Flags) -> list[Stack]:
    """Return those of the stacks that have a table which `is_far` from its mode."""
    flags = is_far.tolist()
    return [stack for stack in stacks if any(flags[stack.tables])]


class FeatureSpace:
    """The features of a batch's tables, end to end, and likewise each table's pairs of features.

    Attributes
    ----------
    sizes, first_features, first_pairs
        By table: its number of features with the padding, and where they and their pairs begin.
        The last two end with the totals.
    decoding
        `Design.decoding` by table. Predictors that a table lacks have the number of states 1.
    applies
        Whether a table has that predictor, by (table, 1 + predictor).
    owners, diagonal
        The table of each feature, and the place of its pair with itself.
    """

    def __init__(self, designs: list[Design], stacks: Sequence[Sequence[Table]]) -> None:
        self.designs = designs
        lengths = list(map(len, stacks))
        bounds = starts_of(lengths).tolist()
        parts = list(map(slice, bounds, bounds[1:]))
        sizes = [max(design.size for design in designs[part]) for part in parts]
        self.sizes = np.repeat(sizes, lengths)
        self.first_features, self.first_pairs = starts_of(self.sizes), starts_of(self.sizes**2)
        self.owners = np.arange(len(designs)).repeat(self.sizes)
        ranks = np.arange(len(self.owners)) - self.first_features[self.owners]
        self.diagonal = self.first_pairs[self.owners] + ranks * (self.sizes[self.owners] + 1)
        features, pairs = self.first_features[bounds].tolist(), self.first_pairs[bounds].tolist()
        self.stacks = [
            Stack(part, slice(*features[k : k + 2]), slice(*pairs[k : k + 2]), own[0].states, size)
            for k, (part, own, size) in enumerate(zip(parts, stacks, sizes, strict=True))
        ]

        widths = [design.decoding.shape[1] for design in designs]
        self.applies: Flags = np.arange(max(widths)) < np.array(widths)[:, None]
        self.decoding = np.ones((3, *self.applies.shape), np.int64)
        self.decoding[2] = 0
        self.decoding[:, self.applies] = np.hstack([design.decoding for design in designs])

        cards = np.repeat([stack.states for stack in self.stacks], lengths)[self.owners]
        self._cards = cards[:, None, None]
        self._is_state = np.arange(cards.max()) < self._cards

    def invert(self, matrices: Floats) -> Floats:
        """Replace each table's matrices by their inverses, in place."""
        for stack in self.stacks:
            stack.invert(matrices)
        return matrices

    def largest(self, by_feature: Floats) -> Floats:
        """Return each table's largest entry, of an array by (feature, trend, state)."""
        return np.maximum.reduceat(
            by_feature.ravel(), self.first_features[:-1] * by_feature[0].size
        )

    def centred(self, by_feature: Floats) -> Floats:
        """Take off the mean over the states, which softmax ignores: (feature, trend, state)."""
        means = np.einsum("ftk->ft", by_feature)[..., None] / self._cards
        centred: Floats = by_feature - means * self._is_state
        return centred


class Batch:
    """Stacks of tables that share arrays. `cards` and `first_cells` are by table."""

    def __init__(self, stacks: list[list[Table]]) -> None:
        self.tables = [table for stack in stacks for table in stack]
        self.cards: Ints = np.array([table.states for table in self.tables])
        self.first_cells: Ints = np.array([table.first_cell for table in self.tables])
        self.states = int(self.cards.max())
        self.trend_space = self.tilt_space = FeatureSpace(
            [table.trend_design for table in self.tables], stacks
        )
        if any(table.tilt_design is not table.trend_design for table in self.tables):
            self.tilt_space = FeatureSpace([table.tilt_design for table in self.tables], stacks)


def _tables(layout: TableLayout) -> Iterator[Table]:
    """Yield the tables that have anything to learn: those of two states or more."""
    graph, first_rows, offsets = layout.graph, layout.first_rows.tolist(), layout.offsets.tolist()
    for k, v in enumerate(layout.nodes):
        cards, states = layout.shapes[k][:-1], layout.shapes[k][-1]
        is_ordered = tuple([graph.states(u).is_ordered for u in graph.parents[v]])
        if states > 1:
            yield Table(
                v,
                first_rows[k],
                offsets[k],
                first_rows[k + 1] - first_rows[k],
                states,
                design_of(cards, is_ordered, MOST_TREND_STATES),
                design_of(cards, is_ordered, MOST_TILT_STATES),
            )


def _stacks(all_tables: Sequence[Table]) -> Iterator[list[Table]]:
    """Yield the stacks, from the fewest states to the most."""
    alike = defaultdict(list)
    for table in all_tables:
        predictors = len(table.trend_design.predictors), len(table.tilt_design.predictors)
        length_class = table.rows.bit_length() // 5  # lengths within a factor of 32
        alike[table.states, predictors, length_class].append(table)
    for _, tables in sorted(alike.items()):
        largest = max(table.rows * table.states * table.tilt_design.size for table in tables)
        for start, stop in spans(len(tables), max(_STACK_SIZE // largest, 1)):
            yield tables[start:stop]


def _batches(tables: Sequence[Table]) -> Iterator[Batch]:
    waiting: list[list[Table]] = []
    waiting_rows = 0
    for stack in _stacks(tables):
        if any(table.trend_design.size > MOST_SOLVED_EXACTLY for table in stack):
            yield Batch([stack])
            continue
        rows = sum(table.rows for table in stack)
        if waiting and (waiting_rows + rows) * stack[0].states > _BATCH_CELLS:
            yield Batch(waiting)
            waiting, waiting_rows = [], 0
        waiting.append(stack)
        waiting_rows += rows
    if waiting:
        yield Batch(waiting)


@functools.lru_cache(8)
def _kept_batches(tables: tuple[Table, ...]) -> list[Batch]:
    """Updates and resampling fit one graph again and again."""
    return list(_batches(tables))


def batches_of(layout: TableLayout) -> list[Batch]:
    """Return batches that hold each of a layout's tables of two states or more."""
    return _kept_batches(tuple(_tables(layout)))
