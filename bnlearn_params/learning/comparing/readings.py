"""The distributions that two models give to one node, at the same values of its parents."""

import math
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Codes, Floats
from bnlearn_params.engines.density import ContinuousDensity, FrozenDistribution
from bnlearn_params.graph.graph import Graph
from bnlearn_params.inference.conditionals import conditional
from bnlearn_params.learning.comparing.rows import Pair
from bnlearn_params.model.assembly import maximising_assembly

_MOST_POINTS, _FEWEST_POINTS_A_ROW = 1024, 32
"""A node is read at about so many values of its parents, but at no fewer in each row."""
_CDF_BUDGET = 2**19
"""Points times quantiles at which a continuous node's cdf is read."""


class _Points(NamedTuple):
    """Values of a node's parents, in one model's order and on its scales.

    The axes are (parent, point), with the points of each row together.
    """

    codes: Codes
    reals: Floats


class Reading:
    """Node v of one model, at some `points`. `order` has its code for each of the new states."""

    def __init__(self, graph: Graph, v: int, points: _Points, order: list[int]) -> None:
        self.graph, self.v, self.points, self.order = graph, v, points, order
        self.assembly = graph.derived(maximising_assembly)  # which has no auxiliary variables
        self.count = points.codes.shape[1]

    def probabilities(self, theta: Floats) -> Floats:
        """Return P(node | parents), with the axes (point, state in the new model's order)."""
        parents = [*self.graph.discrete_parents(self.v), *self.graph.continuous_parents(self.v)]
        values = dict(zip(parents, [*self.points.codes, *self.points.reals], strict=True))
        return conditional(self.assembly, theta, self.v, values, self.count)[:, self.order]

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


def readings(pair: Pair, v: int) -> tuple[Reading, Reading, int]:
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
        transform = theirs.transforms.get(alignment.node(x))
        in_units = graph.in_own_units(x, values)
        on_scale = transform.forward(in_units) if transform else in_units
        reals[theirs.continuous_parents(u).index(alignment.node(x))] = on_scale
    order = [] if v in graph.continuous else alignment.states(v)
    old = Reading(theirs, u, _Points(codes, reals), order)
    return old, Reading(graph, v, points, sorted(order)), rows


def _points(pair: Pair, v: int) -> tuple[_Points, int]:
    """Return the parents' values, and the number of rows or 1 if they are too many to list."""
    graph, cases = pair.new.graph, pair.population.even_cases(v)
    rows = math.prod(graph.shape(graph.discrete_parents(v)))
    if rows > len(cases.weights):
        rows = 1
    kept = max(_MOST_POINTS // rows, _FEWEST_POINTS_A_ROW)
    chosen = np.arange(len(cases.weights)).reshape(rows, -1)[:, :kept].ravel()
    return _Points(cases.codes[:, chosen].astype(np.int64), cases.reals[:, chosen]), rows


def total_variation(pair: Pair, old: Reading, new: Reading) -> Floats:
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
