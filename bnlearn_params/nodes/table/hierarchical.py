"""The pseudo-counts of `priors.Hierarchical`, learned from the counts by empirical Bayes.

The prior of a table's row θ is a mixture. Each *component* pairs a trend with a spread:

- A *trend* predicts the row's mean m from the table's other rows (`row_means.py`).
- A *spread* says how θ scatters around m. A smooth spread of strength s is θ ~ Dirichlet(s·m).
  A peaked spread draws one state from m, and gives it most of the pseudo-counts.

The pseudo-counts are found in four steps:

1. Score each component on each row, by the likelihood of the row's counts (`_OccupiedRows`).
2. Weigh the components for each table by what the other tables chose (`_table_priors`), and then
   for each row by the scores of the table's other rows (`_Batch.smoothed`).
3. Replace each row's posterior, a mixture of Dirichlets, by the one Dirichlet(n + α) that has its
   mean and about its variance (moment matching).
4. Give each parent back the main effect that smoothing took from it (`main_effects.py`).

Each row's Dirichlet is then its marginal posterior. `shared_uncertainty` says how they covary.

Models from earlier releases' files keep the *untilted* rule that they were fitted by. It has no
step 4, one more trend, and the capped `curvature_bound` for two states too.

Arrays have the axes (row, trend, spread, state), or some of them in that order. On the spread
axis, the smooth spreads come before the peaked ones. `docs/estimators.md` says how the constants
were chosen.

Azzimonti, Corani and Zaffalon, "Hierarchical estimation of parameters in Bayesian networks", also
let the rows of a table borrow from each other through a hyper-prior. The trends and peaks here
are not theirs.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints, normalised, ranges, softmax, spans, starts_of
from bnlearn_params.nodes.table.layout import TableLayout
from bnlearn_params.nodes.table.main_effects import MOST_STATES, MainEffects, Rows
from bnlearn_params.nodes.table.row_means import Design, Prediction, Regressions, Trend
from bnlearn_params.nodes.table.shared_factors import loadings

TRENDS = (
    Trend(0.2, 0.05, 0.0, 4.0, weight=2.5),  # rows are near even
    Trend(1.5, 0.05, 0.0, 30.0, weight=1.0),  # rows are alike
    Trend(0.5, 6.0, 0.0, 5.0, weight=0.25),  # parents decide
    Trend(0.5, 1.2, 0.75, 20.0, weight=2.0),  # parents matter, and neighbouring states alike
)
_UNTILTED_TRENDS = (*TRENDS[:2], Trend(0.5, 1.2, 0.0, 2.5, weight=1.0), *TRENDS[2:])
"""Saved models depend on these, and on the constants below. To change one, add a rule."""
STRENGTHS = np.array([0.7, 2.0, 6.0, 20.0, 64.0, 256.0])
"""The strength s of each smooth spread, from unrelated rows to nearly equal ones."""
PEAK_HEIGHTS = np.array([10.0, 140.0])
"""The pseudo-count of a peak's own state: for logical tables, and for sensors that seldom err."""
PEAK_FLOORS = np.array([0.003, 5.0])
"""The pseudo-count that each peak shares evenly among all states."""
PEAK_SIZES = PEAK_HEIGHTS + PEAK_FLOORS
PEAK_WEIGHT = 0.25
"""The prior weight of a peaked spread, where a smooth one has 1."""
OUTLIER_SHARE = 0.2
"""The probability that a row has a component of its own, and not its table's."""
TEMPERING = 0.8
"""The power of a row's likelihood. Each row is predicted from the others, so they overlap."""
DEFAULT_TABLES = 12.0
"""How many tables the default weights of the components count for, beside the network's own."""

_EM_ROUNDS = 3
"""Rounds in which the tables pool their choices of component."""
_MOST_CASES = 1e7
"""Larger rows are scaled down to this, since log Γ loses the digits that tell components apart."""
_CHUNK_CELLS = 2**13
"""The cells that are scored at once. Each takes one number for every component."""
_BATCH_SIZE = 2**18
"""The most cells × features in the tables that are regressed together."""
_MOST_LOADINGS = 2**25
"""The cells × factors of shared uncertainty, 256 MB, that the tables divide by their sizes."""
_LOADINGS_OF_ANY_TABLE = 2**17
"""A table may always have these, so that a huge one does not take a small one's factors."""
_MOST_SHARING_STATES = 256
"""A node with more states shares no uncertainty, since a row costs the cube of their number."""


def _trends(is_untilted: bool) -> tuple[Trend, ...]:
    return _UNTILTED_TRENDS if is_untilted else TRENDS


def _log_rising(base: Floats, steps: Floats) -> Floats:
    """Return the logarithm of the rising factorial, log Γ(base + steps) − log Γ(base)."""
    from scipy.special import gammaln

    logs: Floats = gammaln(base + steps) - gammaln(base)
    return logs


class _OccupiedRows:
    """Rows that have cases, with the likelihood of their counts n under each component.

    Under Dirichlet(α) that likelihood is the Dirichlet-multinomial (see `ddirmnom` in the R
    package extraDistr). Without the factor that all components share, it is

        Π_k [Γ(α_k + n_k) / Γ(α_k)] · Γ(Σα) / Γ(Σα + Σn).

    Attributes
    ----------
    strengths : (row, trend, smooth spread)
        s, lowered for the uncertainty of the mean.
    sizes : (row, trend, spread)
        Σα.
    peak_odds : (row, peak, state)
        The likelihood if the peak is on that state, relative to the best state.
    mean_peak_odds : (row, trend, peak)
        Their average over a state drawn from the trend's mean.
    likelihood : (row, trend, spread)
        Relative to the row's best component.
    scores : (row, trend, spread)
        What the row adds to its table's log-likelihood of each component.
    """

    def __init__(self, counts: Floats, prediction: Prediction) -> None:
        self.counts = counts
        self.means = prediction.means
        # An uncertain mean adds to the variance of the row, as a lower strength s′ would:
        # s′ / (s′ + 1) = (1 − uncertainty) · s / (s + 1).
        certainty = 1 - prediction.uncertainty[..., None]
        self.strengths = 1 / (1 - certainty * STRENGTHS / (STRENGTHS + 1)) - 1

        # The logarithm of Π_k for the smooth spreads. An empty cell's factor is 1.
        row, state = counts.nonzero()
        alpha = self.strengths[row] * self.means[row, :, state, None]
        terms = _log_rising(alpha, counts[row, state, None, None])
        smooth = np.add.reduceat(terms, row.searchsorted(np.arange(len(counts))))

        # For the peaks, begin with every state on the floor. Raising one state changes one factor.
        floors = PEAK_FLOORS[:, None] / counts.shape[1]
        on_floor = _log_rising(floors, counts[:, None])
        gains = _log_rising(floors + PEAK_HEIGHTS[:, None], counts[:, None]) - on_floor
        best_gain = gains.max(2)
        self.peak_odds = np.exp(gains - best_gain[..., None])
        self.mean_peak_odds = self.means @ self.peak_odds.swapaxes(1, 2)
        peaked = (on_floor.sum(2) + best_gain)[:, None] + np.log(self.mean_peak_odds)

        self.sizes = np.dstack([self.strengths, np.broadcast_to(PEAK_SIZES, peaked.shape)])
        logs = np.dstack([smooth, peaked]) - _log_rising(self.sizes, counts.sum(1)[:, None, None])
        self.likelihood = np.exp(logs - logs.max((1, 2), keepdims=True))
        as_outlier = OUTLIER_SHARE * self.likelihood.mean((1, 2), keepdims=True)
        self.scores = TEMPERING * np.log((1 - OUTLIER_SHARE) * self.likelihood + as_outlier)

    def alpha(self, prior: Floats) -> Floats:
        """Return the α at which Dirichlet(n + α) has the mixture's mean, and about its variance.

        `prior` weighs each row's components before its own counts are seen. With the posterior
        weights w and the totals T = Σ(n + α), the mixture's mean is Σ w (n + α) / T. That is
        proportional to n + Σ u α / Σ u, where u = w / T are the `shares`.
        """
        weights = prior * self.likelihood
        totals = self.counts.sum(1)[:, None, None] + self.sizes
        shares = weights / weights.sum((1, 2), keepdims=True) / totals
        smooth, peaked = np.split(shares, [len(STRENGTHS)], axis=2)

        # Σ u α has a part in proportion to each trend's mean, and the peaks' even floors.
        from_peaks = (peaked * PEAK_HEIGHTS / self.mean_peak_odds) @ self.peak_odds
        along_means = (smooth * self.strengths).sum(2)[..., None] + from_peaks
        from_floors = (peaked @ (PEAK_FLOORS / self.counts.shape[1])).sum(1)
        alpha = (along_means * self.means).sum(1) + from_floors[:, None]

        # Under Dirichlet(a) with the total T, Σ E[θ²] = (Σa² + T) / (T (T + 1)).
        second_moment = (shares * (self._sums_of_squares() + totals) / (totals + 1)).sum((1, 2))
        return _widened(self.counts, alpha / shares.sum((1, 2))[:, None], second_moment)

    def _sums_of_squares(self) -> Floats:
        """Return Σ_k (n_k + α_k)² for each component, averaged over the state of a peak.

        The square is multiplied out, so that no array needs all four axes.
        """
        counts, means, strengths = self.counts, self.means, self.strengths
        cross_terms = 2 * (means @ counts[..., None]) + strengths * (means**2).sum(2)[..., None]
        smooth = (counts**2).sum(1)[:, None, None] + strengths * cross_terms
        floored = counts[:, None] + PEAK_FLOORS[:, None] / counts.shape[1]
        under_peak = means @ (self.peak_odds * floored).swapaxes(1, 2) / self.mean_peak_odds
        peaked = (floored**2).sum(2)[:, None] + PEAK_HEIGHTS * (2 * under_peak + PEAK_HEIGHTS)
        return np.dstack([smooth, peaked])


def _widened(counts: Floats, alpha: Floats, second_moment: Floats) -> Floats:
    """Lower α until Dirichlet(n + α) has the second moment Σ E[θ²], and keep its mean μ.

    The total that matches is T = (1 − Σ E[θ²]) / (Σ E[θ²] − Σμ²). α is never raised, and is
    lowered only as far as keeps all of it positive.
    """
    posterior = counts + alpha
    total = posterior.sum(1)
    variance = second_moment - (posterior**2).sum(1) / total**2
    matching_total = (1 - second_moment) / np.maximum(variance, 1e-15)
    shrinkage = np.clip(1 - matching_total / total, 0, 0.999 * (alpha / posterior).min(1))
    lowered: Floats = alpha - shrinkage[:, None] * posterior
    return lowered


def _with_more_variance(counts: Floats, alpha: Floats, added: Floats) -> Floats:
    """Lower α so that Σ var θ grows by about `added`, but never to the most it can be, 1 − Σμ²."""
    posterior = counts + alpha
    total = posterior.sum(1)
    most = np.maximum(1 - (posterior**2).sum(1) / total**2, 1e-300)
    impurity = most * total / (total + 1) * most / (most + added)
    return _widened(counts, alpha, 1 - impurity)


def _alpha_of_empty_rows(prediction: Prediction, weights: Floats) -> Floats:
    """Match the moments of the prior itself, for rows with no cases.

    Most rows of a large table are empty, and they need no Γ function. The second moment is held
    as the *impurity* 1 − Σ E[θ²], which for a Dirichlet is (1 − Σμ²) T / (T + 1).
    """
    means, uncertainty = prediction
    states = means.shape[2]
    smooth, peaked = np.split(weights, [len(STRENGTHS)], axis=2)
    height = PEAK_HEIGHTS / PEAK_SIZES
    along_means = smooth.sum(2) + peaked @ height
    mean = np.einsum("rt,rtk->rk", along_means, means) + (1 - along_means.sum(1))[:, None] / states

    of_means = 1 - np.einsum("rtk,rtk->rt", means, means)
    of_smooth = smooth @ (STRENGTHS / (STRENGTHS + 1)) * (1 - uncertainty) * of_means
    of_peaks = peaked @ ((1 - height**2) * (1 - 1 / states) * PEAK_SIZES / (PEAK_SIZES + 1))
    impurity = (of_smooth + of_peaks).sum(1)
    variance = 1 - np.einsum("rk,rk->r", mean, mean) - impurity
    alpha: Floats = mean * (impurity / np.maximum(variance, 1e-15))[:, None]
    return alpha


class _Table(NamedTuple):
    """A node's number, the design of its trends, and its counts by (row, state)."""

    v: int
    design: Design
    counts: Floats

    @property
    def tilt_design(self) -> Design:
        """The design of the main effects. There is one fit and not many, so it can be larger."""
        return self.design._replace(most_states=MOST_STATES)


class _Batch:
    """Tables that are regressed together, with their rows numbered end to end.

    `scores` is the log-likelihood of each component, with the axes (table, trend, spread).
    """

    def __init__(self, tables: list[_Table], is_untilted: bool) -> None:
        self.nodes = [table.v for table in tables]
        self.designs = [table.design for table in tables]
        self.tilt_designs = [table.tilt_design for table in tables]
        counts = [table.counts for table in tables]
        trends, is_exact = _trends(is_untilted), counts[0].shape[1] == 2 and not is_untilted
        self.regressions = Regressions(self.designs, counts, trends, is_exact)
        self.first_rows = starts_of(map(len, counts))
        self.counts = np.concatenate(counts)
        self.is_fitted = np.zeros(len(self.counts), dtype=np.bool_)
        for rows, first in zip(self.regressions.fitted_rows, self.first_rows, strict=False):
            self.is_fitted[first + rows] = True
        self.is_occupied: Flags = self.counts.sum(1) > 0
        self.occupied_chunks = self._chunks(self.is_occupied)

        # Chunks are scored here and again in `smoothed`, since keeping them all would take too much
        # memory. Most batches have only one, which this cache saves from being scored twice.
        self._scored = functools.lru_cache(1)(self._score)
        self.scores = np.zeros((len(tables), len(trends), len(STRENGTHS) + len(PEAK_SIZES)))
        for chunk, rows in enumerate(self.occupied_chunks):
            owners, firsts = np.unique(self._tables_of(rows), return_index=True)
            self.scores[owners] += np.add.reduceat(self._scored(chunk).scores, firsts)

    def _chunks(self, is_chosen: Flags) -> list[Ints]:
        rows = np.flatnonzero(is_chosen)
        length = max(_CHUNK_CELLS // self.counts.shape[1], 1)
        return [rows[start:stop] for start, stop in spans(len(rows), length)]

    def _tables_of(self, rows: Ints) -> Ints:
        return self.first_rows.searchsorted(rows, "right") - 1

    def _features(self, designs: list[Design], rows: Ints) -> Ints:
        """Return the `Design.features` of some rows, which come in increasing order."""
        cuts = rows.searchsorted(self.first_rows)
        features = [
            design.features(rows[cuts[t] : cuts[t + 1]] - self.first_rows[t])
            for t, design in enumerate(designs)
            if cuts[t] < cuts[t + 1]
        ]
        return np.concatenate(features)

    def _predict(self, rows: Ints, left_out: Floats | None = None) -> Prediction:
        features = self._features(self.designs, rows)
        return self.regressions.predict(self._tables_of(rows), features, left_out)

    def _rows(self, rows: Ints, alpha: Floats) -> Rows:
        features = self._features(self.tilt_designs, rows)
        return Rows(self._tables_of(rows), features, self.counts[rows], alpha[rows])

    def _score(self, chunk: int) -> _OccupiedRows:
        rows = self.occupied_chunks[chunk]
        left_out = np.where(self.is_fitted[rows, None], self.counts[rows], 0)
        return _OccupiedRows(self.counts[rows], self._predict(rows, left_out))

    def smoothed(self, priors: Floats) -> Floats:
        """Return α by (row, state), given prior weights by (table, trend, spread)."""
        alpha = np.empty_like(self.counts)
        log_posteriors = np.log(priors) + self.scores
        for chunk, rows in enumerate(self.occupied_chunks):
            scored = self._scored(chunk)
            owners = self._tables_of(rows)
            # A row's own score is taken out, or its counts would be used twice.
            from_other_rows = log_posteriors[owners] - scored.scores
            alpha[rows] = scored.alpha(_row_priors(from_other_rows, priors[owners]))
        weights = _row_priors(log_posteriors, priors)
        for rows in self._chunks(~self.is_occupied):
            alpha[rows] = _alpha_of_empty_rows(self._predict(rows), weights[self._tables_of(rows)])
        return alpha

    def benchmarked(self, alpha: Floats) -> tuple[Floats, Floats]:
        """Return α tilted by the parents' main effects, and then also widened for their doubt."""
        occupied = np.flatnonzero(self.is_occupied)
        if not (len(occupied) and self.tilt_designs[0].predictors):
            return alpha, alpha
        fitted = self._rows(occupied, alpha)
        effects = MainEffects(fitted, self.tilt_designs)
        tilted = np.empty_like(alpha)
        for rows in self._chunks(~self.is_occupied):
            tilted[rows] = effects.tilted(self._rows(rows, alpha))
        tilted[occupied] = prior = effects.tilted(fitted)
        # An empty row's Dirichlet is its prior, which has the trends' doubt in it already.
        widened = tilted.copy()
        widened[occupied] = _with_more_variance(fitted.counts, prior, effects.variance(prior))
        return tilted, widened


def _row_priors(log_posteriors: Floats, priors: Floats) -> Floats:
    """Weigh the components for a row: by its table's posterior or, as an outlier, by the prior."""
    posteriors = softmax(log_posteriors.reshape(len(priors), -1)).reshape(priors.shape)
    return (1 - OUTLIER_SHARE) * posteriors + OUTLIER_SHARE * priors


def _table_priors(scores: Floats, trends: tuple[Trend, ...]) -> Floats:
    """Return each table's prior weights of the components, learned from the other tables.

    This is EM for the weights of a mixture. The E-step finds each table's posterior. The M-step
    averages those of all other tables with the default weights. Axes: (table, trend, spread).
    """
    tables = len(scores)
    spread_weights = [1.0] * len(STRENGTHS) + [PEAK_WEIGHT] * len(PEAK_SIZES)
    default = normalised(np.outer([trend.weight for trend in trends], spread_weights).ravel())
    priors = np.tile(default, (tables, 1))
    for _ in range(_EM_ROUNDS):
        posteriors = softmax(scores.reshape(tables, -1) + np.log(priors))
        of_others = np.maximum(posteriors.sum(0) - posteriors, 0)
        priors = (of_others + DEFAULT_TABLES * default) / (tables - 1 + DEFAULT_TABLES)
    return priors.reshape(scores.shape)


def _batches(layout: TableLayout, counts: Floats, nodes: list[int]) -> Iterator[list[_Table]]:
    """Group tables that can share arrays, so that a large network takes few calls of NumPy."""
    graph = layout.graph
    alike = defaultdict(list)
    for v in nodes:
        is_ordered = tuple(graph.states(u).is_ordered for u in graph.parents[v])
        design = Design(graph.shape(graph.parents[v]), is_ordered)
        rows = counts[layout.part(v)].reshape(-1, graph.cards[v])
        table = _Table(v, design, rows / np.maximum(rows.sum(1, keepdims=True) / _MOST_CASES, 1))
        # Tables are padded to the longest of their batch, so keep lengths within a factor of 32.
        length_class = len(rows).bit_length() // 5
        predictors = len(design.predictors), len(table.tilt_design.predictors)
        alike[graph.cards[v], predictors, length_class].append(table)
    for tables in alike.values():
        largest = max(table.counts.size * table.tilt_design.size for table in tables)
        for start, stop in spans(len(tables), max(_BATCH_SIZE // largest, 1)):
            yield tables[start:stop]


def _learned(
    layout: TableLayout, counts: Floats, is_untilted: bool
) -> Iterator[tuple[_Batch, Floats, Floats]]:
    """Yield the batches of all nodes of two or more states, with their tilted and final α."""
    cards = layout.graph.cards
    rows = dict(zip(layout.nodes, np.diff(layout.first_rows).tolist(), strict=True))
    # A table of one row says little about how rows differ, so such tables are pooled apart.
    one_row = [v for v in layout.nodes if cards[v] > 1 and rows[v] == 1]
    many_rows = [v for v in layout.nodes if cards[v] > 1 and rows[v] > 1]
    for nodes in filter(None, [one_row, many_rows]):
        batches = [_Batch(tables, is_untilted) for tables in _batches(layout, counts, nodes)]
        scores = np.concatenate([batch.scores for batch in batches])
        priors = _table_priors(scores, _trends(is_untilted))
        first_tables = starts_of(len(batch.nodes) for batch in batches)
        for batch, batch_priors in zip(batches, np.split(priors, first_tables[1:-1]), strict=True):
            alpha = batch.smoothed(batch_priors)
            tilted, final = (alpha, alpha) if is_untilted else batch.benchmarked(alpha)
            yield batch, tilted, final


def learned_pseudo_counts(layout: TableLayout, counts: Floats, is_untilted: bool = False) -> Floats:
    """Return α for every cell of `layout`. A node with one state has nothing to learn: α = 1."""
    alpha = np.ones(layout.size)
    for batch, _, final in _learned(layout, counts, is_untilted):
        places = np.array([layout.place[v] for v in batch.nodes])
        alpha[ranges(layout.offsets[places], layout.offsets[places + 1])] = final.ravel()
    return alpha


def shared_uncertainty(
    layout: TableLayout, counts: Floats, is_untilted: bool = False
) -> dict[int, Floats]:
    """Return, by node, how far α moves for one sd of each factor that the table's rows share.

    The factors are independent standard normals, and the axes are (row, state, factor). A table
    has 1 + features × (states − 1) of them, or fewer that approximate those if memory is short.
    Tables of one row, or of one or very many states, are left out.
    """
    found = {}
    for batch, tilted, final in _learned(layout, counts, is_untilted):
        for t, v in enumerate(batch.nodes):
            part = slice(*batch.first_rows[t : t + 2])
            table = batch.counts[part]
            if len(table) > 1 and table.shape[1] <= _MOST_SHARING_STATES:
                most = max(_MOST_LOADINGS // layout.size, _LOADINGS_OF_ANY_TABLE // table.size, 1)
                found[v] = loadings(batch.tilt_designs[t], table, tilted[part], final[part], most)
    return found
