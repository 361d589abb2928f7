"""Comparing a node of any kind, through the distributions that it gives to some parents' values.

Each configuration of the discrete parents is a row. Continuous parents take values that the new
model draws for that row, and the row's distance is the mean over those. A row's *profile* is what
a reader would ask of it: the probability of each state, or a number's centre and spread, and the
least-squares slope of those on each continuous parent.

The test is Wald's, on each quantity of the profile: z = (new − old) / sd, where the variance is
that over posterior draws of θ. It so allows for gaps and surveys, and for any kind. A prior that is
centred on the old model only makes it more cautious.
"""

import math

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.graph.labels import Label
from bnlearn_params.learning.comparing.readings import Reading, readings, total_variation
from bnlearn_params.learning.comparing.rows import (
    DRAWS,
    Pair,
    RowChanges,
    conditions,
    most_moved,
    smallest_of,
)
from bnlearn_params.markup import LEAST_CASES
from bnlearn_params.nodes.local_model import TabularModel

_FEWEST_OLD_CASES = 30
"""With fewer, a prior has too much say for a variance to go by the number of cases."""
_NOISE = 1e-9
"""A change that is smaller, in its natural unit, is rounding."""


class _Profiles:
    """Makes the profiles of a node's rows, with the axes (row, quantity).

    A node with a transform has the median and the interquartile range of its column, since the
    mean and sd of that may not exist.
    """

    def __init__(self, new: Reading, rows: int, is_transformed: bool) -> None:
        self.graph, self.v, self.rows, self.is_transformed = new.graph, new.v, rows, is_transformed
        self.is_number = new.v in new.graph.continuous
        by_row = new.points.reals.T.reshape(rows, new.count // rows, -1)
        centred = by_row - by_row.mean(axis=1, keepdims=True)
        self.parents_sds = centred.std(axis=1)  # (row, parent)
        self.to_slopes = np.linalg.pinv(centred)  # (row, parent, point)

    def names(self) -> list[Label]:
        parents = [self.graph.name_on_scale(u) for u in self.graph.continuous_parents(self.v)]
        if self.is_number:
            centre = ["median", "interquartile range"] if self.is_transformed else ["mean", "sd"]
            return [*centre, *(f"slope on {x}" for x in parents)]
        states = self.graph.states(self.v).labels
        return [*states, *(f"slope of {state} on {x}" for x in parents for state in states)]

    def of(self, reading: Reading, theta: Floats) -> Floats:
        if not self.is_number:
            values = reading.probabilities(theta)
        elif self.is_transformed:
            lower, median, upper = reading.quantiles(theta, np.array([0.25, 0.5, 0.75]))
            values = np.column_stack([median, upper - lower])
        else:
            distribution = reading.distribution(theta)
            values = np.column_stack([distribution.mean(), distribution.std()])
        values = values.reshape(self.rows, reading.count // self.rows, -1)
        slopes = self.to_slopes @ (values[..., :1] if self.is_number else values)
        return np.column_stack([values.mean(axis=1), slopes.reshape(self.rows, -1)])

    def standardised(self, profiles: Floats, spread: Floats) -> Floats:
        """Put profiles where a difference has no unit, and is about normal over the posterior.

        A probability becomes arcsin √p, which is finite at 0. A spread becomes its logarithm. A
        centre is in units of each row's `spread`, and a slope is also per sd of its parent.
        """
        result, width = profiles.copy(), 2 if self.is_number else self.graph.cards[self.v]
        result[..., width:] *= self.parents_sds.repeat(1 if self.is_number else width, axis=1)
        if self.is_number:
            result /= spread[:, None]
            result[..., 1] = np.log(profiles[..., 1])
        else:
            result[..., :width] = np.arcsin(np.sqrt(profiles[..., :width].clip(0, 1)))
        return result


def compare_profiles(pair: Pair, v: int) -> RowChanges:
    graph, (old, new, rows) = pair.new.graph, readings(pair, v)
    profiles = _Profiles(new, rows, v in graph.transforms or old.v in old.graph.transforms)
    before, after = profiles.of(old, pair.old.mean.theta), profiles.of(new, pair.new.mean.theta)
    spread = after[:, 1] if profiles.is_number else np.ones(rows)

    def standardised(reading: Reading, thetas: Floats) -> Floats:
        return profiles.standardised(np.array([profiles.of(reading, x) for x in thetas]), spread)

    stated = profiles.standardised(before, spread)
    moves = profiles.standardised(after, spread) - stated
    cases, p_values = _cases(pair, v, rows), np.full(rows, np.nan)
    if pair.new.has_uncertainty and v not in pair.new.fixed:
        draws = standardised(new, pair.new_draws)
        variances = draws.var(axis=0)
        if (growth := _growth(pair, v, cases)) is not None:
            # The two share the old cases, so Var(new − old) = Var old − Var new.
            p_values = _wald_test(moves, variances * growth[:, None], cases * growth / (1 + growth))
        else:
            if pair.is_old_uncertain(v):
                variances = variances + standardised(old, pair.old_draws).var(axis=0)
            p_values = _wald_test(draws.mean(axis=0) - stated, variances, cases)
    is_listed = rows == math.prod(graph.shape(graph.discrete_parents(v)))
    given = conditions(graph, v) if is_listed else ["(on average)"]
    distances = total_variation(pair, old, new).reshape(rows, -1).mean(axis=1)
    names = profiles.names()
    return RowChanges(given, cases, distances, names, before, after, most_moved(moves), p_values)


def _cases(pair: Pair, v: int, rows: int) -> Floats:
    """Return each row's cases; or, if the fit did not count them, those that it expects there."""
    if (fit := pair.new.fit) is None:
        return np.full(rows, np.nan)
    model = fit.joint.assembly.model_of(v)
    statistics = fit.sufficient.statistics[fit.joint.assembly.owner[v]]
    if rows == 1:
        return np.array([fit.cases_of(v)])
    if isinstance(model, TabularModel):
        return np.asarray(model.counts(statistics, v).reshape(rows, -1).sum(axis=1))
    support = model.support(statistics, v)
    return fit.cases_of(v) * pair.population.shares(v).ravel() if support is None else support


def _growth(pair: Pair, v: int, cases: Floats) -> Floats | None:
    """Return each row's added cases over its old ones, if the new model is a plain update.

    The variances must be in proportion to those, so there must be no gaps, no decay, and no
    parameters that rows share.
    """
    old, new = pair.old.fit, pair.new.fit
    if old is None or new is None or pair.weight_of_old != 1 or new.sufficient.expected:
        return None
    support = old.support(pair.alignment.node(v))
    if (
        support is None
        or (earlier := pair.alignment.by_row(support.cases, v)).min() < _FEWEST_OLD_CASES
    ):
        return None
    return np.maximum(cases / earlier - 1, 0) if len(earlier) == len(cases) else None


def _wald_test(moves: Floats, variances: Floats, cases: Floats) -> Floats:
    """Test each row. The first two have the axes (row, quantity).

    A variance is itself uncertain, from few draws and from few cases, so z is taken as Student's t.
    """
    from scipy.special import stdtr

    is_free = variances > _NOISE**2
    z = np.where(is_free, np.abs(moves), 0) / np.sqrt(np.where(is_free, variances, 1))
    freedom = np.maximum(np.fmin(cases, DRAWS) - 1, 1)[:, None]
    p_values = smallest_of(2 * stdtr(freedom, -z), max(int(is_free.sum(axis=1).max()), 1))
    return np.where(is_free.any(axis=1) & ~(cases < LEAST_CASES), p_values, np.nan)
