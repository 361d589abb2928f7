"""The forward and backward pass, with the states of a message side by side in vector lanes."""

from typing import Any

from numpy.typing import NDArray

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.time.messages import CHAINS, WIDTH, Buffers, ChainLayout
from bnlearn_params.engines.tree import lanes
from bnlearn_params.jit import subkernel

Work = NDArray[Any]


@subkernel
def _entry(work: Work, place: int, i: int) -> Any:
    return lanes.get(work, place, i)  # lanes past the last run on into the next vector


@subkernel
def _send(
    source: Work,
    at: int,
    count: int,
    matrices: Work,
    place: int,
    width: int,
    target: Work,
    out: int,
) -> float:
    """Write message · matrix over the message's sum, and return 1 over that sum."""
    total = 0.0
    for i in range(count):
        total += _entry(source, at, i)
    scale, vectors = 1 / total, (width + WIDTH - 1) // WIDTH
    for k in range(vectors):
        sums = lanes.times(
            lanes.everywhere(source, _entry(source, at, 0)), lanes.load(matrices, place + k)
        )
        for i in range(1, count):
            term = lanes.times(
                lanes.everywhere(source, _entry(source, at, i)),
                lanes.load(matrices, place + i * vectors + k),
            )
            sums = lanes.plus(sums, term)
        lanes.store(target, out + k, lanes.times(sums, lanes.everywhere(source, scale)))
    return scale


@CHAINS.vector_kernel
def pass_messages(
    layout: ChainLayout, buffers: Buffers, span: tuple[int, int], weights: Floats, p: Floats
) -> None:
    """Fill the messages and `p` of a span of sequences, and add to the slopes."""
    shapes, numbers, places, starts = layout
    matrices, forward, backward, slopes = buffers
    for s in range(span[0], span[1]):
        first, stop = starts[s], starts[s + 1]
        for link in range(first, stop):
            m, total = numbers[link], 0.0
            _send(
                forward,
                places[link] * (link > first),
                shapes[m, 0],
                matrices,
                shapes[m, 2],
                shapes[m, 1],
                forward,
                places[link + 1],
            )
            for j in range(shapes[m, 1]):
                total += _entry(forward, places[link + 1], j)
            p[link] = total
        for k in range(places[stop], places[stop + 1]):
            lanes.store(backward, k, lanes.everywhere(backward, 1.0))
        for link in range(stop - 1, first - 1, -1):
            m, at, after, total = (
                numbers[link],
                places[link] * (link > first),
                places[link + 1],
                0.0,
            )
            # What the first link sends back is read once, from a slope that nothing else uses.
            target, out = (backward, at) if link > first else (slopes, shapes[m, 3])
            scale = _send(
                backward, after, shapes[m, 1], matrices, shapes[m, 3], shapes[m, 0], target, out
            )
            for i in range(shapes[m, 0]):
                total += _entry(forward, at, i) * _entry(target, out, i)
            share, vectors = (
                lanes.everywhere(slopes, weights[s] * scale / total),
                (shapes[m, 1] + WIDTH - 1) // WIDTH,
            )
            for k in range(vectors):
                scaled = lanes.times(lanes.load(backward, after + k), share)
                for i in range(shapes[m, 0]):
                    cell, term = (
                        shapes[m, 2] + i * vectors + k,
                        lanes.times(lanes.everywhere(slopes, _entry(forward, at, i)), scaled),
                    )
                    lanes.store(slopes, cell, lanes.plus(lanes.load(slopes, cell), term))
