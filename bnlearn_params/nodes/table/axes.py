"""Standard axes for rows of probabilities under a Dirichlet posterior.

The roots u = √θ of a row lie on the unit sphere, where one case has the information 4 in every
direction. A Dirichlet whose concentrations total T has the covariance (diag θ − θθᵀ) / (T + 1). So

    x = 2 √(T + 1) · E (√θ − u)

has the covariance I, for any orthonormal basis E of the plane that touches the sphere at u.

The basis here is that of stick-breaking. Axis i moves probability between state i and the states
after it. With the mass `after` state i, and `rest` = θ_i + `after`, its components are

    0 before i,      √(after / rest) at i,      −u_j u_i / √(after · rest) at each later j.

Under the Dirichlet, the shares θ_i / rest are independent Betas, one for each axis, which is how
`draws` gives each axis a variance of its own. The last state's axis is dead.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints
from bnlearn_params.nodes.axes import SMALL_STEP, Axes, Blocks
from bnlearn_params.nodes.statistics import S
from bnlearn_params.nodes.table.layout import RowLayout

_TINY = 1e-300
_LEAST_TOTAL = 0.01
"""The concentration of a row whose variance comes out as more than any probability can have."""


def effective_totals(totals: Floats, variances: Floats) -> Floats:
    """Return the total of the Dirichlet that has so many times the variance of one with `totals`.

    A Dirichlet's variance is in proportion to 1 / (total + 1).
    """
    wider = np.maximum((totals + 1) / variances - 1, np.minimum(totals, _LEAST_TOTAL))
    return np.where(variances == 1, totals, wider)


def _sums_after(values: Floats) -> Floats:
    """Return for each state the sum over the later ones."""
    sums = np.zeros_like(values)
    np.cumsum(values[..., :0:-1], axis=-1, out=sums[..., -2::-1])
    return sums


def _sums_before(values: Floats) -> Floats:
    return _sums_after(values[..., ::-1])[..., ::-1]


class _Basis(NamedTuple):
    """The basis E of rows that have equally many states. Each field has the axes (row, state).

    Axis i has the component `own[i]` at i, and −`later[i]` · `roots[j]` at each later j.
    """

    cells: Ints
    roots: Floats
    own: Floats
    later: Floats

    def project(self, vectors: Floats) -> Floats:
        """Return E v."""
        return self.own * vectors - self.later * _sums_after(self.roots * vectors)

    def expand(self, x: Floats) -> Floats:
        """Return Eᵀ x."""
        return self.own * x - self.roots * _sums_before(self.later * x)

    def of_rows(self, rows: Ints) -> "_Basis":
        return _Basis(self.cells[rows], self.roots[rows], self.own[rows], self.later[rows])


class RowAxes(Axes[S]):
    """The standard axes of rows with the means `theta`.

    Parameters
    ----------
    concentration_of
        Gives the counts plus the pseudo-counts of any statistics, laid out as θ is.
    is_fixed
        Marks the cells of rows that have no uncertainty.
    """

    def __init__(
        self,
        layout: RowLayout,
        concentration_of: Callable[[S], Floats],
        statistics: S,
        theta: Floats,
        is_fixed: Flags | None = None,
    ) -> None:
        self.layout, self.concentration_of, self.centre = layout, concentration_of, theta
        self.totals = self.cases = self._totals_of(statistics)
        self.scales: Floats = 2 * np.sqrt(self.totals + 1)
        self.roots = np.sqrt(theta)
        self.after = np.zeros(layout.size)
        for cells in self._cells_by_width():
            self.after[cells] = _sums_after(theta[cells])
        self.is_free = (theta > 0) & (self.after > 0)
        if is_fixed is not None:
            self.is_free &= ~is_fixed
        after = np.where(self.is_free, self.after, 1)
        own = np.where(self.is_free, np.sqrt(after / (theta + after)), 0.0)
        later = own * self.roots / after
        self.bases = [_Basis(c, self.roots[c], own[c], later[c]) for c in self._cells_by_width()]
        # The log-odds of a state against the later ones have the information T θ after / rest.
        self.steps = SMALL_STEP * np.sqrt(self.totals + 1) * self.roots * own

    def _cells_by_width(self) -> Iterator[Ints]:
        layout = self.layout
        for width in np.unique(layout.row_widths[layout.row_widths > 1]):
            yield layout.row_starts[layout.row_widths == width, None] + np.arange(width)

    def _row_sums(self, flat: Floats) -> Floats:
        """Return for each cell the sum of its row."""
        return self.layout.spread(self.layout.row_sums(flat))

    def _totals_of(self, statistics: S) -> Floats:
        return self._row_sums(self.concentration_of(statistics))

    def _by_rows(self, function: Callable[[_Basis, Floats], Floats], flat: Floats) -> Floats:
        result = np.zeros(flat.shape)
        for basis in self.bases:
            result[..., basis.cells] = function(basis, flat[..., basis.cells])
        return result

    # Coordinates

    def _on_sphere(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the step t in the plane, the height √(1 − ‖t‖²), and √θ, which is above t."""
        step = self._by_rows(_Basis.expand, x / self.scales)
        height = np.sqrt(np.maximum(1 - self._row_sums(step**2), 1e-12))
        return step, height, np.maximum(step + height * self.roots, 0)

    def theta_at(self, x: Floats) -> Floats:
        step, _, roots = self._on_sphere(x)
        has_moved = self._row_sums(np.abs(step)) > 0
        return np.where(has_moved, self.layout.normalised(roots**2), self.centre)

    def position(self, theta: Floats) -> Floats:
        return self.scales * self._by_rows(_Basis.project, np.sqrt(theta) - self.roots)

    def along(self, gradient: Floats, x: Floats | None = None) -> Floats:
        if x is None:
            return self._by_rows(_Basis.project, 2 * self.roots * gradient) / self.scales
        step, height, roots = self._on_sphere(x)
        norm = self._row_sums(roots**2)
        by_root = 2 * roots / norm * (gradient - self._row_sums(gradient * roots**2) / norm)
        by_step = by_root - step / height * self._row_sums(by_root * self.roots)
        return self._by_rows(_Basis.project, by_step) / self.scales

    def loadings(self, part: slice, by_factor: Floats, totals: Floats) -> Floats:
        """Return how far some factors shift the score of the table whose cells are `part`.

        Each moves the pseudo-counts as `by_factor` says, which has the axes (row, state, factor).
        The result has (row, axis, factor). `totals` has the effective total of each cell's row.
        """
        rows, states, _ = by_factor.shape
        [whole] = (basis for basis in self.bases if basis.cells.shape[1] == states)
        basis = whole.of_rows(whole.cells[:, 0].searchsorted(part.start) + np.arange(rows))
        # The covariance allows for the 1 in a Dirichlet's variance, which holds no mean back.
        scales = (self.roots * self.scales)[part] / 2 * totals / (totals + 1)
        divisors = np.where(scales > 0, scales, np.inf).reshape(rows, states)
        return np.moveaxis(basis.project(np.moveaxis(by_factor, 2, 0) / divisors), 0, 2)

    # Information and variances

    def information(self, statistics: S) -> Floats:
        """The 1 that a Dirichlet's variance has beside its total counts as a part of the prior."""
        return ((self._totals_of(statistics) + 1) / (self.totals + 1))[:, None, None]

    def prior_variance(self, nothing: S) -> Floats:
        """Count each pseudo-count as a case of its state, whose squared score is added.

        The cases of a survey add theirs likewise. A state that never occurred has only this term,
        and so keeps the variance that its pseudo-count gives it.
        """
        alpha, squares = self.concentration_of(nothing), np.zeros(self.layout.size)
        by_root = alpha / np.where(self.centre > 0, self.centre, np.inf)
        for cells, _, own, later in self.bases:
            squares[cells] = own**2 * by_root[cells] + later**2 * _sums_after(alpha[cells])
        return ((squares + 1) / (self.totals + 1))[:, None, None]

    def row_means(self, by_axis: Floats) -> Floats:
        """Return for each cell the mean over its row's free axes, or 1 if it has none."""
        count = self._row_sums(self.is_free.astype(np.float64))
        return np.where(count > 0, self._row_sums(by_axis * self.is_free) / np.maximum(count, 1), 1)

    def for_parameters(self, by_axis: Floats) -> Floats:
        """All cells of a row share its axes."""
        return self.row_means(by_axis) * (self._row_sums(self.is_free * 1.0) > 0)

    def cell_variances(self, variances: Floats, is_dense: Flags, blocks: Blocks) -> Floats:
        """Return the variance of each cell, over the one that it has if x has the covariance I.

        Only in rows with an axis that `is_dense` does that differ from cell to cell.
        """
        result = self.row_means(variances)
        for whole in self.bases:
            basis = whole.of_rows(np.flatnonzero(is_dense[whole.cells].any(axis=1)))
            if len(basis.cells):
                # Axes: (cell, row, axis).
                gradients = basis.project(np.eye(basis.cells.shape[1])[:, None])
                actual = np.einsum("cri,rij,crj->rc", gradients, blocks(basis.cells), gradients)
                plain = (gradients**2).sum(2).T
                result[basis.cells] = np.divide(actual, plain, np.ones_like(plain), where=plain > 0)
        return result

    def draws(self, x: Floats, variances: Floats, random: np.random.Generator) -> Floats:
        """Break each row's stick by Betas of the right variance, which are joined by a copula.

        Each axis gets independent Beta variates, which are then put in the rank order of its x.
        That is the Gaussian copula, with no need for the Beta's slow quantile function.
        """
        free, totals = self.is_free, effective_totals(self.totals, variances)
        sides = (np.maximum(totals * side, 1e-290)[free] for side in (self.centre, self.after))
        own, later = (log_gammas(side, random, (len(x), len(side))) for side in sides)
        return self.from_log_odds(in_rank_order(own - later, x[:, free]))

    def log_odds(self, thetas: Floats) -> Floats:
        """Return those of each state against the later ones, with the axes (draw, free axis)."""
        after = self._by_rows(lambda basis, own: _sums_after(own), thetas)
        return np.log(np.maximum(thetas, _TINY) / np.maximum(after, _TINY))[:, self.is_free]

    def from_log_odds(self, log_odds: Floats) -> Floats:
        """Undo `log_odds`, by breaking each row's stick."""
        from scipy.special import expit

        # A dead axis gives its state all of the stick that is left, or else none of it.
        logits = np.tile(np.where(self.after > 0, -np.inf, np.inf), (len(log_odds), 1))
        logits[:, self.is_free] = log_odds
        thetas = np.ones(logits.shape)
        for cells, *_ in self.bases:
            shares, remainders = expit(logits[:, cells]), expit(-logits[:, cells])
            shares[..., 1:] *= remainders.cumprod(-1)[..., :-1]
            thetas[:, cells] = shares
        return np.where(self._row_sums(self.is_free.astype(np.float64)) > 0, thetas, self.centre)


def in_rank_order(values: Floats, like: Floats) -> Floats:
    """Rearrange each column of `values`, so that it has the ranks of that column of `like`."""
    # Sorting is much faster along the last axis.
    result, order = np.empty(like.T.shape), np.ascontiguousarray(like.T).argsort(axis=1)
    np.put_along_axis(result, order, np.sort(np.ascontiguousarray(values.T), axis=1), axis=1)
    return result.T


def log_gammas(shapes: Floats, random: np.random.Generator, size: tuple[int, int]) -> Floats:
    """Return the logarithms of Gamma variates, which for a tiny shape would themselves underflow.

    Gamma(a) is Gamma(a + 1) · U^(1/a) for a uniform U, whose −log is a standard exponential.
    """
    log_powers = -random.standard_exponential(size) / np.maximum(shapes, 1e-290)
    logs: Floats = np.log(random.standard_gamma(shapes + 1, size)) + log_powers
    return logs
