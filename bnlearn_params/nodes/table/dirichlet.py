"""The posterior of one node's table, as users see it."""

import numpy as np

from bnlearn_params.arrays import Floats, normalised, read_only
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.freedom import Freedom, tails
from bnlearn_params.nodes.table.posterior import TablePosterior


def beta_interval(
    a: Floats, b: Floats, level: float, freedom: Freedom = None
) -> tuple[Floats, Floats]:
    """Return the lower and upper ends of central intervals of Beta(a, b).

    a = 0 is taken as a point mass at 0, and b = 0 as one at 1.
    """
    from scipy.special import betaincinv

    tail = tails(level, freedom)
    is_proper = (a > 0) & (b > 0)
    safe_a, safe_b = np.where(is_proper, a, 1), np.where(is_proper, b, 1)
    lower = np.where(is_proper, betaincinv(safe_a, safe_b, tail), a > 0)
    upper = np.where(is_proper, betaincinv(safe_a, safe_b, 1 - tail), b == 0)
    return lower, upper


class Dirichlet(TablePosterior):
    """The posterior of a table: one Dirichlet distribution for each row.

    `FittedNetwork.posterior` returns this for a table with no constraints. Every array has the
    table's axes: the parents in order, then the node. With missing values or a `Survey`, the
    posterior is not exactly a Dirichlet, and this approximates it. Each row of `alpha` then sums to
    the row's effective sample size. Each cell's variance and interval come from a Beta distribution
    that is matched to that cell, so they may differ from those that `alpha` implies.

    Attributes
    ----------
    node, parents, states
        The node's name, its parents in order, and its states.
    alpha, mean, mode, variance : ndarray
        Each cell's concentration, and the summaries that follow from it.

    Examples
    --------
    Three heads and one tail, with one pseudo-count for each side:

    >>> import bnlearn_params as bp
    >>> tosses = {"coin": ["heads", "heads", "heads", "tails"]}
    >>> posterior = bp.fit("[coin]", tosses, prior=bp.priors.Symmetric(1)).posterior("coin")
    >>> posterior.alpha
    array([4., 2.])
    >>> posterior.to_frame().round(2)
           probability   std  lower  upper
    coin
    heads         0.67  0.18   0.28   0.95
    tails         0.33  0.18   0.05   0.72
    """

    def __init__(
        self,
        graph: Graph,
        v: int,
        counts: Floats,
        alpha: Floats,
        *,
        cell_totals: Floats | None = None,
        freedom: Freedom = None,
    ) -> None:
        super().__init__(graph, v)
        self._counts, self._alpha, self._freedom = counts, alpha, freedom
        self._totals = alpha.sum(-1, keepdims=True) if cell_totals is None else cell_totals

    @property
    def alpha(self) -> Floats:
        """The concentration α of each cell: for complete data, its count plus its pseudo-count."""
        return read_only(self._alpha)

    @property
    def mean(self) -> Floats:
        """The posterior mean of each cell, α / Σα, where the sum is over its row."""
        return normalised(self.alpha)

    @property
    def mode(self) -> Floats:
        """The posterior mode: max(α − 1, 0), normalised, or the mean where that is all zero."""
        return normalised(np.maximum(self.alpha - 1, 0), self.mean)

    @property
    def variance(self) -> Floats:
        """The posterior variance of each cell: for complete data mean · (1 − mean) / (Σα + 1)."""
        mean = self.mean
        return mean * (1 - mean) / (self._totals + 1)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return each cell's central credible interval, from its marginal Beta(α, Σα − α).

        Parameters
        ----------
        level : float, default 0.95
            The posterior probability within the interval.

        Returns
        -------
        lower, upper : ndarray
            The ends of the intervals, each in the shape of the table.
        """
        alpha = self.mean * self._totals
        return beta_interval(alpha, self._totals - alpha, level, self._freedom)

    to_frame = TablePosterior.to_frame  # a released class lists its public methods itself
