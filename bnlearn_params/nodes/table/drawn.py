"""The posterior of one node's table where it is known through draws, as users see it."""

import numpy as np
import pandas as pd

from bnlearn_params import markup
from bnlearn_params.arrays import Floats
from bnlearn_params.errors import tail_probability
from bnlearn_params.graph.family import Family, title_of
from bnlearn_params.graph.graph import Graph


class DrawnTable(Family):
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

    def __init__(self, graph: Graph, v: int, draws: Floats) -> None:
        super().__init__(graph, v)
        self._draws = draws.reshape(len(draws), *graph.shape([*graph.parents[v], v]))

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
        tail = tail_probability(level)
        lower, upper = np.quantile(self._draws, [tail, 1 - tail], axis=0)
        return lower, upper

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Summarise the posterior of each cell.

        Parameters
        ----------
        level : float, default 0.95
            The posterior probability between `lower` and `upper`.

        Returns
        -------
        DataFrame
            One row per cell, indexed by the states of the parents and of the node. The columns
            are `probability` (the posterior mean), `std`, `lower` and `upper`.
        """
        index = self._graph.product_index([*self._graph.parents[self._v], self._v])
        columns = np.stack([self.mean, np.sqrt(self.variance), *self.interval(level)], axis=-1)
        return pd.DataFrame(columns.reshape(-1, 4), index, ["probability", "std", "lower", "upper"])

    def _caption(self) -> str:
        return f"Posterior of {title_of(self._graph, self._v)}, with 95% credible intervals"

    def __repr__(self) -> str:
        return f"{self._caption()}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        title, interval = self._caption(), self.interval()
        return markup.family_table(self._graph, self._v, title, self.mean, interval=interval)
