"""The posterior of one node's table where it is known through draws, as users see it."""

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.freedom import drawn_bounds
from bnlearn_params.nodes.table.posterior import TablePosterior


class DrawnTable(TablePosterior):
    """The posterior of a table, summarised from draws, as `PosteriorDraws.posterior` returns it.

    It reads like a fit's `Dirichlet`, but assumes no form, so it has no `alpha` and no `mode`.
    Every array has the table's axes: the parents in order, then the node.

    Attributes
    ----------
    node, parents, states
        The node's name, its parents in order, and its states.
    mean, variance : ndarray
        Those of each cell, over the draws of all chains.
    """

    _intervals_name = "credible intervals"

    def __init__(self, graph: Graph, v: int, draws: Floats) -> None:
        super().__init__(graph, v)
        self._draws = draws.reshape(len(draws), *graph.table_shape(v))

    @property
    def mean(self) -> Floats:
        """The posterior mean of each cell."""
        return np.asarray(self._draws.mean(0))

    @property
    def variance(self) -> Floats:
        """The posterior variance of each cell."""
        return np.asarray(self._draws.var(0))

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return each cell's central credible interval, from the quantiles of its draws.

        Parameters
        ----------
        level : float, default 0.95
            The posterior probability within the interval.

        Returns
        -------
        lower, upper : ndarray
            The ends of the intervals, each in the shape of the table.
        """
        lower, upper = drawn_bounds(self._draws, level, None)
        return lower, upper
