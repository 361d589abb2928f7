"""Expectations and entropies of a mixture, whose components may differ greatly in width.

A density is integrated by adaptive Gauss–Legendre quadrature, on panels that are laid out so that
no narrow component falls between two points. The probabilities of a count are summed.
"""

import math
from collections.abc import Callable

import numpy as np

from bnlearn_params.arrays import (
    HALF_LOG_TAU,
    Floats,
    grouped,
    log_sum_exp,
    logarithm,
    normalised,
    spans,
)
from bnlearn_params.engines.mixtures import Mixtures

Function = Callable[[Floats], Floats]
"""A function that takes many values at once."""

Integrand = Callable[[Floats, Floats], Floats]
"""A function of many values, and of the log density at each."""

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_REACH = 7
"""How far the integrals go, in sds. Beyond lies under 3e-12 of a normal."""
_TOLERANCE = 1e-7
"""A panel is done once halving it changes its integral by less than this."""
_ROUGH_TOLERANCE = 1e-5
_ROUGH_LEVELS = 1e-4, 0.02, 0.25, 0.5, 0.75, 0.98, 1 - 1e-4
"""The quantiles at which the panels of an approximate mixture meet."""
_MOST_HALVINGS = 10
_BATCH_CELLS = 2**21
"""The most pairs of a point and a component that are held at once."""
_MOST_TERMS = 2048
"""The most terms in a sum over the values of a count."""
_FEW_COMPONENTS = 64
"""Up to this many components that are not normal get panels of their own."""


def expectation(mixture: Mixtures, function: Function, is_rough: bool = False) -> float:
    """Return E function(x) under the mixture of a single row. `is_rough` is for `Normals`."""
    if mixture.is_normal:
        return Normals(mixture.weights, *mixture.parameters, is_rough=is_rough).expectation(
            function
        )
    return _mean_of(mixture, lambda x, _: function(x))


def entropy(mixture: Mixtures, is_rough: bool = False) -> float:
    """Return −E log p(x), in nats, under the mixture of a single row."""
    if mixture.is_normal:
        return Normals(mixture.weights, *mixture.parameters, is_rough=is_rough).entropy()
    return -_mean_of(mixture, lambda _, log_density: log_density)


def entropies(mixtures: Mixtures, is_rough: bool = False) -> Floats:
    """Return each row's entropy, or zero for an impossible row."""
    result = np.zeros(mixtures.row_count)
    first_row = np.zeros(mixtures.row_count, dtype=np.int64)
    for row, components in enumerate(grouped(mixtures.rows)):
        if len(components):
            result[row] = entropy(mixtures.select(components).renumbered(first_row, 1), is_rough)
    return result


def at_each(mixture: Mixtures, method: Callable[[Mixtures, Floats], Floats], x: Floats) -> Floats:
    """Apply a method such as `Mixtures.cdf` to the mixture of a single row, at many values."""
    result = np.empty(len(x))
    for start, stop in spans(len(x), max(_BATCH_CELLS // len(mixture.rows), 1)):
        copies = mixture.take(np.zeros(stop - start, dtype=np.int64))
        result[start:stop] = method(copies, x[start:stop])
    return result


def _mean_of(mixture: Mixtures, integrand: Integrand) -> float:
    """Return E integrand(x, log p(x)) for any family, from its quantiles and its density."""
    from scipy.special import ndtr

    def log_density(x: Floats) -> Floats:
        return at_each(mixture, Mixtures.log_density, x)

    if mixture.is_discrete:
        low, high = at_each(mixture, Mixtures.quantile, ndtr(np.array([-_REACH, _REACH])))
        x, masses = _count_terms(mixture, low, high)
        return float(masses @ integrand(x, log_density(x)))
    levels = ndtr(np.linspace(-_REACH, _REACH, 4 * _REACH + 1))
    if len(mixture.rows) <= _FEW_COMPONENTS:
        ends = mixture.family.ppf(levels[:, None], *mixture.parameters)
    else:
        ends = at_each(mixture, Mixtures.quantile, levels)
    return _integral(integrand, log_density, np.unique(ends))


def _count_terms(mixture: Mixtures, low: float, high: float) -> tuple[Floats, Floats]:
    """Return the possible values of a count from `low` to `high`, and their probabilities.

    If they are too many, the middle of each run of values stands for it. The runs start with
    single values and grow geometrically, as a long tail is smooth.
    """
    size = high - low + 1
    if size <= _MOST_TERMS:
        lasts = low + np.arange(size)
    else:
        lasts = low - 1 + np.unique(np.geomspace(1, size, _MOST_TERMS).round())
    ends = np.append(low - 1, lasts)
    masses = np.diff(at_each(mixture, Mixtures.cdf, ends))
    middles = np.ceil((ends[:-1] + ends[1:]) / 2)
    return middles[masses > 0], masses[masses > 0]


def _integral(
    integrand: Integrand, log_density: Function, ends: Floats, tolerance: float = _TOLERANCE
) -> float:
    """Return ∫ integrand · density over the panels between `ends`.

    Each panel is halved until its halves add up to the same as the whole.
    """

    def integrals(lows: Floats, highs: Floats) -> Floats:
        radii = (highs - lows) / 2
        x = ((lows + radii)[:, None] + radii[:, None] * _NODES).ravel()
        logs = log_density(x)
        terms = np.zeros(len(x))
        is_possible = np.isfinite(logs)
        x, logs = x[is_possible], logs[is_possible]
        terms[is_possible] = integrand(x, logs) * np.exp(logs)
        return radii * (terms.reshape(len(radii), -1) @ _WEIGHTS)

    total = 0.0
    lows, highs = ends[:-1], ends[1:]
    estimates = integrals(lows, highs)
    for _ in range(_MOST_HALVINGS):
        middles = (lows + highs) / 2
        lows, highs = np.append(lows, middles), np.append(middles, highs)
        halves = integrals(lows, highs)
        is_rough = np.tile(np.abs(halves.reshape(2, -1).sum(0) - estimates) > tolerance, 2)
        total += float(halves[~is_rough].sum())
        lows, highs, estimates = lows[is_rough], highs[is_rough], halves[is_rough]
        if not len(lows):
            break
    return total + float(estimates.sum())


class Normals:
    """One mixture of normals, in standard units: x = `centre` + `scale` · z.

    In those units one tolerance suits every mixture, and a far origin costs no digits. One that
    `is_rough` is only approximate. Its components are the many narrow points of a rule or a sample,
    which together are smooth, and so they get no panels of their own.
    """

    def __init__(
        self, weights: Floats, means: Floats, sds: Floats, *, is_rough: bool = False
    ) -> None:
        self.is_rough = is_rough and len(weights) > _FEW_COMPONENTS
        self.weights = normalised(weights)
        self.centre = float(self.weights @ means)
        self.scale = math.sqrt(self.weights @ (sds**2 + (means - self.centre) ** 2))
        self.means = (means - self.centre) / self.scale
        self.sds = sds / self.scale

    def _log_terms(self, z: Floats) -> Floats:
        """Return log(weight · density), with the axes (point, component)."""
        constants: Floats = logarithm(self.weights / self.sds) - HALF_LOG_TAU
        distances: Floats = (z[:, None] - self.means) / self.sds
        return constants - np.square(distances) / 2

    def _log_density(self, z: Floats) -> Floats:
        runs = spans(len(z), max(_BATCH_CELLS // len(self.sds), 1))
        return np.concatenate([log_sum_exp(self._log_terms(z[a:b])) for a, b in runs])

    def _breakpoints(self) -> Floats:
        """Return sorted points that are at most two sds apart within the reach of each component.

        They are multiples of powers of two, so that components which overlap share them.
        """
        steps = 2 ** np.floor(np.log2(2 * self.sds))[:, None]
        multiples = np.round(self.means[:, None] / steps) + np.arange(-_REACH - 1, _REACH + 2)
        return np.unique(multiples * steps)

    def _mean_of(self, integrand: Integrand) -> float:
        if not self.is_rough:
            return _integral(integrand, self._log_density, self._breakpoints())
        order, reaches = self.means.argsort(), _REACH * self.sds
        inner = np.interp(_ROUGH_LEVELS, self.weights[order].cumsum(), self.means[order])
        outer = (self.means - reaches).min(), (self.means + reaches).max()
        ends = np.unique([*inner, *outer])
        return _integral(integrand, self._log_density, ends, _ROUGH_TOLERANCE)

    def expectation(self, function: Function) -> float:
        return self._mean_of(lambda z, _: function(self.centre + self.scale * z))

    def entropy(self) -> float:
        """Return −∫ f log f, in nats."""
        if len(self.sds) == 1:
            return math.log(self.scale) + HALF_LOG_TAU + 0.5
        return math.log(self.scale) - self._mean_of(lambda _, log_density: log_density)

    def mode(self) -> float:
        """Return the highest peak: the best of the places where the derivative turns negative."""
        from scipy.optimize import brentq

        def derivative(z: float) -> float:
            """Return the density's derivative, up to a positive factor."""
            [terms] = self._log_terms(np.array([z]))
            return float(np.exp(terms - terms.max()) @ ((self.means - z) / self.sds**2))

        ends = self._breakpoints()
        grid = np.interp(np.arange(0, len(ends) - 1, 1 / 16), np.arange(len(ends)), ends)
        is_rising = np.array([derivative(z) > 0 for z in grid])
        turns = np.flatnonzero(is_rising[:-1] & ~is_rising[1:])
        peaks = np.array([brentq(derivative, grid[k], grid[k + 1], xtol=1e-15) for k in turns])
        return self.centre + self.scale * float(peaks[self._log_density(peaks).argmax()])
