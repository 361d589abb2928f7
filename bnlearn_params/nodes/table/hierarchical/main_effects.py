"""Giving each parent back its main effect after smoothing, and the uncertainty that goes with it.

The trends shrink all of a table's parents alike, so one cause among many idle
parents is shrunk as if it were idle too. An average over the rows, such as a treatment's effect,
would keep that bias while its noise averaged out. So each row's prior Dirichlet(s·m) is *tilted*:

    m(δ) = softmax(log m + x δ),

where x marks the row's features (`design.py`). δ is the posterior mode of a multinomial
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

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.nodes.table.hierarchical.batches import still_moving
from bnlearn_params.nodes.table.hierarchical.design import Design, sums_by_place
from bnlearn_params.nodes.table.hierarchical.rows import Rows
from bnlearn_params.nodes.table.hierarchical.trends import curvature_bound

TILT_SD = 0.4
"""The prior sd of a coefficient. It keeps a handful of cases from undoing the smoothing."""
DOUBT_SD = 1.0
"""The prior sd under which δ's variance is taken. It is wider, because that variance also stands
for the error of the trends, which were fitted to the same cases."""
MANY_STATES = 10
"""From this number of states on, a parent is treated as a site."""
MIX_SD = 1.0
"""The prior sd of the slope of a site's coefficient on its share of another parent's state."""

_HELD = 1e100
"""A precision so great that it holds a coefficient at 0."""
_MOST_STEPS = 10
"""Newton's method gives up after these."""
_LONGEST_STEP = 1.0
"""A step is shortened so that it moves no coefficient further, as a full one could overshoot."""
_TOLERANCE = 0.5
"""The last step is the first that moves no coefficient by more standard errors."""


def prior_shares(cases: Floats, strengths: Floats) -> Floats:
    """Return s / (N + s), the share of each row's posterior mean that comes from its prior."""
    return strengths / (cases + strengths)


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


def _prior_precision(rows: Rows, cases: Floats) -> Floats:
    """Return the precision of each state's δ, by pair of features.

    δ = u + B γ, with independent u and γ, has the covariance TILT_SD² I + MIX_SD² B Bᵀ. These are
    correlated random effects (Mundlak's device). The score of γ makes the other parents' effects
    agree with the comparisons within sites, however far u is shrunk.
    """
    space = rows.batch.tilt_space
    precision = np.zeros(space.first_pairs[-1])
    precision[space.diagonal] = 1 / TILT_SD**2
    for t, design in enumerate(space.designs):
        cards = design.predictor_cards
        has_site_and_others = cards and min(cards) < MANY_STATES <= max(cards)
        if has_site_and_others and (is_own := rows.tables == t).any():
            mixes = _mixes(design, design.features(rows.numbers[is_own]), cases[is_own])
            covariance = TILT_SD**2 * np.eye(design.size) + MIX_SD**2 * mixes @ mixes.T
            padded = precision[slice(*space.first_pairs[t : t + 2])].reshape(space.sizes[t], -1)
            padded[: design.size, : design.size] = np.linalg.inv(covariance)
    # The intercept is held at 0. To tilt it would make rare events' intervals too low.
    precision[space.first_pairs[:-1]] = _HELD
    return precision


class MainEffects:
    """δ for a batch, fitted to its occupied `rows`, whose counts and s·m are by (state, row).

    The method is that of `trends.py`, with a diagonal for the Hessian's terms between states. δ
    has the axes (feature, 1, state), as the coefficients of a single trend would.
    """

    def __init__(self, rows: Rows, counts: Floats, alpha: Floats) -> None:
        x, space = rows.tilt_matrix, rows.batch.tilt_space
        cases, strengths = counts.sum(0), alpha.sum(0)
        self._rows, self._prior_shares = rows, prior_shares(cases, strengths)
        self._delta = np.zeros((len(space.owners), 1, len(counts)))
        self._information = np.zeros((space.first_pairs[-1], 1, len(counts)))
        """Xᵀ diag(curvature) X at each stack's last step."""

        precision = _prior_precision(rows, cases)[:, None, None]
        weights, shares, means = cases * self._prior_shares, counts / cases, alpha / strengths
        tilts: Floats = np.zeros((1, *counts.shape))
        moving = [stack for stack in space.stacks if stack.size > 1]
        for _ in range(_MOST_STEPS):
            curvature = weights * curvature_bound(means, is_exact=rows.cards == 2)
            target = x.totals(curvature * tilts + weights * (shares - means))
            information = x.cross_products(curvature[None])
            hessian, solution = information + precision, self._delta.copy()
            diagonal = hessian[space.diagonal]
            for stack in moving:
                self._information[stack.pairs] = information[stack.pairs]
                stack.solve(hessian, target, out=solution)

            step = space.centred(solution - self._delta)
            squared_errors = space.largest(step**2 * diagonal)
            too_long = np.maximum(space.largest(np.abs(step)) / _LONGEST_STEP, 1)
            self._delta += step / too_long[space.owners, None, None]
            if not (moving := still_moving(moving, squared_errors > _TOLERANCE**2)):
                break
            tilts = x.linear_forms(self._delta)
            means = alpha * np.exp(tilts[0])
            means /= means.sum(0)

    def tilted(self, rows: Rows, alpha: Floats) -> Floats:
        """Return s·m(δ) for any rows of the batch, given their s·m."""
        tilted: Floats = alpha * np.exp(rows.tilt_matrix.linear_forms(self._delta)[0])
        tilted *= alpha.sum(0) / tilted.sum(0)
        return tilted

    def variance(self, tilted: Floats) -> Floats:
        """Return what δ adds to Σ var θ in each occupied row, given the rows' `tilted` α.

        If the states' tilts have the variances v, then Σ var m = Σ v m² (1 − 2m + Σm²).
        """
        space = self._rows.batch.tilt_space
        precision = self._information.copy()
        precision[space.diagonal] += 1 / DOUBT_SD**2
        of_tilts = self._rows.tilt_matrix.quadratic_forms(space.invert(precision))[0]
        of_tilts *= space.sizes[self._rows.tables] > 1  # a table without predictors has no tilt
        means = tilted / tilted.sum(0)
        squares = means**2
        of_means = of_tilts * squares * (1 - 2 * means + squares.sum(0))
        variance: Floats = self._prior_shares**2 * of_means.sum(0)
        return variance
