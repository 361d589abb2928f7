"""The components of a row's prior: their likelihoods, and the Dirichlet that matches their mixture.

Arrays have the axes (trend, spread, state, row), or some of them in that order. On the spread
axis, the smooth spreads come before the peaked ones.
"""

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.nodes.table.hierarchical.rows import Rows
from bnlearn_params.nodes.table.hierarchical.trends import Prediction, Trend

TRENDS = (
    Trend(0.2, 0.05, 0.0, 4.0, weight=2.5),  # rows are near even
    Trend(1.5, 0.05, 0.0, 30.0, weight=1.0),  # rows are alike
    Trend(0.5, 6.0, 0.0, 5.0, weight=0.25),  # parents decide
    Trend(0.5, 1.2, 0.75, 20.0, weight=2.0),  # parents matter, and neighbouring states alike
)
UNTILTED_TRENDS = (*TRENDS[:2], Trend(0.5, 1.2, 0.0, 2.5, weight=1.0), *TRENDS[2:])
STRENGTHS = np.array([[0.7], [2.0], [6.0], [20.0], [64.0], [256.0]])
"""The strength s of each smooth spread, from unrelated rows to nearly equal ones."""
PEAK_HEIGHTS = np.array([[10.0], [140.0]])
"""The pseudo-count of a peak's own state: for logical tables, and for sensors that seldom err."""
PEAK_FLOORS = np.array([[0.003], [5.0]])
"""The pseudo-count that each peak shares evenly among all states."""
PEAK_SIZES = PEAK_HEIGHTS + PEAK_FLOORS
PEAK_WEIGHT = 0.25
"""The prior weight of a peaked spread, where a smooth one has 1."""
OUTLIER_SHARE = 0.2
"""The probability that a row has a component of its own, and not its table's."""
TEMPERING = 0.8
"""The power of a row's likelihood. Each row is predicted from the others, so they overlap."""


def default_weights(trends: tuple[Trend, ...]) -> Floats:
    """Return the components' weights before any counts are seen, by (trend, spread, 1)."""
    of_spreads = [1.0] * len(STRENGTHS) + [PEAK_WEIGHT] * len(PEAK_SIZES)
    weights: Floats = np.outer([trend.weight for trend in trends], of_spreads)[..., None]
    weights /= weights.sum()
    return weights


def posterior_weights(log_weights: Floats) -> Floats:
    """Return exp(log_weights), scaled to sum to 1 over the components."""
    weights: Floats = np.exp(log_weights - log_weights.max((0, 1)))
    weights /= weights.sum((0, 1))
    return weights


def row_priors(log_posteriors: Floats, priors: Floats) -> Floats:
    """Weigh the components for a row: by its table's posterior or, as an outlier, by the prior."""
    return (1 - OUTLIER_SHARE) * posterior_weights(log_posteriors) + OUTLIER_SHARE * priors


def _log_rising(base: Floats, steps: Floats) -> Floats:
    """Return the logarithm of the rising factorial, log Γ(base + steps) − log Γ(base)."""
    from scipy.special import gammaln

    logs: Floats = gammaln(base + steps) - gammaln(base)
    return logs


def _over_states(means: Floats, by_peak: Floats) -> Floats:
    """Average (peak, state, row) over a state drawn from each trend, to (trend, peak, row)."""
    averages: Floats = np.einsum("tkr,pkr->tpr", means, by_peak)
    return averages


class ScoredRows:
    """Rows that have cases, with the likelihood of their counts n under each component.

    Under Dirichlet(α) that likelihood is the Dirichlet-multinomial (see `ddirmnom` in the R
    package extraDistr). Without the factor that all components share, it is

        Π_k [Γ(α_k + n_k) / Γ(α_k)] · Γ(Σα) / Γ(Σα + Σn).

    Attributes
    ----------
    strengths : (trend, smooth spread, row)
        s, lowered for the uncertainty of the mean.
    floors : (peak, state, row)
        The pseudo-counts of a peak, but for its height.
    peak_odds : (peak, state, row)
        The likelihood if the peak is on that state, relative to the best state.
    mean_peak_odds : (trend, peak, row)
        Their average over a state drawn from the trend's mean.
    likelihood : (trend, spread, row)
        Relative to the row's best component.
    scores : (trend, spread, row)
        What the row adds to its table's log-likelihood of each component.
    """

    def __init__(self, rows: Rows, counts: Floats, prediction: Prediction) -> None:
        self.rows, self.counts, self.means = rows, counts, prediction.means
        self.cases = counts.sum(0)
        # An uncertain mean adds to the variance of the row, as a lower strength s′ would:
        # s′ / (s′ + 1) = (1 − uncertainty) · s / (s + 1).
        certainty = 1 - prediction.uncertainty[:, None]
        self.strengths = 1 / (1 - certainty * (STRENGTHS / (STRENGTHS + 1))) - 1

        # The logarithm of Π_k for the smooth spreads. An empty cell's factor is 1.
        row, state = counts.T.nonzero()
        alpha = self.strengths.take(row, axis=2) * self.means[:, None, state, row]
        terms = _log_rising(alpha, counts[state, row])
        smooth = np.add.reduceat(terms, row.searchsorted(np.arange(len(rows))), axis=2)
        smooth -= _log_rising(self.strengths, self.cases)

        # For the peaks, begin with every state on the floor. Raising one state changes one factor.
        floors = (PEAK_FLOORS / rows.cards)[:, None]
        self.floors = floors * rows.is_state
        on_floor = _log_rising(floors, counts)
        gains = _log_rising(floors + PEAK_HEIGHTS[:, None], counts) - on_floor
        best_gain = gains.max(1)
        self.peak_odds = np.exp(gains - best_gain[:, None])
        self.mean_peak_odds = _over_states(self.means, self.peak_odds)
        at_best = on_floor.sum(1) + best_gain - _log_rising(PEAK_SIZES, self.cases)
        peaked = at_best + np.log(self.mean_peak_odds)

        logs = np.hstack([smooth, peaked])
        self.likelihood = np.exp(logs - logs.max((0, 1)))
        as_outlier = OUTLIER_SHARE * self.likelihood.mean((0, 1))
        self.scores = TEMPERING * np.log((1 - OUTLIER_SHARE) * self.likelihood + as_outlier)

    def alpha(self, prior: Floats) -> Floats:
        """Return the α at which Dirichlet(n + α) has the mixture's mean, and about its variance.

        `prior` weighs each row's components before its own counts are seen. With the posterior
        weights w and the totals T = Σ(n + α), the mixture's mean is Σ w (n + α) / T. That is
        proportional to n + Σ u α / Σ u, where u = w / T are the `shares`.
        """
        weights = prior * self.likelihood
        peak_sizes = np.broadcast_to(PEAK_SIZES, self.mean_peak_odds.shape)
        totals = self.cases + np.hstack([self.strengths, peak_sizes])
        shares = weights / weights.sum((0, 1)) / totals
        smooth, peaked = shares[:, : len(STRENGTHS)], shares[:, len(STRENGTHS) :]

        # Σ u α has a part in proportion to each trend's mean, and the peaks' even floors.
        heights = peaked * PEAK_HEIGHTS / self.mean_peak_odds
        from_peaks = np.einsum("tpr,pkr->tkr", heights, self.peak_odds)
        along_means = (smooth * self.strengths).sum(1, keepdims=True) + from_peaks
        from_floors = np.einsum("pr,pkr->kr", peaked.sum(0), self.floors)
        alpha = (along_means * self.means).sum(0) + from_floors

        # Under Dirichlet(a) with the total T, Σ E[θ²] = (Σa² + T) / (T (T + 1)).
        second_moment = (shares * (self._sums_of_squares() + totals) / (totals + 1)).sum((0, 1))
        return _widened(self.counts, alpha / shares.sum((0, 1)), second_moment)

    def _sums_of_squares(self) -> Floats:
        """Return Σ_k (n_k + α_k)² for each component, averaged over the state of a peak.

        The square is multiplied out, so that no array needs all four axes.
        """
        counts, means, strengths = self.counts, self.means, self.strengths
        cross_terms = 2 * (means * counts).sum(1, keepdims=True)
        squares = (means**2).sum(1, keepdims=True)
        smooth = (counts**2).sum(0) + strengths * (cross_terms + strengths * squares)
        floored = counts + self.floors
        under_peak = _over_states(means, self.peak_odds * floored) / self.mean_peak_odds
        peaked = (floored**2).sum(1) + PEAK_HEIGHTS * (2 * under_peak + PEAK_HEIGHTS)
        return np.hstack([smooth, peaked])


def _widened(counts: Floats, alpha: Floats, second_moment: Floats) -> Floats:
    """Lower α until Dirichlet(n + α) has the second moment Σ E[θ²], and keep its mean μ.

    The total that matches is T = (1 − Σ E[θ²]) / (Σ E[θ²] − Σμ²). α is never raised, and is
    lowered only as far as keeps all of it positive.
    """
    posterior = counts + alpha
    total = posterior.sum(0)
    variance = second_moment - (posterior**2).sum(0) / total**2
    matching_total = (1 - second_moment) / np.maximum(variance, 1e-15)
    prior_shares = np.divide(alpha, posterior, out=np.ones_like(alpha), where=posterior > 0)
    shrinkage = np.clip(1 - matching_total / total, 0, 0.999 * prior_shares.min(0))
    lowered: Floats = alpha - shrinkage * posterior
    return lowered


def with_more_variance(counts: Floats, alpha: Floats, added: Floats) -> Floats:
    """Lower α so that Σ var θ grows by about `added`, but never to the most it can be, 1 − Σμ²."""
    posterior = counts + alpha
    total = posterior.sum(0)
    most = np.maximum(1 - (posterior**2).sum(0) / total**2, 1e-300)
    impurity = most * total / (total + 1) * most / (most + added)
    return np.where(added > 0, _widened(counts, alpha, 1 - impurity), alpha)


class EmptyRowPriors:
    """The mixture for the rows without cases, whose `weights` are by (trend, spread, table).

    Most rows of a large table are empty, and they need no Γ function. The second moment is held
    as the *impurity* 1 − Σ E[θ²], which for a Dirichlet is (1 − Σμ²) T / (T + 1).
    """

    def __init__(self, weights: Floats) -> None:
        smooth, peaked = weights[:, : len(STRENGTHS)], weights[:, len(STRENGTHS) :]
        height = PEAK_HEIGHTS / PEAK_SIZES
        self._along_means = smooth.sum(1) + (peaked * height).sum(1)
        self._of_smooth = (smooth * (STRENGTHS / (STRENGTHS + 1))).sum(1)
        self._of_peaks = (peaked * ((1 - height**2) * PEAK_SIZES / (PEAK_SIZES + 1))).sum((0, 1))

    def alpha(self, rows: Rows, prediction: Prediction) -> Floats:
        """Return the α that matches the moments of the prior itself."""
        means, uncertainty = prediction
        along_means = self._along_means[:, rows.tables]
        mean = (along_means[:, None] * means).sum(0)
        mean += (1 - along_means.sum(0)) / rows.cards * rows.is_state

        of_means = 1 - np.einsum("tkr,tkr->tr", means, means)
        impurity = (self._of_smooth[:, rows.tables] * (1 - uncertainty) * of_means).sum(0)
        impurity += self._of_peaks[rows.tables] * (1 - 1 / rows.cards)
        variance = 1 - (mean**2).sum(0) - impurity
        alpha: Floats = mean * (impurity / np.maximum(variance, 1e-15))
        return alpha
