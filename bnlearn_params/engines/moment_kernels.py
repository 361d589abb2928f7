"""The kernel that sums the products of columns of numbers, which it reads in place."""

from typing import Any

from numpy.typing import NDArray

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.engines import bits, lanes
from bnlearn_params.engines.moments import PRODUCTS


@PRODUCTS.vector_kernel
def add_products(
    addresses: Ints,
    pivots: Floats,
    span: tuple[int, int],
    buffers: tuple[Floats, NDArray[Any]],
    totals: NDArray[Any],
) -> None:
    """Add Σ zᵢ zⱼ to `totals` for j ≤ i, where z is each column less its pivot, and then 1.

    The buffers are one memory, as numbers with the axes (column, row) and as vectors.
    """
    numbers, vectors = buffers
    chunk, width = numbers.shape[1], len(addresses)
    count = chunk // lanes.width(vectors)
    for start in range(span[0], span[1], chunk):
        size = chunk if start + chunk < span[1] else span[1] - start
        for i in range(width):
            column = bits.column(addresses[i], pivots, start, size)
            centred = numbers[i]
            pivot = pivots[i]
            for row in range(size):
                centred[row] = column[row] - pivot
            for row in range(size, chunk):
                centred[row] = 0.0
        for i in range(width + 1):
            for j in range(i + 1 if i < width else width):
                even = odd = lanes.everywhere(
                    vectors, 0.0
                )  # two sums, which do not wait for each other
                for k in range(0, count, 2):
                    a, b = i * count + k, j * count + k
                    even = lanes.plus(
                        even, lanes.times(lanes.load(vectors, a), lanes.load(vectors, b))
                    )
                    odd = lanes.plus(
                        odd, lanes.times(lanes.load(vectors, a + 1), lanes.load(vectors, b + 1))
                    )
                cell = i * width + j
                lanes.store(
                    totals, cell, lanes.plus(lanes.load(totals, cell), lanes.plus(even, odd))
                )
