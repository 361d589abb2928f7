"""The sufficient statistics of a linear Gaussian density: weight, mean and scatter.

Raw sums Σx and Σxxᵀ would cancel when the mean is large beside the sd. So sums are taken around a
*pivot* near the data, and sets are merged by the pairwise update of Chan, Golub and LeVeque, which
https://scipp.github.io/scippuncertainty/bibliography.html lists with its relatives.
"""

import math
import operator
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from bnlearn_params.arrays import VECTOR, Codes, Flags, Floats, Ints, address, aligned_zeros, spans
from bnlearn_params.engines.gaussian import PRODUCTS
from bnlearn_params.threads import in_order

LONG_COLUMN = 2**14  # columns with more rows than this are summed in vector lanes
_CHUNK = 512  # the rows that the kernel centres at once, which stay in the cache
_SECONDS_A_PRODUCT = 2e-9


@dataclass(frozen=True)
class Moments:
    """The moments of weighted points x, for each configuration of the discrete parents."""

    n: Floats  # Σ w, with the axis (configuration)
    mean: Floats  # Σ w x / n, with the axes (configuration, variable)
    scatter: Floats  # Σ w (x − mean)(x − mean)ᵀ, with the axes (configuration, variable, variable)

    __array_ufunc__ = None  # so that NumPy does not take this for an element of an array

    @staticmethod
    def zeros(configurations: int, width: int) -> "Moments":
        shape = configurations, width
        return Moments(np.zeros(configurations), np.zeros(shape), np.zeros((*shape, width)))

    def __add__(self, other: "Moments") -> "Moments":
        """Merge two sets. With δ between their means, the scatter gains δδᵀ · n₁n₂ / (n₁ + n₂)."""
        n = self.n + other.n
        share, step = other.n / np.where(n > 0, n, 1), other.mean - self.mean
        between = (self.n * share)[:, None, None] * step[:, :, None] * step[:, None, :]
        return Moments(n, self.mean + share[:, None] * step, self.scatter + other.scatter + between)

    def __mul__(self, factor: float) -> "Moments":
        return Moments(self.n * factor, self.mean, self.scatter * factor)

    def within(self, is_kept: Flags) -> "Moments":
        return Moments(self.n[is_kept], self.mean[is_kept], self.scatter[is_kept])

    def pooled(self, into: Ints, configurations: int) -> "Moments":
        """Merge entries: entry i goes to the configuration `into[i]`."""
        result = of_points(self.mean.T, into, self.n, configurations)
        np.add.at(result.scatter, into, self.scatter)
        return result

    def total(self) -> "Moments":
        """Merge all the configurations into one."""
        return self.pooled(np.zeros(len(self.n), np.int64), 1)

    def with_total_where(self, is_empty: Flags) -> "Moments":
        """Give each marked configuration the moments of all the cases together."""
        if not is_empty.any():
            return self
        total = self.total()
        return Moments(
            np.where(is_empty, total.n, self.n),
            np.where(is_empty[:, None], total.mean, self.mean),
            np.where(is_empty[:, None, None], total.scatter, self.scatter),
        )


def of_points(
    points: Floats | Sequence[Floats], into: Codes, weights: Floats, configurations: int
) -> Moments:
    """Return the moments of weighted points, given as one array for each variable.

    Point i belongs to the configuration `into[i]`.
    """
    result = Moments.zeros(configurations, len(points))
    result.n[:] = np.bincount(into, weights, configurations)
    totals, centred = np.where(result.n > 0, result.n, 1), []
    for i, values in enumerate(points):
        # A first pass around one point per configuration makes a constant column exactly constant.
        pivots = np.zeros(configurations)
        pivots[into] = values
        offsets = values - pivots[into]
        shift = np.bincount(into, weights * offsets, configurations) / totals
        result.mean[:, i] = pivots + shift
        centred.append(offsets - shift[into])
        weighted = weights * centred[i]
        for j in range(i + 1):
            products = np.bincount(into, weighted * centred[j], configurations)
            result.scatter[:, i, j] = result.scatter[:, j, i] = products
    return result


def of_matrix(points: Floats, weights: Floats) -> Moments:
    """Return the moments of many variables in one configuration, by one product of matrices.

    `points` has the axes (variable, point), and is used up.
    """
    if not (n := float(weights.sum())):
        return Moments.zeros(1, len(points))
    pivots = points[:, weights.argmax()].copy()  # so that a constant column is exactly constant
    points -= pivots[:, None]
    shift = points @ weights / n
    points -= shift[:, None]
    scatter = (points * weights) @ points.T
    return Moments(np.array([n]), (pivots + shift)[None], (scatter + scatter.T)[None] / 2)


def _products(columns: Sequence[Floats], pivots: Floats, span: tuple[int, int]) -> Floats:
    """Return Σ z zᵀ above a last row Σ z, where z is the columns less their pivots."""
    centred = np.array([column[slice(*span)] for column in columns]) - pivots[:, None]
    return np.vstack([centred @ centred.T, centred.sum(1)])


def _products_in_lanes(columns: Sequence[Floats], pivots: Floats, span: tuple[int, int]) -> Floats:
    """Do as `_products` does, adding in the order of `moment_kernels`, to get the same bits.

    Within each chunk, each lane sums its even vectors and its odd ones. Then the two are added,
    and then the chunks. NumPy adds along any axis but the last in plain order.
    """
    width, (start, stop) = len(columns), span
    chunks, lanes = math.ceil((stop - start) / _CHUNK), VECTOR["lanes"].shape[0]
    centred = np.zeros((width + 1, chunks * _CHUNK))
    for i, column in enumerate(columns):
        centred[i, : stop - start] = column[start:stop] - pivots[i]
    centred[width] = 1
    totals = np.zeros((width + 1, width, lanes))
    for i in range(width + 1):
        for j in range(min(i + 1, width)):
            products = (centred[i] * centred[j]).reshape(chunks, -1, 2, lanes)
            totals[i, j] = products.sum(1).sum(1).sum(0)
    return _from_lanes(totals)


def _from_lanes(totals: Floats) -> Floats:
    """Add up the lanes, and fill in the upper triangle. Axes: (column or 1, column, lane)."""
    total: Floats = totals.sum(2)
    total[:-1] += np.tril(total[:-1], -1).T
    return total


def _products_compiled(columns: Sequence[Floats], pivots: Floats, span: tuple[int, int]) -> Floats:
    from bnlearn_params.engines.gaussian.moment_kernels import add_products

    width = len(columns)
    numbers = aligned_zeros((width + 1) * _CHUNK, np.float64)
    numbers[-_CHUNK:] = 1
    buffers = (numbers.reshape(width + 1, -1), numbers.view(VECTOR))
    totals = np.zeros((width + 1) * width, VECTOR)
    add_products(np.array([address(x) for x in columns]), pivots, span, buffers, totals)
    return _from_lanes(totals["lanes"].reshape(width + 1, width, -1))


def of_columns(columns: Sequence[Floats]) -> Moments:
    """Return the moments of whole columns of equal weight, in one pass."""
    rows, width = len(columns[0]), len(columns)
    if not rows:
        return Moments.zeros(1, width)
    columns = [np.ascontiguousarray(column, np.float64) for column in columns]
    sample = np.array([column[:: rows // 64 + 1] for column in columns])
    # The sample's mean, written so that it is exact for a constant column.
    pivots = sample[:, 0] + (sample - sample[:, :1]).mean(1)
    is_long = rows > LONG_COLUMN
    is_compiled = is_long and PRODUCTS.pays(rows * width**2 * _SECONDS_A_PRODUCT)
    in_lanes = _products_compiled if is_compiled else _products_in_lanes
    task = partial(in_lanes if is_long else _products, columns, pivots)
    with nullcontext() if is_compiled else PRODUCTS.uncompiled():
        total = reduce(operator.add, in_order(task, spans(rows, 16 * LONG_COLUMN)))
    shift = total[width] / rows
    scatter = total[:width] - rows * np.outer(shift, shift)
    return Moments(np.array([float(rows)]), (pivots + shift)[None], scatter[None])
