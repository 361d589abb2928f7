"""The warning that a Gaussian node's column is far from normal, which names the remedy.

A mean and a variance cannot show that, so the one pass over the data keeps a sample of its rows.
The limits are wide: the warning is for intervals that would be plainly wrong, and `check_tables`
is the finer test.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Codes, Flags, Floats
from bnlearn_params.engines.density import ConditionalGaussian, DensityScope
from bnlearn_params.errors import advice, shown, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.transforms import YeoJohnson
from bnlearn_params.inference.own_units import TransformedNormal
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
_MOST_BIAS, _BIAS_CHANCE = 0.1, 2.5
"""A mean is off if it misses that of the cases by this share, and by so many standard errors."""
_MISFIT, _LEAST_GROUP, _MOST_GROUPS = 30.0, 50, 10
"""Its residuals must also be plainly not normal, in a group of so many cases."""
_LISTED = 4


class _Fitted(NamedTuple):
    """Some cases of a node, with the normal that it gives each, and their parents' `codes`."""

    values: Floats
    means: Floats
    sds: Floats
    weights: Floats
    codes: dict[int, Codes]


def warn_if_not_normal(joint: Joint, sample: Pilot, fixed: Collection[int]) -> dict[int, str]:
    """Give one warning for the heaped nodes and one for the skewed ones, but for covariates.

    Those are returned, each with its description, since their shape seldom matters.
    """
    graph, skewed, heaped, covariates = joint.graph, dict[int, str](), {}, {}
    if not len(sample):
        return {}
    for scope, density in zip(joint.factors.density_scopes, joint.values.densities, strict=True):
        v = scope.variable
        if not scope.is_linear_gaussian or v in fixed or v >= graph.width:
            continue
        if heap := _heap(graph, v, sample):
            if _is_covariate(graph, v, sample):
                covariates[v] = f"{graph.name(v)} (heaped: {heap})"
            else:
                heaped[v] = f"{graph.name(v)} is ({heap})"
        elif cases := _fitted(joint, sample, scope, density):
            if skewness := _skewness((cases.values - cases.means) / cases.sds, cases.weights):
                found = covariates if _is_covariate(graph, v, sample) else skewed
                found[v] = f"{graph.name(v)} (skewness {skewness:.1f})"
            if not _warn_if_unreached(graph, v, cases) and not skewness:
                _warn_if_means_are_off(graph, v, cases)
    if heaped:
        first = graph.nodes[next(iter(heaped))]
        warn(
            f"A normal cannot be heaped on one value, as {_some(heaped)}. Its predictions and "
            "intervals will be poor, and no transform can mend that. Give it "
            + advice(f"Bins, as in states={{{first!r}: Bins(4)}}.", f"--bins {first}=4.")
        )
    if skewed:
        warn(
            f"The residuals are badly skewed in {_some(skewed)}, so a normal's densities and "
            "predictive intervals will be poor, though means suffer less. "
            + _remedy(graph, sample, next(iter(skewed)))
        )
    return covariates


def note_on_covariates(covariates: dict[int, str]) -> str:
    return (
        f"Some roots are skewed or heaped: {_some(covariates)}. Their shape does no harm to an "
        "answer in which they are observed, but their effects are taken to be linear."
    )


def _is_covariate(graph: Graph, v: int, sample: Pilot) -> bool:
    """Whether node v is a root with children that is always observed."""
    is_parent = any(v in parents for parents in graph.parents)
    values = sample.reals[v][sample.is_first] if v in graph.static else sample.reals[v]
    return is_parent and not graph.parents[v] and not np.isnan(values).any()


def _cases(weights: Floats) -> float:
    """Whole weights count cases. Others are worth Kish's effective number."""
    are_whole = (weights == np.floor(weights)).all()
    return float(weights.sum() if are_whole else weights.sum() ** 2 / (weights @ weights))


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
    is_complete = ~np.isnan(reals).any(axis=0) & (codes >= 0).all(axis=0)
    chosen = slice(None) if is_complete.all() else np.flatnonzero(is_complete)
    if _cases(sample.weights[chosen]) < _FEWEST_CASES:
        return None
    by_parent = {u: sample.codes[u, chosen] for u in joint.graph.discrete_parents(scope.variable)}
    codes, reals = joint.factors.density_codes(scope, codes[:, chosen]), reals[:, chosen]
    means, sds = density.means(codes, reals), density.sds(codes)
    return _Fitted(reals[-1], means, sds, sample.weights[chosen], by_parent)


def _heap(graph: Graph, v: int, sample: Pilot) -> str:
    """Describe the value on which a column is heaped, if there is one. A constant is none."""
    is_observed = ~np.isnan(sample.reals[v])
    values, weights = sample.reals[v][is_observed], sample.weights[is_observed]
    if not len(values) or not _may_be_heaped(values, weights):
        return ""
    distinct, into = np.unique(values, return_inverse=True)
    shares = np.bincount(into, weights) / weights.sum()
    second, first = np.sort(shares)[-2:]
    if first < max(_HEAP_SHARE, _HEAP_RATIO * second):
        return ""
    if _cases(weights[into == shares.argmax()]) < _HEAP_CASES:
        return ""
    [value] = graph.in_own_units(v, distinct[[shares.argmax()]])
    return f"{first:.0%} of its cases are {value:.6g}"


def _may_be_heaped(values: Floats, weights: Floats) -> bool:
    """Whether some value recurs in enough rows. One sort tells that, and clears most columns."""
    ordered, rows = np.sort(values), max(int(_HEAP_SHARE * weights.sum() / weights.max()), 1)
    recurs = ordered[rows - 1 :] == ordered[: len(ordered) - rows + 1]
    return bool(recurs.any() and ordered[0] < ordered[-1])


def _skewness(residuals: Floats, weights: Floats) -> float:
    """Return the third standardised moment if it is plainly large, and else 0."""
    shares = weights / weights.sum()
    steps = residuals - shares @ residuals
    squares = steps * steps
    if (variance := shares @ squares) < 1e-6:  # the node is a function of its parents
        return 0.0
    skewness = float(shares @ (squares * steps) / variance**1.5)
    if abs(skewness) < max(_LEAST_SKEW, _CHANCE * math.sqrt(6 / _cases(weights))):
        return 0.0
    levels = [0.05, 0.5, 0.95]
    low, median, high = np.quantile(
        steps * np.sign(skewness), levels, weights=shares, method="inverted_cdf"
    )
    return skewness if high - median > _LEAST_TAIL_RATIO * (median - low) else 0.0


def _warn_if_unreached(graph: Graph, v: int, cases: _Fitted) -> bool:
    """Warn if much of the normal lies where the formula of a power transform has no values."""
    transform = graph.transforms.get(v)
    if not isinstance(transform, YeoJohnson) or transform.limit is None:
        return False
    from scipy.special import ndtr

    beyond = ndtr((cases.means - transform.limit) / cases.sds * (1 if transform.power < 0 else -1))
    if (share := np.average(beyond, weights=cases.weights)) > _MOST_UNREACHED:
        warn(
            f"With its power of {transform.power:.2g}, the transform of {graph.name(v)} cannot "
            f"reach {share:.0%} of the normal. That tail is extrapolated, so its mean and sd are "
            f"guesses. Use its median, or give it {advice('Bins', '--bins')}."
        )
    return bool(share > _MOST_UNREACHED)


def _warn_if_means_are_off(graph: Graph, v: int, cases: _Fitted) -> None:
    """Warn of *retransformation bias*: a mean in the column's units rests on the normal's tail."""
    if (transform := graph.transforms.get(v)) is None:
        return
    residuals = (cases.values - cases.means) / cases.sds
    for given, chosen in _groups(graph, cases):
        weights = cases.weights[chosen]
        if (n := _cases(weights)) < _LEAST_GROUP or _misfit(residuals[chosen], weights) < _MISFIT:
            continue
        observed = transform.inverse(cases.values[chosen])
        expected = TransformedNormal(transform).mean(cases.means[chosen], cases.sds[chosen])
        seen, ours = (float(np.average(x, weights=weights)) for x in (observed, expected))
        error = math.sqrt(np.cov(observed - expected, aweights=weights, ddof=0) / n)
        if abs(ours - seen) > max(_MOST_BIAS * abs(seen), _BIAS_CHANCE * error):
            warn(
                f"Under its transform, {graph.name(v)}{given} has the mean {ours:.4g}, where its "
                f"cases have {seen:.4g}. The residuals are not normal with that sd, which biases "
                "the means of predict and effect, though medians suffer less. For an effect on the "
                "mean, give it no transform."
            )
            return


def _groups(graph: Graph, cases: _Fitted) -> Iterator[tuple[str, Flags]]:
    """Yield all the cases, and then those in each state of each parent that has few."""
    yield "", np.ones(len(cases.values), np.bool_)
    for u, codes in cases.codes.items():
        if graph.cards[u] < _MOST_GROUPS:
            for code, state in enumerate(graph.states(u).labels):
                yield f" given {graph.nodes[u]}={shown(state)}", codes == code


def _misfit(z: Floats, weights: Floats) -> float:
    """Return Neyman's smooth statistic, which is about χ²(3) if z is standard normal.

    It is n Σ (mean of Hₖ(z))² / k!, over the Hermite polynomials of the degrees 2, 3 and 4.
    """
    means = np.average(np.polynomial.hermite_e.hermevander(z, 4)[:, 2:], axis=0, weights=weights)
    return _cases(weights) * float(means**2 @ [1 / 2, 1 / 6, 1 / 24])
