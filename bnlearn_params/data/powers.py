"""Learning the power λ of a Yeo–Johnson transform from its column alone, by maximum likelihood.

With the mean and the variance of z profiled out, and u = sign(x) log(1 + |x|), the log-likelihood
of a case is on average

    −½ log Var(z) + (λ − 1) E u.

Brent's method finds its peak. Each value that it tries takes one pass over the kept column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.data.blocks import Blocks
from bnlearn_params.errors import DataError
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.transforms import YeoJohnson, powered, signed_logs

_DECIMALS = 4
"""The power is rounded, so that it does not depend on how the rows were cut into blocks."""
_MOST_FLATTENING = 16.0
"""Where z levels off, (1 + |x|)^λ stays above e to minus this, so that x can be told from z."""
_MOST_GROWTH = 60.0
"""Where it grows, it stays below e to this, so that its squares are far from overflow."""

ObservedColumns = dict[int, tuple[Floats, Floats]]
"""For some nodes, one block's values that count, and their weights."""


def observed_column(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    weights = np.ones(len(values)) if weights is None else weights
    counts = ~np.isnan(values) & (weights > 0)
    return values[counts], weights[counts]


@dataclass(frozen=True)
class _Span:
    """The least and the greatest value. Those of two blocks add."""

    low: float = np.inf
    high: float = -np.inf

    def __add__(self, other: "_Span") -> "_Span":
        return _Span(min(self.low, other.low), max(self.high, other.high))


def _span(nodes: Sequence[int], columns: ObservedColumns) -> _Span:
    values = np.concatenate([columns[v][0] for v in nodes])
    return _Span(float(values.min()), float(values.max())) if len(values) else _Span()


def _sums(nodes: Sequence[int], power: float, pivot: float, columns: ObservedColumns) -> Floats:
    """Return the weighted sums of 1, u, z − pivot and its square."""
    sums = np.zeros(4)
    for values, weights in (columns[v] for v in nodes):
        u = signed_logs(values)
        z = powered(u, power) - pivot
        sums += [weights.sum(), weights @ u, weights @ z, weights @ z**2]
    return sums


def _bounds(span: _Span) -> tuple[float, float]:
    """Return the powers between which z keeps its digits. Negative x take the power 2 − λ."""
    low, high = signed_logs(np.array([span.low, span.high]))
    above, below = max(high, 1e-9), max(-low, 1e-9)
    least = max(-_MOST_FLATTENING / above, 2 - _MOST_GROWTH / below)
    most = min(_MOST_GROWTH / above, 2 + _MOST_FLATTENING / below)
    return (least, most) if least < most else (1.0, 1.0)


def learned_transform(
    graph: Graph, nodes: Sequence[int], blocks: Blocks[ObservedColumns]
) -> YeoJohnson:
    """Return the transform that makes the columns of some nodes, taken together, most normal."""
    from scipy.optimize import minimize_scalar

    span = blocks.total(partial(_span, nodes))
    if span.low > span.high:
        raise DataError(
            f"Column {graph.name(nodes[0])} has no numbers to learn the power of its transform "
            "from. Give it none, or give its power."
        )
    if span.low == span.high:
        return YeoJohnson(1.0, (span.low, span.high))
    weight, total, *_ = blocks.total(partial(_sums, nodes, 0.0, 0.0))
    mean_u = total / weight

    def loss(power: float) -> float:
        pivot = float(powered(np.array(mean_u), power))  # near the mean, so that nothing cancels
        first, second = blocks.total(partial(_sums, nodes, power, pivot))[2:] / weight
        return float(np.log(max(second - first**2, 1e-300)) / 2 - (power - 1) * mean_u)

    best = minimize_scalar(loss, bounds=_bounds(span), method="bounded", options={"xatol": 1e-7})
    return YeoJohnson(round(float(best.x), _DECIMALS) + 0.0, (span.low, span.high))


def with_powers(graph: Graph, blocks: Blocks[ObservedColumns]) -> Graph:
    """Return the graph with every power learned. Nodes that a tie makes alike share one."""
    learned: dict[int, YeoJohnson] = {}
    for v in graph.lacking_power:
        if v not in learned:
            group = next((group for group in graph.same_states if v in group), (v,))
            nodes = [u for u in group if u in graph.lacking_power]
            learned |= dict.fromkeys(nodes, learned_transform(graph, nodes, blocks))
    return graph.with_powers(learned)
