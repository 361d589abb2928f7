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
"""The code of a cell that was not observed. As an index, it would silently take the last state."""

LEAST_LOG = -1e300
"""Stands in for log 0, which would give NaN once it met a weight of zero or another log 0."""
HALF_LOG_TAU = math.log(math.tau) / 2
"""log √(2π), the constant in the logarithm of a normal density."""

VECTOR = np.dtype([("lanes", np.float64, (8,))])
"""Eight floats as one array element, which a kernel works on with SIMD instructions."""

Floats = NDArray[np.floating]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.signedinteger]
"""Positions in a list of states or labels, or GAP. They may be as narrow as one byte."""

_CACHE_LINE_BYTES = 64


def aligned_zeros(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that start on a cache line: a vector that straddles two takes twice as long."""
    size = length * np.dtype(dtype).itemsize
    padded = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    start = -address(padded) % _CACHE_LINE_BYTES
    return padded[start : start + size].view(dtype)


def address(array: NDArray[np.generic]) -> int:
    """Return the memory address of an array's first element."""
    return array.ctypes.data


def spans(length: int, size: int) -> list[tuple[int, int]]:
    """Cut `range(length)` into (start, stop) pairs of at most `size` items."""
    return [(start, min(start + size, length)) for start in range(0, length, size)]


def starts_of(lengths: Iterable[int]) -> Ints:
    """Return the offsets of consecutive runs, and then their total: [2, 3] gives [0, 2, 5]."""
    if isinstance(lengths, np.ndarray):  # which may be long
        return np.append(0, lengths.cumsum())
    return np.array([0, *accumulate(lengths)], dtype=np.int64)


def ranges(starts: Ints, stops: Ints) -> Ints:
    """Concatenate range(start, stop) over the pairs: [0, 7] and [2, 9] give [0, 1, 7, 8]."""
    sizes = stops - starts
    return np.arange(sizes.sum()) + np.repeat(stops - np.cumsum(sizes), sizes)


def strides_of(shape: Sequence[int]) -> list[int]:
    """Return each axis's stride in C order, in elements: (2, 3, 4) gives [12, 4, 1]."""
    running_products = list(accumulate(reversed(shape), operator.mul, initial=1))
    return running_products[-2::-1]  # last axis last, and without the product of all


def flat_index(columns: Iterable[Codes], shape: Sequence[int], rows: int) -> Ints:
    """Return each row's cell in an array of `shape`, given one column of codes per axis.

    This is `np.ravel_multi_index` without its check of bounds, and it allows for no axes at all.
    """
    index = np.zeros(rows, dtype=np.int64)
    for column, size in zip(columns, shape, strict=True):
        index *= size
        index += column
    return index


def read_only(array: Floats) -> Floats:
    """Return a view that cannot be written to.

    Call it each time that an array is handed out: a flag set once would not survive pickling.
    """
    view = array.view()
    view.flags.writeable = False
    return view


def plain(array: Floats) -> Floats:
    """Return a contiguous array that can be written to. For any other, numba compiles once more."""
    flags = array.flags
    return array if flags.writeable and flags.c_contiguous else array.copy()


def logarithm(values: Floats) -> Floats:
    """Return log(values), with −inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def normalised(values: Floats, fallback: Floats | float | None = None) -> Floats:
    """Scale the last axis to sum to 1. Where it sums to zero, take `fallback`, or be uniform."""
    if fallback is None:
        fallback = 1 / values.shape[-1]
    totals = values.sum(-1, keepdims=True)
    return np.where(totals > 0, values / np.where(totals > 0, totals, 1), fallback)


def softmax(logits: Floats) -> Floats:
    """Return exp(logits), scaled to sum to 1 over the last axis."""
    powers: Floats = np.exp(logits - logits.max(-1, keepdims=True))
    totals: Floats = powers.sum(-1, keepdims=True)
    return powers / totals


def log_sum_exp(logs: Floats) -> Floats:
    """Return log Σ exp(x) over the last axis, as m + log Σ exp(x − m) with m the largest x."""
    # A finite m makes a row that is all −inf give −inf, where −inf − −inf would give NaN.
    peaks: Floats = np.maximum(logs.max(-1), LEAST_LOG)
    return peaks + logarithm(np.exp(logs - peaks[..., None]).sum(-1))


def number_rows(codes: Codes) -> tuple[Ints, Ints]:
    """Number the distinct rows in order of appearance.

    `codes` has the axes (column, row), and entries from −2 up. Return each row's number, and for
    each number the first row that has it.
    """
    # Read each row as one mixed-radix integer, whose digits are its codes plus 2.
    keys = np.zeros(codes.shape[1], dtype=np.int64)
    key_count = 1
    for column in codes:
        radix = int(column.max(initial=0)) + 3
        if key_count * radix >= 2**63:  # the next digit would overflow, so renumber the keys
            keys, distinct = pd.factorize(keys)
            key_count = len(distinct)
        keys *= radix
        keys += column
        keys += 2
        key_count *= radix
    numbers, _ = pd.factorize(keys)
    # A row is the first with its number exactly where the running maximum rises.
    is_first = np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0
    return numbers, is_first.nonzero()[0]


def grouped(numbers: Ints) -> list[Ints]:
    """Return the positions of each number from 0 up: [1, 0, 1] gives [[1], [0, 2]]."""
    return np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1])


def summed_by(groups: Codes, values: Floats, size: int = 0) -> Floats:
    """Return the sum of the values in each group, for at least `size` groups."""
    # With no values at all, bincount returns integers.
    return np.bincount(groups, values, size).astype(np.float64, copy=False)
