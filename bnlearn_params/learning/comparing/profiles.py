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
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Codes, Floats, flat_index
from bnlearn_params.engines.density import ContinuousDensity, FrozenDistribution
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.learning.comparing.rows import (
    Pair,
    RowChanges,
    conditions,
    most_moved,
    smallest_of,
)
from bnlearn_params.markup import LEAST_CASES
from bnlearn_params.model.assembly import maximising_assembly
from bnlearn_params.nodes.local_model import TabularModel

_MOST_POINTS, _FEWEST_POINTS_A_ROW = 1024, 32
"""A node is read at about so many values of its parents, but at no fewer in each row."""
_CDF_BUDGET = 2**19
"""Points times quantiles at which a continuous node's cdf is read."""
_NOISE = 1e-9
"""A change that is smaller, in its natural unit, is rounding."""


class _Points(NamedTuple):
    """Values of a node's parents, in one model's order and on its scales.

    The axes are (parent, point), with the points of each row together.
    """

    codes: Codes
    reals: Floats


class _Reading:
    """Node v of one model, at some `points`. `order` has its code for each of the new states."""

    def __init__(self, graph: Graph, v: int, points: _Points, order: list[int]) -> None:
        self.graph, self.v, self.points, self.order = graph, v, points, order
        self.assembly = graph.derived(maximising_assembly)  # which has no auxiliary variables
        self.count = points.codes.shape[1]

    def probabilities(self, theta: Floats) -> Floats:
        """Return P(node | parents), with the axes (point, state in the new model's order)."""
        model, own = self.assembly.local(theta, self.v)
        if model.density_scope is None:
            shape = self.graph.shape(self.graph.parents[self.v])
            table = model.table(own, self.v).reshape(-1, len(self.order))
            return table[flat_index(self.points.codes, shape, self.count)][:, self.order]
        density, (codes, reals) = model.density(own), self.points
        with_state = (np.vstack([codes, np.full(self.count, x)]) for x in self.order)
        return np.exp([density.log_density(each, reals) for each in with_state]).T

    def distribution(self, theta: Floats) -> FrozenDistribution:
        """Return a continuous node's distribution at each point, on its own scale."""
        model, own = self.assembly.local(theta, self.v)
        density, scope = model.density(own), model.density_scope
        assert scope is not None
        assert isinstance(density, ContinuousDensity)
        codes = self.assembly.factors.density_codes(scope, self.points.codes)
        return density.distribution(codes, np.vstack([self.points.reals, np.zeros(self.count)]))

    def quantiles(self, theta: Floats, levels: Floats) -> Floats:
        """Return them in the column's own units, with the axes (level, point)."""
        return self.graph.in_own_units(self.v, self.distribution(theta).ppf(levels[:, None]))

    def cdf(self, theta: Floats, values: Floats) -> Floats:
        transform = self.graph.transforms.get(self.v)
        on_scale = transform.forward(values) if transform else values
        below_domain = np.isnan(on_scale) & ~np.isnan(values)
        return np.where(below_domain, 0, self.distribution(theta).cdf(on_scale))


def _readings(pair: Pair, v: int) -> tuple[_Reading, _Reading, int]:
    """Return the old model's reading and the new one's, at the same points, and their rows."""
    graph, theirs, alignment = pair.new.graph, pair.old.graph, pair.alignment
    u, discrete = alignment.node(v), graph.discrete_parents(v)
    points, rows = _points(pair, v)
    codes, reals = np.empty_like(points.codes), np.empty_like(points.reals)
    for x, own in zip(discrete, points.codes, strict=True):
        codes[theirs.discrete_parents(u).index(alignment.node(x))] = np.take(
            alignment.states(x), own
        )
    for x, values in zip(graph.continuous_parents(v), points.reals, strict=True):
        transform, in_units = (
            theirs.transforms.get(alignment.node(x)),
            graph.in_own_units(x, values),
        )
        on_scale = transform.forward(in_units) if transform else in_units
        reals[theirs.continuous_parents(u).index(alignment.node(x))] = on_scale
    order = [] if v in graph.continuous else alignment.states(v)
    old = _Reading(theirs, u, _Points(codes, reals), order)
    return old, _Reading(graph, v, points, sorted(order)), rows


def _points(pair: Pair, v: int) -> tuple[_Points, int]:
    """Return the parents' values, and the number of rows or 1 if they are too many to list."""
    graph, cases = pair.new.graph, pair.population.even_cases(v)
    rows = math.prod(graph.shape(graph.discrete_parents(v)))
    if rows > len(cases.weights):
        rows = 1
    kept = max(_MOST_POINTS // rows, _FEWEST_POINTS_A_ROW)
    chosen = np.arange(len(cases.weights)).reshape(rows, -1)[:, :kept].ravel()
    return _Points(cases.codes[:, chosen].astype(np.int64), cases.reals[:, chosen]), rows


class _Profiles:
    """Makes the profiles of a node's rows, with the axes (row, quantity).

    A node with a transform has the median and the interquartile range of its column, since the
    mean and sd of that may not exist.
    """

    def __init__(self, new: _Reading, rows: int, is_transformed: bool) -> None:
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

    def of(self, reading: _Reading, theta: Floats) -> Floats:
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
    graph, (old, new, rows) = pair.new.graph, _readings(pair, v)
    profiles = _Profiles(new, rows, v in graph.transforms or old.v in old.graph.transforms)
    before, after = profiles.of(old, pair.old.mean.theta), profiles.of(new, pair.new.mean.theta)
    spread = after[:, 1] if profiles.is_number else np.ones(rows)
    stated = profiles.standardised(before, spread)
    moves = profiles.standardised(after, spread) - stated
    cases, p_values = _cases(pair, v, rows), np.full(rows, np.nan)
    if pair.new.has_uncertainty and v not in pair.new.fixed:
        draws = np.array([profiles.of(new, theta) for theta in pair.new_draws])
        earlier = before[None]
        if pair.is_old_uncertain:
            earlier = np.array([profiles.of(old, theta) for theta in pair.old_draws])
        draws, earlier = (profiles.standardised(x, spread) for x in (draws, earlier))
        p_values = _wald_test(draws, stated, earlier.var(axis=0), cases)
    is_listed = rows == math.prod(graph.shape(graph.discrete_parents(v)))
    given = conditions(graph, v) if is_listed else ["(on average)"]
    distances = _distances(pair, old, new).reshape(rows, -1).mean(axis=1)
    names = profiles.names()
    return RowChanges(given, cases, distances, names, before, after, most_moved(moves), p_values)


def _distances(pair: Pair, old: _Reading, new: _Reading) -> Floats:
    """Return the total variation ½ ∫ |p − q| at each point.

    A number is cut into bins at many quantiles of both distributions. That is exact but in the few
    bins where the densities cross, and needs no density, so it serves counts and transforms too.
    """
    from scipy.special import ndtr

    before, after = pair.old.mean.theta, pair.new.mean.theta
    if new.v not in new.graph.continuous:
        return np.asarray(np.abs(new.probabilities(after) - old.probabilities(before)).sum(1) / 2)
    levels = ndtr(np.linspace(-5, 5, min(_CDF_BUDGET // new.count, 4096) // 2))
    edges = np.sort(
        np.vstack([old.quantiles(before, levels), new.quantiles(after, levels)]), axis=0
    )
    gaps = np.nan_to_num(new.cdf(after, edges) - old.cdf(before, edges))
    return np.asarray(np.abs(np.diff(gaps, axis=0, prepend=0, append=0)).sum(axis=0) / 2)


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


def _wald_test(draws: Floats, stated: Floats, own_variance: Floats, cases: Floats) -> Floats:
    """Test each row. `draws` has the axes (draw, row, quantity), and the others lack the first.

    The sd is itself uncertain, from few draws and from few cases, so z is taken as Student's t.
    """
    from scipy.special import stdtr

    moves, sds = np.abs(draws.mean(axis=0) - stated), np.sqrt(draws.var(axis=0) + own_variance)
    is_free = sds > _NOISE
    z = np.where(is_free, moves, 0) / np.where(is_free, sds, 1)
    freedom = np.maximum(np.fmin(cases, len(draws)) - 1, 1)[:, None]
    p_values = smallest_of(2 * stdtr(freedom, -z), max(int(is_free.sum(axis=1).max()), 1))
    return np.where(is_free.any(axis=1) & ~(cases < LEAST_CASES), p_values, np.nan)
