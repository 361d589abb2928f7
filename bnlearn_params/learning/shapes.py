"""The warning that a Gaussian node's column is far from normal, which names the remedy.

A mean and a variance cannot show that, so the one pass over the data keeps a sample of its rows.
The limits are wide: the warning is for intervals that would be plainly wrong, and `check_tables`
is the finer test.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.density import ConditionalGaussian, DensityScope
from bnlearn_params.errors import advice, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.transforms import YeoJohnson
from bnlearn_params.learning.pilot import Pilot
from bnlearn_params.model.assembly import Joint

_FEWEST_CASES = 20
_LEAST_SKEW = 1.0
_CHANCE = 4.0
"""A skewness must also be so many standard errors from 0. One is √(6/n) for a normal."""
_LEAST_TAIL_RATIO = 1.4
"""One outlier makes a skewness large, so a tail must be longer by this between quantiles too."""
_HEAP_SHARE, _HEAP_RATIO, _HEAP_CASES = 0.15, 3.0, 10
"""A heap has this share of the cases, so many times those of any other value, and so many."""
_MOST_UNREACHED = 0.01
_LISTED = 4


class _Fitted(NamedTuple):
    """Some cases of a node, with the normal that it gives each."""

    values: Floats
    means: Floats
    sds: Floats
    weights: Floats


def warn_if_not_normal(joint: Joint, sample: Pilot, fixed: Collection[int]) -> None:
    """Give one warning for all the skewed nodes, and one for all the heaped ones."""
    graph, skewed, heaped = joint.graph, {}, {}
    if not len(sample):
        return
    for scope, density in zip(joint.factors.density_scopes, joint.values.densities, strict=True):
        v = scope.variable
        if not scope.is_linear_gaussian or v in fixed or v >= graph.width:
            continue
        if heap := _heap(graph, v, sample):
            heaped[v] = heap
        elif cases := _fitted(joint, sample, scope, density):
            _warn_if_unreached(graph, v, cases)
            if skewness := _skewness((cases.values - cases.means) / cases.sds, cases.weights):
                skewed[v] = f"{graph.name(v)} (skewness {skewness:.1f})"
    if heaped:
        first = graph.nodes[next(iter(heaped))]
        warn(
            f"A normal cannot be heaped on one value, as {_some(heaped)}. Its predictions and "
            "intervals will be poor, and no transform can mend that. Give it "
            + advice(f"Bins, as in states={{{first!r}: Bins(4)}}.", f"--bins {first}=4.")
        )
    if skewed:
        warn(
            f"The residuals are badly skewed in {_some(skewed)}, so a normal's predictions and "
            f"intervals will be poor. {_remedy(graph, sample, next(iter(skewed)))}"
        )


def _some(descriptions: dict[int, str]) -> str:
    shown, more = list(descriptions.values())[:_LISTED], len(descriptions) - _LISTED
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")


def _remedy(graph: Graph, sample: Pilot, v: int) -> str:
    if isinstance(graph.transforms.get(v), YeoJohnson):
        return f"Its transform is not enough, so give {graph.name(v)} {advice('Bins.', '--bins.')}"
    is_positive = v not in graph.transforms and np.nanmin(sample.reals[v]) > 0
    name = "log" if is_positive else "yeo-johnson"
    in_python = f'kinds.Gaussian(transform="{name}"), or Bins'
    by_flag = f"--transform {graph.nodes[v]}={name}, or --bins"
    return f"Give {graph.name(v)} {advice(in_python, by_flag)}."


def _fitted(
    joint: Joint, sample: Pilot, scope: DensityScope, density: ConditionalGaussian
) -> _Fitted | None:
    """Return a node's cases that have all its parents, if there are enough to judge by."""
    reals = np.array([sample.reals[u] for u in scope.reals])
    codes = sample.codes[list(scope.discrete)]
    chosen = np.flatnonzero(~np.isnan(reals).any(axis=0) & (codes >= 0).all(axis=0))
    if len(chosen) < _FEWEST_CASES:
        return None
    codes, reals = joint.factors.density_codes(scope, codes[:, chosen]), reals[:, chosen]
    return _Fitted(
        reals[-1], density.means(codes, reals), density.sds(codes), sample.weights[chosen]
    )


def _heap(graph: Graph, v: int, sample: Pilot) -> str:
    """Describe the value on which a column is heaped, if there is one. A constant is none."""
    is_observed = ~np.isnan(sample.reals[v])
    values, weights = sample.reals[v][is_observed], sample.weights[is_observed]
    ordered, least = np.sort(values), _HEAP_CASES - 1
    if not (ordered[least:] == ordered[:-least]).any() or ordered[0] == ordered[-1]:
        return ""
    distinct, into = np.unique(values, return_inverse=True)
    shares = np.bincount(into, weights) / weights.sum()
    second, first = np.sort(shares)[-2:]
    if first < max(_HEAP_SHARE, _HEAP_RATIO * second):
        return ""
    [value] = graph.in_own_units(v, distinct[[shares.argmax()]])
    return f"{graph.name(v)} is ({first:.0%} of its cases are {value:.6g})"


def _skewness(residuals: Floats, weights: Floats) -> float:
    """Return the third standardised moment if it is plainly large, and else 0."""
    shares = weights / weights.sum()
    steps = residuals - shares @ residuals
    squares = steps * steps
    if (variance := shares @ squares) < 1e-6:  # the node is a function of its parents
        return 0.0
    skewness = float(shares @ (squares * steps) / variance**1.5)
    if abs(skewness) < max(_LEAST_SKEW, _CHANCE * math.sqrt(6 * (shares @ shares))):
        return 0.0
    levels = [0.05, 0.5, 0.95]
    low, median, high = np.quantile(
        steps * np.sign(skewness), levels, weights=shares, method="inverted_cdf"
    )
    return skewness if high - median > _LEAST_TAIL_RATIO * (median - low) else 0.0


def _warn_if_unreached(graph: Graph, v: int, cases: _Fitted) -> None:
    """Warn if much of the normal lies where the formula of a power transform has no values."""
    transform = graph.transforms.get(v)
    if not isinstance(transform, YeoJohnson) or transform.limit is None:
        return
    from scipy.special import ndtr

    beyond = ndtr((cases.means - transform.limit) / cases.sds * (1 if transform.power < 0 else -1))
    if (share := np.average(beyond, weights=cases.weights)) > _MOST_UNREACHED:
        warn(
            f"With its power of {transform.power:.2g}, the transform of {graph.name(v)} cannot "
            f"reach {share:.0%} of the normal. That tail is extrapolated, so its mean and sd are "
            f"guesses. Use its median, or give it {advice('Bins', '--bins')}."
        )
