"""Names for array types, and small array helpers that every layer uses."""

import math
import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

GAP = -1
"""The code of a cell that was not observed."""

HALF_LOG_TAU = math.log(math.tau) / 2
"""The constant in the logarithm of a normal density."""

VECTOR = np.dtype([("lanes", np.float64, (8,))])
"""Eight numbers, which kernels work on at once."""

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.signedinteger[Any]]


def aligned_zeros(length: int, kind: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line: a vector that straddles two takes twice as long."""
    size = length * np.dtype(kind).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -address(raw) % 64
    return raw[skip : skip + size].view(kind)


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def spans(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into (start, stop) pairs of at most `size` items."""
    return [(start, min(start + size, length)) for start in range(0, length, size)]


def starts_of(lengths: Iterable[int]) -> Ints:
    """Return where each of some consecutive runs starts, and last where they all end."""
    return np.array([0, *accumulate(lengths)], dtype=np.int64)


def ranges(starts: Ints, stops: Ints) -> Ints:
    """Return range(start, stop) for each pair, end to end."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)


def strides_of(shape: Sequence[int]) -> list[int]:
    """Return the step of each axis in C order."""
    return [*accumulate(shape[:0:-1], operator.mul, initial=1)][::-1] if len(shape) else []


def flat_index(columns: Iterable[NDArray[Any]], shape: Sequence[int], rows: int) -> Ints:
    """Return each row's cell in an array of `shape`, given one column of codes per axis."""
    index = np.zeros(rows, dtype=np.int64)
    for column, size in zip(columns, shape, strict=True):
        index *= size
        index += column
    return index


def read_only(array: Any) -> Floats:
    """Return a view that cannot be written to, also after the owner has been unpickled."""
    view: Floats = array.view()
    view.flags.writeable = False
    return view


def logarithm(values: Floats) -> Floats:
    """Return log(values), with −inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def normalised(values: Floats, fallback: Floats | float | None = None) -> Floats:
    """Scale the last axis to sum to 1. Where it sums to zero, take `fallback`, or be uniform."""
    totals = values.sum(-1, keepdims=True)
    filler = 1 / values.shape[-1] if fallback is None else fallback
    return np.where(totals > 0, values / np.where(totals > 0, totals, 1), filler)


def softmax(logits: Floats) -> Floats:
    """Return exp(logits), scaled to sum to 1 over the last axis."""
    powers: Floats = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)  # type: ignore[no-any-return]


def log_sum_exp(logs: Floats) -> Floats:
    """Return log Σ exp over the last axis."""
    peaks = np.maximum(logs.max(-1), -1e300)
    return peaks + logarithm(np.exp(logs - peaks[..., None]).sum(-1))  # type: ignore[no-any-return]


def number_rows(codes: NDArray[Any]) -> tuple[Ints, Ints]:
    """Give equal rows equal numbers, in order of appearance. Also return the first rows.

    `codes` has the axes (column, row), and entries from −2 up.
    """
    keys, size = np.zeros(codes.shape[1], dtype=np.int64), 1
    for column in codes:
        radix = int(column.max(initial=0)) + 3
        if size * radix >= 2**63:
            keys, distinct = pd.factorize(keys)
            size = len(distinct)
        keys *= radix
        keys += column
        keys += 2
        size *= radix
    numbers, distinct = pd.factorize(keys)
    is_first = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
    return numbers, is_first.nonzero()[0]


def grouped(numbers: Ints) -> list[Ints]:
    """Return, for each number from 0 up, the places that hold it."""
    return np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1])


def summed_by(groups: Codes, values: Floats, size: int = 0) -> Floats:
    """Return the sum of the values in each group, for at least `size` groups."""
    return np.bincount(groups, values, size).astype(np.float64, copy=False)
