"""Packing factors into joint tables, so that one look-up serves several variables of a row.

A complete row's log-likelihood is a sum of one entry per factor. Factors that share variables can
be added beforehand, into one table over all their variables. For example, log P(A), log P(B | A)
and log P(C | B) become one table over (A, B, C), and three look-ups become one. Likewise the
three factors' counts are margins of the counts in that table.
"""

import math
from collections import OrderedDict
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.arrays import Floats, Ints, starts_of, strides_of
from bnlearn_params.engines.counting.layout import FactorSplit
from bnlearn_params.engines.factor_graph import FactorGraph

_MOST_CELLS = 4096  # 32 kB, to stay in the nearest cache. A larger factor gets a table to itself.
_CANDIDATES = 8  # how many factors to consider from each source, so that packing stays fast


class JointTables(NamedTuple):
    """The layout of the joint tables, end to end.

    Table t is the sum of `factors[factor_start[t]:factor_start[t + 1]]`. Its axes are
    `columns[column_start[t]:column_start[t + 1]]`, and `strides` runs beside `columns`. Its cells
    are in C order, from `cell_start[t]` to `cell_start[t + 1]` of one flat array.
    """

    factor_start: Ints
    factors: Ints
    column_start: Ints
    columns: Ints
    strides: Ints
    cell_start: Ints


def joint_tables_of(graph: FactorGraph) -> JointTables:
    factors, columns = zip(*_pack(graph), strict=True)
    cards = graph.cards.tolist()
    shapes = [[cards[u] for u in axes] for axes in columns]
    return JointTables(
        factor_start=starts_of(map(len, factors)),
        factors=np.fromiter(chain(*factors), np.int64),
        column_start=starts_of(map(len, columns)),
        columns=np.fromiter(chain(*columns), np.int64),
        strides=np.fromiter(chain(*map(strides_of, shapes)), np.int64),
        cell_start=starts_of(map(math.prod, shapes)),
    )


class JoinedFactors:
    """A graph's joint tables, with the attributes by which the factors of a graph are counted."""

    def __init__(self, graph: FactorGraph) -> None:
        self._graph = graph
        tables = graph.derived(joint_tables_of)
        self._factors = np.split(tables.factors, tables.factor_start[1:-1])
        self.scope_of = [x.tolist() for x in np.split(tables.columns, tables.column_start[1:-1])]
        self.shapes = [graph.cards[scope] for scope in self.scope_of]
        self.size = int(tables.cell_start[-1])
        self.scopes = graph.scopes._replace(
            start=tables.column_start,
            members=tables.columns,
            strides=tables.strides,
            offsets=tables.cell_start,
        )
        none = np.empty(0, np.int64)
        self.split = FactorSplit(none, none, np.arange(len(self.shapes)), most_axes=0)

    def factor(self, flat: NDArray[Any], t: int) -> NDArray[Any]:
        """Return a view of joint table t's part of `flat`, with an axis for each column."""
        return flat[slice(*self.scopes.offsets[t : t + 2])].reshape(self.shapes[t])

    def margins(self, joint_counts: Floats) -> Floats:
        """Return the counts of the graph's own factors."""
        graph, counts = self._graph, np.empty(self._graph.size)
        for t, factors in enumerate(self._factors):
            table = self.factor(joint_counts, t)
            for v in factors:
                axes = [self.scope_of[t].index(u) for u in graph.scope_of[v]]
                own = graph.factor(counts, v)
                in_front = np.moveaxis(table, axes, range(len(axes)))
                own[...] = in_front.reshape(*own.shape, -1).sum(-1)
        return counts


def _pack(graph: FactorGraph) -> list[tuple[list[int], list[int]]]:
    """Return the factors and the columns of each joint table.

    The packing is greedy. A table starts with the largest factor left, and then takes whichever
    candidate enlarges it least, until that would make it too large.
    """
    cards, scopes = graph.cards.tolist(), graph.scope_of
    factors_with: list[list[int]] = [[] for _ in cards]
    for v, scope in enumerate(scopes):
        for u in scope:
            factors_with[u].append(v)
    largest_first = sorted(range(len(cards)), key=lambda v: -math.prod(graph.shapes[v]))
    unpacked = OrderedDict.fromkeys(largest_first)  # a dict is slow to start after many deletions

    def growth_by(v: int, columns: set[int]) -> int:
        """Return how many times larger factor v would make a table over `columns`."""
        return math.prod([cards[u] for u in scopes[v] if u not in columns])

    tables = []
    while unpacked:
        factors: list[int] = []
        columns: set[int] = set()
        candidates: set[int] = set()
        cells = growth = 1
        v = next(iter(unpacked))
        while unpacked and cells * growth <= _MOST_CELLS:
            del unpacked[v]
            factors.append(v)
            # The candidates are some factors of each column, and the largest that are left.
            for u in set(scopes[v]) - columns:
                cells *= cards[u]
                columns.add(u)
                candidates.update(factors_with[u][:_CANDIDATES])
            candidates.update(islice(unpacked, _CANDIDATES))
            candidates = {w for w in candidates if w in unpacked}
            growth, v = min(((growth_by(w, columns), w) for w in candidates), default=(1, v))
        tables.append((factors, sorted(columns)))
    return tables
