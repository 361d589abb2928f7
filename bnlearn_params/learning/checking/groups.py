"""The groups of cases in which a node is checked, each picked out by its parents alone."""

import math
from collections.abc import Iterator

import numpy as np

from bnlearn_params.arrays import Floats, Ints, flat_index, grouped
from bnlearn_params.data.rows import Rows
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.regression_kind import terms_of

_MOST_CONFIGURATIONS = 256
_QUARTILES = 0.25, 0.5, 0.75
_CUT_DIGITS = 3

GroupKey = tuple[int, int]
"""(a parent, its state or quartile), or (the node itself, a configuration of its parents)."""


def positions_by_value(numbers: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each number that occurs with its positions: [7, 2, 7] gives (2, [1]), (7, [0, 2])."""
    distinct, inverse = np.unique(numbers, return_inverse=True)
    return zip(distinct.tolist(), grouped(inverse), strict=False)


class Groups:
    """Splits the cases by the configuration of node v's discrete parents.

    One with very many that share their parameters is split by each discrete parent alone. Every
    node is also split at the quartiles of each continuous parent, much as the Hosmer–Lemeshow test
    splits at deciles, which shows a changed slope or a curve. So a case may be in several groups.

    The quartiles are those of `typical` cases from the model, so that they do not depend on which
    rows come first. Sequences have none, and all come in one block, whose own quartiles serve.
    """

    def __init__(self, graph: Graph, v: int, typical: Rows | None) -> None:
        self.graph, self.v, self.discrete = graph, v, graph.discrete_parents(v)
        self.shape = graph.shape(self.discrete)
        self.cuts: dict[int, Floats] = {}
        if typical is not None:
            for u in graph.continuous_parents(v):
                self.cuts[u] = _quartiles(typical.reals[u], typical.row_weights())

    def configurations(self, draws: Rows, chosen: Ints) -> Ints:
        return flat_index((draws.column(u, chosen) for u in self.discrete), self.shape, len(chosen))

    def split(self, draws: Rows, chosen: Ints, weights: Floats) -> Iterator[tuple[GroupKey, Ints]]:
        """Yield each group, with its positions among the `chosen` draws, which have `weights`."""
        has_own_lines = self.v in self.graph.continuous and terms_of(self.graph, self.v) is None
        if has_own_lines or math.prod(self.shape) <= _MOST_CONFIGURATIONS:
            splits = {self.v: self.configurations(draws, chosen)}
        else:
            splits = {u: draws.column(u, chosen).astype(np.int64) for u in self.discrete}
        for u in self.graph.continuous_parents(self.v):
            values = draws.reals[u][chosen]
            if u not in self.cuts:
                self.cuts[u] = _quartiles(values, weights)
            if len(self.cuts[u]):
                splits[u] = self.cuts[u].searchsorted(values, "right")
        for u, numbers in splits.items():
            yield from (((u, number), places) for number, places in positions_by_value(numbers))

    def given(self, key: GroupKey) -> str:
        """Describe a group, as "a=x, b=y" or "2.5 <= x < 4"."""
        u, number = key
        if u == self.v:
            return self.graph.conditions(u, number)
        parent = self.graph.nodes[u]
        if u not in self.cuts:
            return f"{parent}={self.graph.states(u).labels[number]}"
        digits = 4 if u in self.graph.transforms else 15
        cuts = [f"{cut:.{digits}g}" for cut in self.graph.in_own_units(u, self.cuts[u])]
        if number == len(cuts):
            return f"{parent} >= {cuts[-1]}"
        below = f"{parent} < {cuts[number]}"
        return f"{cuts[number - 1]} <= {below}" if number else below


def _quartiles(values: Floats, weights: Floats) -> Floats:
    """Return the distinct quartiles that split the values, rounded to suit their spacing."""
    order = values.argsort()
    values, shares = values[order], weights[order].cumsum() / weights.sum()
    cuts = values[shares.searchsorted(_QUARTILES)]
    # The interquartile range sets the rounding or, if it is zero, the whole range.
    if spread := (cuts[-1] - cuts[0]) or (values[-1] - values[0]):
        cuts = cuts.round(_CUT_DIGITS - 1 - math.floor(math.log10(spread)))
    return np.unique(cuts[cuts > values[0]])
