"""Some rows of a batch's tables, and products with their design matrix X.

X[row, feature] is 1 where the feature applies to the row. With x for one row of it, a regression
needs four products, each for every trend and state at once:

    linear_forms     x β             totals           Xᵀ r
    quadratic_forms  x C xᵀ          cross_products   Xᵀ diag(w) X

Arrays by row have the axes (trend, state, row). Those by feature or by pair of features have that
axis first, as `batches.Stack` expects.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from bnlearn_params.arrays import LEAST_LOG, Flags, Floats, Ints, spans, starts_of
from bnlearn_params.nodes.table.hierarchical.batches import Batch, FeatureSpace

_MOST_PRODUCTS = 2**21
"""How many products of two features are held at once, to bound the memory."""


def _indicator_matrix(columns: Ints, applies: Flags | None, width: int) -> Any:
    """Return a sparse matrix that has in each row a 1 at its `columns`, or those that apply."""
    from scipy.sparse import csr_array

    rows, length = columns.shape
    if applies is None:
        starts, kept = np.arange(0, columns.size + 1, length), columns.ravel()
    else:
        starts, kept = starts_of(applies.sum(1)), columns[applies]
    return csr_array((np.ones(len(kept)), kept, starts), (rows, width))


def _to_rows(matrix: Any, flat: Floats) -> Floats:
    """Multiply by an array with the axes (column, trend, state), to give (trend, state, row)."""
    product = matrix @ flat.reshape(len(flat), -1)
    return np.ascontiguousarray(product.T).reshape(*flat.shape[1:], -1)


def _from_rows(transposed: Any, by_row: Floats) -> Floats:
    """Multiply by an array with the axes (trend, state, row), to give (column, trend, state)."""
    trends, states, rows = by_row.shape
    product: Floats = transposed @ by_row.reshape(trends * states, rows).T
    return np.ascontiguousarray(product).reshape(-1, trends, states)


class DesignMatrix:
    """X for the rows with these `numbers` within these `tables`."""

    def __init__(self, space: FeatureSpace, tables: Ints, numbers: Ints) -> None:
        self.space, self._tables = space, tables
        strides, cards, firsts = space.decoding.take(tables, axis=1)
        self.features: Ints = numbers[:, None] // strides % cards + firsts
        """Counted within each row's table. Axes: (row, 1 + predictor)."""
        self._applies = None if space.applies.all() else space.applies[tables]
        columns = self.features + space.first_features[tables, None]
        self._matrix = _indicator_matrix(columns, self._applies, len(space.owners))
        self._spans = spans(len(tables), max(_MOST_PRODUCTS // strides.shape[1] ** 2, 1))

    def linear_forms(self, coefficients: Floats) -> Floats:
        return _to_rows(self._matrix, coefficients)

    def totals(self, by_row: Floats) -> Floats:
        return _from_rows(self._transposed, by_row)

    def quadratic_forms(self, by_pair: Floats) -> Floats:
        if len(self._spans) <= 1:
            return _to_rows(self._all_products, by_pair)
        return np.dstack([_to_rows(self._products(slice(*span)), by_pair) for span in self._spans])

    def cross_products(self, weights: Floats) -> Floats:
        if len(self._spans) <= 1:
            return _from_rows(self._all_products_transposed, weights)
        parts = (slice(*span) for span in self._spans)
        return np.asarray(sum(_from_rows(self._products(x).T, weights[..., x]) for x in parts))

    def _products(self, rows: slice) -> Any:
        """Return the matrix whose row is x ⊗ x, in the columns of its table's pairs."""
        features, tables = self.features[rows], self._tables[rows]
        left = features * self.space.sizes[tables, None] + self.space.first_pairs[tables, None]
        shape = len(features), features.shape[1] ** 2
        pairs = (left[:, :, None] + features[:, None]).reshape(shape)
        both_apply = None
        if self._applies is not None:
            both_apply = (self._applies[rows, :, None] & self._applies[rows, None]).reshape(shape)
        return _indicator_matrix(pairs, both_apply, self.space.first_pairs[-1])

    # SciPy takes longer to transpose a small matrix than to multiply by it.

    @cached_property
    def _transposed(self) -> Any:
        return self._matrix.T

    @cached_property
    def _all_products(self) -> Any:
        return self._products(slice(None))

    @cached_property
    def _all_products_transposed(self) -> Any:
        return self._all_products.T


class Rows:
    """The rows with these `numbers` within these `tables` of a batch, in the order of the tables.

    Attributes
    ----------
    cards
        Each row's number of states.
    is_state
        False in the padding, with the axes (state, row). All probabilities and counts are 0 there.
    """

    def __init__(self, batch: Batch, tables: Ints, numbers: Ints) -> None:
        self.batch, self.tables, self.numbers = batch, tables, numbers
        self.cards = batch.cards[tables]
        self.is_state: Flags = np.arange(batch.states)[:, None] < self.cards

    def __len__(self) -> int:
        return len(self.numbers)

    def chosen(self, index: Flags | slice) -> "Rows":
        """Return some of the rows. If that is all of them, they keep their design matrices."""
        numbers = self.numbers[index]
        return self if len(numbers) == len(self) else Rows(self.batch, self.tables[index], numbers)

    def chunks(self, cells: int) -> Iterator[slice]:
        """Cut the rows into runs of about so many cells."""
        return (slice(*span) for span in spans(len(self), max(cells // self.batch.states, 1)))

    @cached_property
    def trend_matrix(self) -> DesignMatrix:
        return DesignMatrix(self.batch.trend_space, self.tables, self.numbers)

    @cached_property
    def tilt_matrix(self) -> DesignMatrix:
        if self.batch.tilt_space is self.batch.trend_space:
            return self.trend_matrix
        return DesignMatrix(self.batch.tilt_space, self.tables, self.numbers)

    @cached_property
    def _cells(self) -> Ints:
        """The place in the layout of each (state, row) that is no padding."""
        starts = self.batch.first_cells[self.tables] + self.numbers * self.cards
        cells: Ints = (starts + np.arange(self.batch.states)[:, None])[self.is_state]
        return cells

    def read(self, flat: Floats) -> Floats:
        """Return these rows of a layout's flat array, by (state, row)."""
        values = np.zeros(self.is_state.shape)
        values[self.is_state] = flat[self._cells]
        return values

    def write(self, flat: Floats, values: Floats) -> None:
        flat[self._cells] = values[self.is_state]

    def reduce_by_table(self, operation: np.ufunc, by_row: Floats) -> Floats:
        """Reduce the last axis from rows to the batch's tables. A table without rows gets 0."""
        owners, firsts = self._runs
        by_table = np.zeros((*by_row.shape[:-1], len(self.batch.tables)))
        by_table[..., owners] = operation.reduceat(by_row, firsts, axis=-1)
        return by_table

    @cached_property
    def _runs(self) -> tuple[Ints, Ints]:
        firsts = np.flatnonzero(np.diff(self.tables, prepend=-1))
        return self.tables[firsts], firsts

    def softmax(self, logits: Floats) -> Floats:
        """Return exp(logits), scaled to sum to 1 over the states: (trend, state, row)."""
        powers: Floats = np.where(self.is_state, logits, LEAST_LOG)
        powers -= powers.max(1, keepdims=True)
        np.exp(powers, out=powers, where=self.is_state)
        powers *= self.is_state
        powers /= powers.sum(1, keepdims=True)
        return powers
