"""Learning the cuts of `Bins(n)`: exact weighted quantiles, in bounded memory.

The weight at or below any number adds over blocks. So each block is sorted once, in runs, and
each pass narrows every cut 256-fold among the floats.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Flags, Floats, spans
from bnlearn_params.data.blocks import Blocks, LocalBlocks
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import DataError, warn
from bnlearn_params.graph.bins import Bins, binned_states
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.intervals import Ranges, locate
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.states import States
from bnlearn_params.threads import in_order

_PROBES = 256
_RUN = 2**17
_SIGN = np.uint64(1 << 63)


class Sorted(NamedTuple):
    """A run of numbers in rising order. `below[k]` is the weight of the first k, if not k."""

    values: Floats
    below: Floats | None

    def weight_up_to(self, marks: Floats) -> Floats:
        count = self.values.searchsorted(marks, "right")
        return count.astype(np.float64) if self.below is None else self.below[count]


class SortedColumns(dict[int, list[Sorted]]):
    def __sizeof__(self) -> int:
        return sum(2 * run.values.nbytes for runs in self.values() for run in runs)


def sorted_column(values: Floats, weights: Floats | None, bins: Bins) -> list[Sorted]:
    """Bins closed on the left are those closed on the right of the negated numbers."""

    def sort(span: tuple[int, int]) -> Sorted:
        run = -values[slice(*span)] if bins.closed == "left" else values[slice(*span)]
        if weights is None:
            return Sorted(np.sort(run), None)  # NaN comes last, above every mark
        order = run.argsort()
        return Sorted(run[order], np.concatenate([[0], weights[slice(*span)][order].cumsum()]))

    # Every run is probed for every cut, so many bins take longer runs.
    length = max(_RUN, 8 * _PROBES * cast(int, bins.bins))
    return list(in_order(sort, spans(len(values), length)))


def _key(value: float) -> np.uint64:
    """Number the floats in rising order."""
    bits = np.float64(value).view(np.uint64)
    return ~bits if bits & _SIGN else bits | _SIGN


def _floats(keys: NDArray[np.uint64]) -> Floats:
    return np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64) + 0.0


def _least_reaching(weigh: Callable[[Floats], Floats], targets: Floats) -> Floats:
    """Return the least number at or below which the weight reaches each target."""
    low, high = (np.full(len(targets), _key(sign * sys.float_info.max)) for sign in (-1, 1))
    each, steps = np.arange(len(targets)), np.arange(1, _PROBES + 1, dtype=np.uint64)
    while (high - low > 1).any():
        stride = (high - low) // np.uint64(_PROBES) + np.uint64(1)
        probes = np.minimum(low[:, None] + stride[:, None] * steps, high[:, None])
        reached = (weigh(_floats(probes)) >= targets[:, None]).argmax(axis=1)
        low, high = np.where(reached > 0, probes[each, reached - 1], low), probes[each, reached]
    return _floats(high)


def _weigh(v: int, marks: Floats, columns: SortedColumns) -> Floats:
    return sum((run.weight_up_to(marks) for run in columns[v]), np.zeros(marks.shape))


def learned_states(graph: Graph, v: int, blocks: Blocks[SortedColumns]) -> States:
    """Cut node v where the weight first reaches each multiple of 1/n, merging tied cuts."""
    bins = graph.to_bin[v]
    count = cast(int, bins.bins)

    def weigh(marks: Floats) -> Floats:
        return blocks.total(partial(_weigh, v, marks))

    total = weigh(np.array([sys.float_info.max]))[0]
    if not total:
        raise DataError(
            f"The column {graph.name(v)} has no numbers to learn its bins from. Give their cuts."
        )
    slack = 1 - 1e-12  # sums of weights round
    found = _least_reaching(weigh, np.arange(1, count + 1) / count * total * slack)
    cuts, top = found[:-1], found[-1]
    if top in cuts and (under := weigh(np.nextafter([top], -np.inf))[0]):
        cuts[cuts.searchsorted(top)] = _least_reaching(weigh, np.array([under * slack]))[0]
    is_kept = (cuts < top) & (np.diff(cuts, prepend=-np.inf) > 0)
    if not is_kept.all():
        warn(
            f"{graph.name(v)} has so many equal values that tied cuts were merged: it has "
            f"{is_kept.sum() + 1} bins, not {count}."
        )
    if bins.closed == "left":
        cuts, is_kept = 0.0 - cuts[::-1], is_kept[::-1]
    labels = None if bins.labels is None else _merged(list(bins.labels), is_kept)
    return binned_states(cuts[is_kept].tolist(), bins.closed, labels)


def _merged(labels: list[Label], is_kept: Flags) -> list[Label]:
    ends = [0, *(is_kept.nonzero()[0] + 1), len(labels)]
    return [labels[a] if b == a + 1 else "+".join(map(str, labels[a:b])) for a, b in pairwise(ends)]


def binned(graph: Graph, rows: Rows, weights: Floats) -> tuple[Graph, Rows]:
    """Learn cuts from rows in memory, with the given weights, and apply them to every row."""
    if not graph.to_bin:
        return graph, rows
    columns = SortedColumns(
        {v: sorted_column(rows.reals[v], weights, x) for v, x in graph.to_bin.items()}
    )
    result = graph.with_states(
        {v: learned_states(graph, v, LocalBlocks([columns])) for v in columns}
    )
    codes = rows.codes().astype(result.code_type)
    for v in columns:
        codes[v] = locate(cast(Ranges, result.states(v).ranges), rows.reals[v])
    reals = {v: values for v, values in rows.reals.items() if v not in columns}
    return result, replace(rows, columns=codes, orders={}, reals=reals)
