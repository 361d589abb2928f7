"""Giving each parent back its main effect after smoothing, and the doubt that goes with it.

The trends of `hierarchical.py` shrink all of a table's parents alike, so one cause among many idle
parents is shrunk as if it were idle too. An average over the rows, such as a treatment's effect,
would keep that bias while its noise averaged out. So each row's prior Dirichlet(s·m) is *tilted*:

    m(δ) = softmax(log m + x δ),

where x marks the row's features (`row_means.Design`). δ is the posterior mode of a multinomial
logistic regression with the offset log m, and an independent normal prior on each coefficient. A
row of N cases has the weight c = N s / (N + s). Its posterior mean θ is (n + s·m) / (N + s), so
the regression's score is

    Σ c x (n / N − m(δ)) = Σ x (n − N θ).

The tilted table therefore predicts nearly the counts that were seen with each state of each parent.
Small-area estimation calls this benchmarking.

A parent of many states, such as a site, has few cases in each, so its coefficients stay shrunk. If
it confounds another parent, that one would take up what is left. So the prior lets a site's
coefficient depend on the mix of the other parents' states at that site (`_prior_precision`).

δ is uncertain, and all rows share it. That widens each row's Dirichlet (`MainEffects.variance`),
and makes the rows move together (`shared_factors.py`).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, Ints, normalised
from bnlearn_params.nodes.table.row_means import Design, curvature_bound

TILT_SD = 0.4
"""The prior sd of a coefficient. It keeps a handful of cases from undoing the smoothing."""
DOUBT_SD = 1.0
"""The prior sd under which δ's variance is taken. It is wider, because that variance also stands
for the error of the trends, which were fitted to the same cases."""
MOST_STATES = 300
"""A parent with more states gets no tilt, since the cost grows as the cube of their number."""
MANY_STATES = 10
"""From this number of states on, a parent is treated as a site."""
MIX_SD = 1.0
"""The prior sd of the slope of a site's coefficient on its share of another parent's state."""

_MOST_STEPS = 10
"""Newton's method gives up after these."""
_LONGEST_STEP = 1.0
"""A step is shortened so that it moves no coefficient further, as a full one could overshoot."""
_TOLERANCE = 0.5
"""The last step is the first that moves no coefficient by more standard errors."""


class Rows(NamedTuple):
    """Some rows of one or more tables."""

    tables: Ints
    """The number of each row's table."""
    features: Ints
    """Axes: (row, 1 + predictor)."""
    counts: Floats
    """Axes: (row, state)."""
    alpha: Floats
    """The pseudo-counts s·m before the tilt. Axes: (row, state)."""

    @property
    def prior_shares(self) -> Floats:
        """s / (N + s), the share of each row's posterior mean that comes from its prior."""
        strengths = self.alpha.sum(1)
        shares: Floats = strengths / (self.counts.sum(1) + strengths)
        return shares

    @property
    def weights(self) -> Floats:
        """c = N s / (N + s), the number of independent cases that each row is worth."""
        weights: Floats = self.counts.sum(1) * self.prior_shares
        return weights


def sums_by_place(places: Ints, values: Floats, length: int) -> Floats:
    """Add each row of `values` to all of that row's `places`, in an array of `length` rows."""
    width = values.shape[1]
    cells = places[..., None] * width + np.arange(width)
    repeated = values.repeat(places.shape[1], axis=0)
    sums = np.bincount(cells.ravel(), repeated.ravel(), length * width)
    return sums.astype(np.float64, copy=False).reshape(length, width)


def _mixes(design: Design, features: Ints, cases: Floats) -> Floats:
    """Return B, by (feature, feature), for a table with some `cases` in rows with these `features`.

    For a state j of a site, and k of a parent that is no site, B[j, k] is P(k | j) − P(k) among the
    cases. All else is 0.
    """
    size, is_site = design.size, np.array(design.predictor_cards) >= MANY_STATES
    sites, others = features[:, 1:][:, is_site], features[:, 1:][:, ~is_site]
    pairs = (sites[:, :, None] * size + others[:, None]).reshape(len(cases), -1)
    joint = sums_by_place(pairs, cases[:, None], size**2).reshape(size, size)
    of_sites, of_others = (sums_by_place(x, cases[:, None], size) for x in (sites, others))
    mixes: Floats = (joint - of_sites * of_others.T / cases.sum()) / (of_sites + 1e-300)
    return mixes


def _prior_precision(rows: Rows, designs: Sequence[Design]) -> Floats:
    """Return the precision of each state's δ, with the axes (table, feature, feature).

    δ = u + B γ, with independent u and γ, has the covariance TILT_SD² I + MIX_SD² B Bᵀ. These are
    correlated random effects (Mundlak's device). The score of γ makes the other parents' effects
    agree with the comparisons within sites, however far u is shrunk.
    """
    identity = np.eye(max(design.size for design in designs))
    precision = np.tile(identity / TILT_SD**2, (len(designs), 1, 1))
    for t, design in enumerate(designs):
        cards = design.predictor_cards
        if min(cards) < MANY_STATES <= max(cards) and (is_own := rows.tables == t).any():
            mixes = _mixes(design, rows.features[is_own], rows.counts[is_own].sum(1))
            own = slice(design.size)
            covariance = TILT_SD**2 * identity[own, own] + MIX_SD**2 * mixes @ mixes.T
            precision[t, own, own] = np.linalg.inv(covariance)
    return precision


class MainEffects:
    """δ for some tables with these `designs`, fitted to their occupied `rows`.

    As in `row_means.py`, a diagonal stands in for the Hessian's terms between states.
    """

    def __init__(self, rows: Rows, designs: Sequence[Design]) -> None:
        self._precision = _prior_precision(rows, designs)
        tables, size, _ = self._precision.shape
        self._rows, self._size = rows, size
        self._places = places = rows.tables[:, None] * size + rows.features
        # δ has the axes (table and feature, state).
        self._delta = np.zeros((tables * size, rows.counts.shape[1]))
        weights, observed = rows.weights[:, None], normalised(rows.counts)
        means = normalised(rows.alpha)
        for _ in range(_MOST_STEPS):
            score = sums_by_place(places, weights * (observed - means), tables * size)
            curvature = weights * curvature_bound(means, is_exact=means.shape[1] == 2)
            self._information = self._cross_products(curvature)
            pull = self._precision @ self._delta.reshape(tables, size, -1)
            step, standardised = self._newton_step(score - pull.reshape(score.shape))
            self._delta += step
            if standardised <= _TOLERANCE:
                break
            means = normalised(self.tilted(rows))

    def _cross_products(self, curvature: Floats) -> Floats:
        """Return Xᵀ diag(curvature) X, with the axes (table, state, feature, feature)."""
        size, features = self._size, self._rows.features
        sums = sum(
            sums_by_place(place[:, None] * size + features, curvature, len(self._delta) * size)
            for place in self._places.T
        )
        return np.reshape(sums, (-1, size, size, curvature.shape[1])).transpose(0, 3, 1, 2)

    def _newton_step(self, gradient: Floats) -> tuple[Floats, float]:
        """Return a step for δ, and the most standard errors by which it moves a coefficient."""
        # The intercept, feature 0, is not tilted. That would make rare events' intervals too low.
        hessian = self._information[..., 1:, 1:] + self._precision[:, None, 1:, 1:]
        by_state = gradient.reshape(len(hessian), self._size, -1).swapaxes(1, 2)
        step = np.zeros_like(by_state)
        step[..., 1:] = np.linalg.solve(hessian, by_state[..., 1:, None])[..., 0]
        step -= step.sum(1, keepdims=True) / step.shape[1]
        standardised = float((step[..., 1:] ** 2 * hessian.diagonal(0, 2, 3)).max()) ** 0.5
        step /= np.maximum(np.abs(step).max((1, 2), keepdims=True) / _LONGEST_STEP, 1)
        return step.swapaxes(1, 2).reshape(gradient.shape), standardised

    def tilted(self, rows: Rows) -> Floats:
        """Return s·m(δ) for any rows of the tables."""
        places = rows.tables * self._size + rows.features.T
        alpha = rows.alpha * np.exp(self._delta.take(places, axis=0).sum(0))
        tilted: Floats = alpha * (rows.alpha.sum(1) / alpha.sum(1))[:, None]
        return tilted

    def variance(self, tilted: Floats) -> Floats:
        """Return what δ adds to Σ var θ in each occupied row, given the rows' `tilted` α.

        If the states' tilts have the variances v, then Σ var m = Σ v m² (1 − 2m + Σm²).
        """
        covariance = np.linalg.inv(self._information + np.eye(self._size) / DOUBT_SD**2)
        covariance = covariance.transpose(0, 2, 3, 1).reshape(-1, tilted.shape[1])
        of_tilts = sum(
            covariance.take(place * self._size + self._rows.features.T, axis=0).sum(0)
            for place in self._places.T
        )
        means = normalised(tilted)
        squares = means**2
        of_means = of_tilts * squares * (1 - 2 * means + squares.sum(1, keepdims=True))
        variance: Floats = self._rows.prior_shares**2 * of_means.sum(1)
        return variance
