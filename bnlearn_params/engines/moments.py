"""The statistics of a linear Gaussian density, kept centred so that no origin costs digits."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from bnlearn_params.arrays import Floats, Ints, spans
from bnlearn_params.threads import in_order

_CHUNK = 2**14


@dataclass(frozen=True)
class Moments:
    """Per configuration: the weight `n`, the `mean`, and `scatter` = Σ w (x − mean)(x − mean)ᵀ."""

    n: Floats
    mean: Floats
    scatter: Floats

    __array_ufunc__ = None

    @staticmethod
    def zeros(configurations: int, width: int) -> "Moments":
        shape = configurations, width
        return Moments(np.zeros(configurations), np.zeros(shape), np.zeros((*shape, width)))

    def __add__(self, other: "Moments") -> "Moments":
        """Merge as Chan, Golub and LeVeque (1979) do."""
        n = self.n + other.n
        share, step = other.n / np.where(n > 0, n, 1), other.mean - self.mean
        between = (self.n * share)[:, None, None] * step[:, :, None] * step[:, None, :]
        return Moments(n, self.mean + share[:, None] * step, self.scatter + other.scatter + between)

    def __mul__(self, factor: float) -> "Moments":
        return Moments(self.n * factor, self.mean, self.scatter * factor)

    def pooled(self, into: Ints, configurations: int) -> "Moments":
        """Merge entries: entry i goes to the configuration `into[i]`."""
        result = of_points(self.mean.T, into, self.n, configurations)
        np.add.at(result.scatter, into, self.scatter)
        return result


def of_points(
    points: Floats | Sequence[Floats], into: Ints, weights: Floats, configurations: int
) -> Moments:
    """Return the moments of weighted points, given as one array per dimension."""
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
            result.scatter[:, i, j] = result.scatter[:, j, i] = np.bincount(
                into, weighted * centred[j], configurations
            )
    return result


def of_columns(columns: Sequence[Floats]) -> Moments:
    """Return the moments of whole columns of equal weight, by matrix products that fit the
    cache."""
    rows, width = len(columns[0]), len(columns)
    if not rows:
        return Moments.zeros(1, width)
    sample = [column[:: rows // 64 + 1] for column in columns]
    pivots = np.array([part[0] + (part - part[0]).mean() for part in sample])

    def task(span: tuple[int, int]) -> Floats:
        buffer, total = np.empty((width, min(_CHUNK, rows))), np.zeros((width + 1, width))
        for start in range(*span, _CHUNK):
            part = buffer[:, : min(_CHUNK, span[1] - start)]
            for column, pivot, out in zip(columns, pivots, part, strict=True):
                np.subtract(column[start : start + len(out)], pivot, out=out)
            total[:width] += part @ part.T
            total[width] += part.sum(1)
        return total

    total = reduce(operator.add, in_order(task, spans(rows, 16 * _CHUNK)))
    shift = total[width] / rows
    scatter = total[:width] - rows * np.outer(shift, shift)
    return Moments(np.array([float(rows)]), (pivots + shift)[None], scatter[None])
