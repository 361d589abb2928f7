"""The pseudo-counts of `priors.Hierarchical`. `docs/estimators.md` gives the model.

A component is a trend of `row_means` with a spread of rows around it. Arrays have the axes
(row, trend, spread, state), or some of them.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints, normalised, ranges, softmax, spans, starts_of
from bnlearn_params.nodes.table.layout import TableLayout
from bnlearn_params.nodes.table.row_means import Regressions, Shape, Trend

TRENDS = (
    Trend(0.2, 0.05, 0.0, 4.0, weight=2.5),  # rows are near even
    Trend(1.5, 0.05, 0.0, 30.0, weight=1.0),  # rows are alike
    Trend(0.5, 1.2, 0.0, 2.5, weight=1.0),  # parents matter
    Trend(0.5, 6.0, 0.0, 5.0, weight=0.25),  # parents decide
    Trend(0.5, 1.2, 0.75, 20.0, weight=2.0),  # neighbouring states of a parent act alike
)
STRENGTHS = np.array([0.7, 2.0, 6.0, 20.0, 64.0, 256.0])
PEAKS = np.array([[10.0, 0.003], [140.0, 5.0]])
"""One state, drawn from the trend, has the first pseudo-count. All states share the second."""
PEAK_WEIGHT = 0.25
ODD_ROW = 0.2
TEMPERING = 0.8
EVEN_TABLES = 12.0
_MOST_CASES = 1e7
"""Past this, log Γ has lost the digits that tell components apart, and the prior its say."""
_BATCH_CELLS = 2**13


def _log_rising(base: Floats, steps: Floats) -> Floats:
    """Return log Γ(base + steps) − log Γ(base)."""
    from scipy.special import gammaln

    return gammaln(base + steps) - gammaln(base)  # type: ignore[no-any-return]


class _Rows:
    """Some rows, their guesses, and how well each component fits them."""

    def __init__(self, counts: Floats, means: Floats, doubt: Floats) -> None:
        self.counts, self.means, totals = counts, means, counts.sum(1)[:, None, None]
        # Doubt about the mean adds to the variance of the row, as a lower strength would.
        self.strengths = 1 / (1 - (1 - doubt[..., None]) * STRENGTHS / (STRENGTHS + 1)) - 1
        row, state = counts.nonzero()
        terms = _log_rising(
            self.strengths[row] * means[row, :, state, None], counts[row, state, None, None]
        )
        smooth = np.add.reduceat(terms, row.searchsorted(np.arange(len(counts))))
        floors = PEAKS[:, 1:] / counts.shape[1]
        flat = _log_rising(floors, counts[:, None])
        gains = _log_rising(floors + PEAKS[:, :1], counts[:, None]) - flat
        best = gains.max(2)
        self.favour = np.exp(gains - best[..., None])  # (row, peak, its state)
        self.favour_sums = means @ self.favour.swapaxes(1, 2)
        peaked = (flat.sum(2) + best)[:, None] + np.log(self.favour_sums)
        self.sizes = np.concatenate(
            [self.strengths, np.broadcast_to(PEAKS.sum(1), peaked.shape)], axis=2
        )
        logs = np.concatenate([smooth, peaked], axis=2) - _log_rising(self.sizes, totals)
        self.likelihood = np.exp(logs - logs.max((1, 2), keepdims=True))
        odd = ODD_ROW * self.likelihood.mean((1, 2), keepdims=True)
        self.evidence = TEMPERING * np.log((1 - ODD_ROW) * self.likelihood + odd)

    def alpha(self, before: Floats) -> Floats:
        """Return the α at which Dirichlet(n + α) has the mixture's mean, and about its variance."""
        counts, means, cut = self.counts, self.means, len(STRENGTHS)
        weights = before * self.likelihood
        totals = counts.sum(1)[:, None, None] + self.sizes
        # Σ w (n + α) / T, where T = Σ(n + α), is proportional to n + Σ u α / Σ u for u = w / T.
        shares = weights / weights.sum((1, 2), keepdims=True) / totals
        floors, peaks = PEAKS[:, 1] / counts.shape[1], PEAKS[:, 0]
        to_peaks = (shares[..., cut:] * peaks / self.favour_sums) @ self.favour
        pulls = (shares[..., :cut] * self.strengths).sum(2)[..., None] + to_peaks
        alpha = (pulls * means).sum(1) + (shares[..., cut:] @ floors).sum(1)[:, None]
        floored = counts[:, None] + floors[:, None]
        at_peak = means @ (self.favour * floored).swapaxes(1, 2) / self.favour_sums
        cross, own = means @ counts[..., None], (means**2).sum(2)[..., None]
        smooth = (counts**2).sum(1)[:, None, None] + self.strengths * (
            2 * cross + self.strengths * own
        )
        squares = np.concatenate(
            [smooth, (floored**2).sum(2)[:, None] + peaks * (2 * at_peak + peaks)], axis=2
        )
        second_moment = (shares * (squares + totals) / (totals + 1)).sum((1, 2))
        return _widened(counts, alpha / shares.sum((1, 2))[:, None], second_moment)


def _widened(counts: Floats, alpha: Floats, second_moment: Floats) -> Floats:
    """Lower α, at its mean μ, toward the size T at which Σ E[θ²] = 1 − (1 − Σμ²) T / (T + 1)."""
    posterior = counts + alpha
    size = posterior.sum(1)
    variance = second_moment - (posterior**2).sum(1) / size**2
    matched = (1 - second_moment) / np.maximum(variance, 1e-15)
    shrink = np.clip(1 - matched / size, 0, 0.999 * (alpha / posterior).min(1))
    return alpha - shrink[:, None] * posterior  # type: ignore[no-any-return]


def _alpha_of_empty_rows(means: Floats, doubt: Floats, weights: Floats) -> Floats:
    """Do as `_Rows.alpha` does where there are no counts, and the spreads can be summed first."""
    states, smooth, peaked = means.shape[2], *np.split(weights, [len(STRENGTHS)], axis=2)
    height, sizes = PEAKS[:, 0] / PEAKS.sum(1), PEAKS.sum(1)
    pull = smooth.sum(2) + peaked @ height
    mean = np.einsum("rg,rgk->rk", pull, means) + (1 - pull.sum(1))[:, None] / states
    # 1 − Σ E[θ²], under each component
    mixed = (
        smooth
        @ (STRENGTHS / (STRENGTHS + 1))
        * (1 - doubt)
        * (1 - np.einsum("rgk,rgk->rg", means, means))
    )
    mixed = (mixed + peaked @ ((1 - height**2) * (1 - 1 / states) * sizes / (sizes + 1))).sum(1)
    return (  # type: ignore[no-any-return]
        mean * (mixed / np.maximum(1 - np.einsum("rk,rk->r", mean, mean) - mixed, 1e-15))[:, None]
    )


class _Batch:
    """Tables that are regressed together. `evidence` has the axes (table, trend, spread)."""

    def __init__(self, shapes: list[Shape], tables: list[Floats]) -> None:
        self.shapes, self.fits = shapes, Regressions(shapes, tables, TRENDS)
        self.starts, self.counts = starts_of(map(len, tables)), np.concatenate(tables)
        self.is_fitted = np.zeros(len(self.counts), dtype=np.bool_)
        for fitted, start in zip(self.fits.fitted, self.starts, strict=False):
            self.is_fitted[fitted + start] = True
        self.is_occupied: Flags = self.counts.sum(1) > 0
        self.rows_of = functools.lru_cache(1)(self._rows_of)
        self.occupied = self._runs(self.is_occupied)
        self.evidence = np.zeros((len(tables), len(TRENDS), len(STRENGTHS) + len(PEAKS)))
        for number, rows in enumerate(self.occupied):
            owners, firsts = np.unique(self._owners(rows), return_index=True)
            self.evidence[owners] += np.add.reduceat(self.rows_of(number).evidence, firsts)

    def _runs(self, chosen: Flags) -> list[Ints]:
        rows = chosen.nonzero()[0]
        return [
            rows[start:stop]
            for start, stop in spans(len(rows), max(_BATCH_CELLS // self.counts.shape[1], 1))
        ]

    def _owners(self, rows: Ints) -> Ints:
        return self.starts.searchsorted(rows, "right") - 1

    def _guesses(self, rows: Ints, counts: Floats | None) -> tuple[Floats, Floats]:
        parts = zip(
            self.shapes, pairwise(rows.searchsorted(self.starts)), self.starts, strict=False
        )
        features = [shape.features(rows[a:b] - start) for shape, (a, b), start in parts if a < b]
        return self.fits.guesses(self._owners(rows), np.concatenate(features), counts)

    def _rows_of(self, number: int) -> _Rows:
        rows = self.occupied[number]
        return _Rows(
            self.counts[rows], *self._guesses(rows, self.counts[rows] * self.is_fitted[rows, None])
        )

    def alpha(self, prior: Floats) -> Floats:
        """Return α for all rows, given each table's weights of the components."""
        alpha, logs = np.empty_like(self.counts), np.log(prior) + self.evidence
        for number, rows in enumerate(self.occupied):
            own, owners = self.rows_of(number), self._owners(rows)
            alpha[rows] = own.alpha(_with_odd_rows(logs[owners] - own.evidence, prior[owners]))
        weights = _with_odd_rows(logs, prior)
        for rows in self._runs(~self.is_occupied):
            alpha[rows] = _alpha_of_empty_rows(
                *self._guesses(rows, None), weights[self._owners(rows)]
            )
        return alpha


def _with_odd_rows(logs: Floats, prior: Floats) -> Floats:
    usual = softmax(logs.reshape(len(logs), -1)).reshape(logs.shape)
    return (1 - ODD_ROW) * usual + ODD_ROW * prior


def _shared_weights(evidence: Floats) -> Floats:
    """Return each table's prior on the components: the other tables' choice, by a little EM."""
    flat = evidence.reshape(len(evidence), -1)
    even = normalised(
        np.outer(
            [trend.weight for trend in TRENDS],
            np.append(0 * STRENGTHS + 1, 0 * PEAKS[:, 0] + PEAK_WEIGHT),
        ).ravel()
    )
    weights = np.tile(even, (len(flat), 1))
    for _ in range(3):
        chosen = softmax(flat + np.log(weights))
        weights = (np.maximum(chosen.sum(0) - chosen, 0) + EVEN_TABLES * even) / (
            len(flat) - 1 + EVEN_TABLES
        )
    return weights.reshape(evidence.shape)


def _batches(layout: TableLayout, counts: Floats) -> Iterator[tuple[list[int], _Batch]]:
    graph, alike = layout.graph, defaultdict(list)
    for v in (v for v in layout.nodes if graph.cards[v] > 1):
        shape = Shape(
            graph.shape(graph.parents[v]),
            tuple(graph.states(u).is_ordered for u in graph.parents[v]),
        )
        table = counts[layout.part(v)].reshape(-1, graph.cards[v])
        table = table / np.maximum(table.sum(1, keepdims=True) / _MOST_CASES, 1)
        key = graph.cards[v], len(shape.effective), len(table) > 1, len(table).bit_length() // 5
        alike[key].append((v, shape, table))
    for members in alike.values():
        cost = max(table.size * shape.size for _, shape, table in members)
        for start, stop in spans(len(members), max(2**18 // cost, 1)):
            nodes, shapes, tables = map(list, zip(*members[start:stop], strict=True))
            yield nodes, _Batch(shapes, tables)


def learned_pseudo_counts(layout: TableLayout, counts: Floats) -> Floats:
    alpha, batches = np.ones(layout.size), list(_batches(layout, counts))
    for has_parents in (False, True):  # a lone row says little about how rows differ
        chosen = [
            (nodes, batch) for nodes, batch in batches if (batch.starts[1] > 1) == has_parents
        ]
        if not chosen:
            continue
        weights = _shared_weights(np.concatenate([batch.evidence for _, batch in chosen]))
        for (nodes, batch), prior in zip(
            chosen, np.split(weights, starts_of(len(x) for x, _ in chosen)[1:-1]), strict=True
        ):
            places = np.array([layout.place[v] for v in nodes])
            alpha[ranges(layout.offsets[places], layout.offsets[places + 1])] = batch.alpha(
                prior
            ).ravel()
    return alpha
