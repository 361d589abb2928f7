"""The three kinds of prior that `priors.Hierarchical` mixes for one row of a table.

Counts n have the axes (row, state), and guesses m the axes (guess, row, state). A kind has a few
components, and gives for each, in arrays that broadcast to (guess, component, row):

- `log_likelihood`: the marginal likelihood of the row's counts;
- `sizes`: Σα, and `squares`: Σ(n + α)², which give the posterior's spread.

`pull(shares)` returns Σ shares · α over guesses and components.
"""

import numpy as np

from bnlearn_params.arrays import Floats

_STRENGTHS = np.geomspace(0.03, 500, 9)
# The prior on log s is Student's t, with these (centre, scale) for each kind of guess.
_ROOT_STRENGTH = 1.5, 0.7
_UNIFORM_STRENGTH = 0.5, 0.5
_OTHER_STRENGTH = 2.0, 1.3
_FREEDOM = 3.0

_PEAKS, _FLOORS = (grid.ravel() for grid in np.meshgrid([18.0, 70.0, 270.0], [3.0, 10.0, 30.0]))
# One more, whose floor is next to nothing, is for tables that are functions of the parents.
_PEAKS, _FLOORS = np.append(_PEAKS, 10.0), np.append(_FLOORS, 0.003)
_SLABS = np.array([3.0, 20.0])

# Prior weights against those of a guess's smooth components, which sum to 1.
_UNIFORM_PEAKED_WEIGHT = 1.0
_OTHER_PEAKED_WEIGHT = 0.15
_CERTAIN_WEIGHT = 0.2
_SLAB_WEIGHTS = 0.2, 0.5


def _log_rising(base: Floats, steps: Floats | float) -> Floats:
    """Return log Γ(base + steps) − log Γ(base)."""
    from scipy.special import gammaln

    return gammaln(base + steps) - gammaln(base)  # type: ignore[no-any-return]


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...x,...x->...", a, b)  # type: ignore[no-any-return]


class Smooth:
    """Dirichlet(s·m): the row is near the guess, as near as the strength s says."""

    def __init__(self, counts: Floats, means: Floats) -> None:
        self.means, self.sizes, seen = means, _STRENGTHS[:, None], counts > 0
        terms = np.zeros((len(means), len(_STRENGTHS), *counts.shape))
        terms[:, :, seen] = _log_rising(self.sizes * means[:, None, seen], counts[seen])
        self.log_likelihood = np.einsum("gcrx->gcr", terms) - _log_rising(self.sizes, counts.sum(1))
        cross, own = _dot(means, counts)[:, None], _dot(means, means)[:, None]
        self.squares = _dot(counts, counts) + self.sizes * (2 * cross + self.sizes * own)

    def pull(self, shares: Floats) -> Floats:
        return np.einsum("gr,grx->rx", (shares * self.sizes).sum(1), self.means)  # type: ignore[no-any-return]

    @staticmethod
    def prior(guesses: int, states: int) -> Floats:
        shapes = np.full((guesses, 2), _OTHER_STRENGTH)
        root = _ROOT_STRENGTH[0] + np.log(states / 2) / 2, _ROOT_STRENGTH[1]
        shapes[0] = root if guesses == 1 else _UNIFORM_STRENGTH
        distance = (np.log(_STRENGTHS) - shapes[:, :1]) / shapes[:, 1:]
        density = (1 + distance**2 / _FREEDOM) ** (-(_FREEDOM + 1) / 2)
        return density / density.sum(1, keepdims=True)  # type: ignore[no-any-return]


class Peaked:
    """One state, drawn from the guess, has a large pseudo-count on top of an even floor.

    Rows that differ in their likeliest state can so share how likely that state is.
    """

    def __init__(self, counts: Floats, means: Floats) -> None:
        self.means, self.sizes = means, (_PEAKS + _FLOORS)[:, None]
        self.peaks, self.floors = _PEAKS[:, None], _FLOORS[:, None] / counts.shape[1]
        flat = _log_rising(self.floors[..., None], counts)
        gains = _log_rising((self.floors + self.peaks)[..., None], counts) - flat
        best = gains.max(-1)
        self.favour = np.exp(gains - best[..., None])  # for each place of the peak
        self.favour_sums = _dot(means[:, None], self.favour)
        base = flat.sum(-1) + best - _log_rising(self.sizes, counts.sum(1))
        self.log_likelihood = base + np.log(self.favour_sums)
        floored = counts + self.floors[..., None]
        at_peak = _dot(means[:, None], self.favour * floored) / self.favour_sums
        self.squares = _dot(floored, floored) + self.peaks * (2 * at_peak + self.peaks)

    def pull(self, shares: Floats) -> Floats:
        peaks = np.einsum("gcr,crx->grx", shares * self.peaks / self.favour_sums, self.favour)
        return (peaks * self.means).sum(0) + (shares * self.floors).sum((0, 1))[:, None]  # type: ignore[no-any-return]

    @staticmethod
    def prior(guesses: int, states: int) -> Floats:
        weights = np.full((guesses, len(_PEAKS)), _OTHER_PEAKED_WEIGHT / len(_PEAKS))
        weights[0] = _UNIFORM_PEAKED_WEIGHT / len(_PEAKS)
        weights[:, -1] = _CERTAIN_WEIGHT * (guesses > 1)
        return weights


class Sparse:
    """Only some states can occur, each with the same pseudo-count (Friedman and Singer 1999).

    Their number k is uniform, and is summed out. The guess plays no part.
    """

    def __init__(self, counts: Floats, means: Floats) -> None:
        states, totals, seen = counts.shape[1], counts.sum(1), (counts > 0).sum(1)
        k, slabs = np.arange(1.0, states + 1)[:, None, None], _SLABS[:, None]
        # The chance that k states drawn at random include all that were seen.
        covered = _log_rising(np.maximum(k - seen, 0) + 1, seen) - _log_rising(
            states + 1.0 - seen, seen
        )
        logs = np.where(k >= seen, covered - _log_rising(k * slabs, totals), -np.inf)
        best = logs.max(0)
        weights = np.exp(logs - best)
        on_seen = _log_rising(slabs[..., None], counts).sum(-1)
        self.log_likelihood = on_seen + best + np.log(weights.mean(0))
        shares = weights * (totals + 1) / (totals + k * slabs)
        spare = slabs * (shares * (k - seen)).sum(0) / shares.sum(0)
        unseen = spare / np.maximum(states - seen, 1)
        self.alpha = np.where(counts > 0, slabs[..., None], unseen[..., None])
        self.sizes = slabs * seen + spare
        self.squares = _dot(counts + self.alpha, counts + self.alpha)

    def pull(self, shares: Floats) -> Floats:
        return np.einsum("cr,crx->rx", shares.sum(0), self.alpha)  # type: ignore[no-any-return]

    @staticmethod
    def prior(guesses: int, states: int) -> Floats:
        weights = np.zeros((guesses, len(_SLABS)))
        weights[0] = _SLAB_WEIGHTS if guesses > 1 else 0  # a root's state that cannot occur is rare
        return weights


KINDS = Smooth, Peaked, Sparse
