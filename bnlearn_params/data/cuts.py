"""Learning the cuts of `Bins(n)`: exact weighted quantiles, in bounded memory.

Let W(x) be the weight of the rows whose value is at most x, and W the weight of all that have one.
Cut k is the least x with W(x) ≥ k W / n. This is the inverse of the empirical distribution
function, which NumPy calls "inverted_cdf"
(https://numpy.org/doc/stable/reference/generated/numpy.quantile).

Quantiles do not add over blocks, but W(x) does. So each block is sorted once, after which W(x) is
a binary search in each. The cuts are found by a search over all floats, in which each pass over
the blocks narrows every cut's bracket 256-fold. There are 2⁶⁴ floats, so it takes about 8 passes.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Flags, Floats, spans
from bnlearn_params.data.blocks import Blocks
from bnlearn_params.errors import DataError, warn
from bnlearn_params.graph.bins import Bins, bin_count, binned_states
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.states import States
from bnlearn_params.threads import in_order

_PROBES = 256
"""At how many points in each cut's bracket one pass evaluates W(x)."""
_RUN_LENGTH = 2**17
"""How many values are sorted together. Separate runs can be sorted on separate threads."""
_SLACK = 1 - 1e-12
"""Targets are lowered by this factor, so that a sum of weights that rounds down still reaches."""
_SIGN_BIT = np.uint64(1 << 63)


SortedRun = tuple[Floats, Floats | None]
"""Some of a column's values in rising order, with any NaN last, and their cumulative weights.

Entry k of the latter is the weight of the first k values. They are None if each value weighs 1.
"""
SortedColumns = dict[int, list[SortedRun]]
"""One block's sorted runs, for each node whose cuts are to be learned."""


def sorted_column(values: Floats, weights: Floats | None, bins: Bins) -> list[SortedRun]:
    """Sort a block's column in runs.

    For bins that are closed on the left the values are negated, so that the search need only know
    bins that are closed on the right. `learned_states` negates the cuts again.
    """

    def sort(rows: slice) -> SortedRun:
        run = -values[rows] if bins.closed == "left" else values[rows]
        if weights is None:
            return np.sort(run), None
        order = run.argsort()
        return run[order], np.concatenate([[0], weights[rows][order].cumsum()])

    # Every run is probed for every cut, so many bins take longer runs.
    length = max(_RUN_LENGTH, 8 * _PROBES * bin_count(bins))
    return list(in_order(sort, (slice(*span) for span in spans(len(values), length))))


def learned_states(graph: Graph, v: int, blocks: Blocks[SortedColumns]) -> States:
    """Return node v's bins, cut at its quantiles. Cuts that tie are merged, with a warning."""
    bins = graph.to_bin[v]
    count = bin_count(bins)

    def weight_up_to(points: Floats) -> Floats:
        return blocks.total(partial(_block_weight_up_to, v, points))

    total = weight_up_to(np.array([np.finfo(np.float64).max]))[0]
    if not total:
        raise DataError(f"Column {graph.name(v)} has no numbers to learn its bins from. Give cuts.")
    quantiles = _inverse(weight_up_to, np.arange(1, count + 1) / count * total * _SLACK)
    cuts, largest = quantiles[:-1], quantiles[-1]
    if largest in cuts:
        # A cut at the largest value would leave the top bin empty. Move the first such cut down to
        # the next value, if there is one, so that the largest has a bin of its own.
        weight_below = weight_up_to(np.nextafter([largest], -np.inf))
        if weight_below[0]:
            cuts[cuts.searchsorted(largest)] = _inverse(weight_up_to, weight_below * _SLACK)[0]
    is_distinct = (cuts < largest) & (np.diff(cuts, prepend=-np.inf) > 0)
    if not is_distinct.all():
        warn(
            f"{graph.name(v)} has so many equal values that tied cuts were merged: it has "
            f"{is_distinct.sum() + 1} bins, not {count}."
        )
    if bins.closed == "left":
        cuts, is_distinct = 0.0 - cuts[::-1], is_distinct[::-1]  # unlike -cuts, never −0.0
    labels = None if bins.labels is None else _merged_labels(list(bins.labels), is_distinct)
    return binned_states(cuts[is_distinct].tolist(), bins.closed, labels)


def _block_weight_up_to(v: int, points: Floats, columns: SortedColumns) -> Floats:
    total = np.zeros(points.shape)
    for values, cumulative in columns[v]:
        counts = values.searchsorted(points, "right")
        total += counts if cumulative is None else cumulative[counts]
    return total


def _inverse(weight_up_to: Callable[[Floats], Floats], targets: Floats) -> Floats:
    """Return, for each positive target, the least float x with W(x) ≥ target.

    The search runs on the floats' ranks, and keeps W(low) < target ≤ W(high).
    """
    low = np.full(len(targets), 2**52, np.uint64)  # the least finite float, above −inf and NaNs
    high = ~low  # the greatest
    rows = np.arange(len(targets))
    multiples = np.arange(1, _PROBES + 1, dtype=np.uint64)
    while (high - low > 1).any():
        # Spread the probes evenly over (low, high], with the axes (target, probe).
        spacing = (high - low) // np.uint64(_PROBES) + np.uint64(1)
        probes = np.minimum(low[:, None] + spacing[:, None] * multiples, high[:, None])
        # The new bracket ends at the first probe that reaches the target.
        first = (weight_up_to(_from_ranks(probes)) >= targets[:, None]).argmax(axis=1)
        low = np.where(first > 0, probes[rows, first - 1], low)
        high = probes[rows, first]
    return _from_ranks(high)


def _from_ranks(ranks: NDArray[np.uint64]) -> Floats:
    """Return the floats of these ranks. Ranks number the floats in rising order, with no holes.

    As integers, the bits of positive floats rise with their value, and those of negative floats
    fall. So a negative float's rank is its inverted bits, and a positive one's is its bits with
    the sign set. Adding zero turns −0.0 into 0.0.
    """
    return np.where(ranks & _SIGN_BIT, ranks ^ _SIGN_BIT, ~ranks).view(np.float64) + 0.0


def _merged_labels(labels: list[Label], has_cut: Flags) -> list[Label]:
    """Join the labels of bins that have no cut left between them, as "low+middle"."""
    ends = [0, *(has_cut.nonzero()[0] + 1), len(labels)]
    return [labels[a] if b == a + 1 else "+".join(map(str, labels[a:b])) for a, b in pairwise(ends)]
