"""The posterior of one node's table."""

import numpy as np
import pandas as pd

from bnlearn_params import markup
from bnlearn_params.arrays import Floats, normalised, read_only
from bnlearn_params.errors import tail_probability
from bnlearn_params.graph.family import Family, title_of
from bnlearn_params.graph.graph import Graph


def beta_interval(a: Floats, b: Floats, level: float) -> tuple[Floats, Floats]:
    """Return central intervals of Beta(a, b). A zero parameter makes a point mass."""
    from scipy.special import betaincinv

    tail = tail_probability(level)
    proper = (a > 0) & (b > 0)
    safe_a, safe_b = np.where(proper, a, 1), np.where(proper, b, 1)
    lower = np.where(proper, betaincinv(safe_a, safe_b, tail), a > 0)
    upper = np.where(proper, betaincinv(safe_a, safe_b, 1 - tail), b == 0)
    return lower, upper


class Dirichlet(Family):
    """One Dirichlet distribution per row of a table, as `FittedNetwork.posterior` returns it.

    Every array has the table's axes: the parents in order, then the node.
    """

    def __init__(self, graph: Graph, v: int, counts: Floats, pseudo: Floats) -> None:
        super().__init__(graph, v)
        self._counts, self._pseudo = counts, pseudo

    @property
    def alpha(self) -> Floats:
        """Counts plus pseudo-counts."""
        return read_only(self._counts + self._pseudo)

    @property
    def mean(self) -> Floats:
        """α / Σα."""
        return normalised(self.alpha)

    @property
    def mode(self) -> Floats:
        """max(α − 1, 0), normalised; the mean where that is all zero."""
        return normalised(np.maximum(self.alpha - 1, 0), self.mean)

    @property
    def variance(self) -> Floats:
        """mean · (1 − mean) / (Σα + 1)."""
        mean = self.mean
        return mean * (1 - mean) / (self.alpha.sum(-1, keepdims=True) + 1)  # type: ignore[no-any-return]

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return (lower, upper): each cell's central interval, from its Beta marginal."""
        alpha = self.alpha
        return beta_interval(alpha, alpha.sum(-1, keepdims=True) - alpha, level)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return one row per cell, with `probability`, `std`, `lower` and `upper`."""
        index = self._graph.product_index([*self._graph.parents[self._v], self._v])
        columns = np.stack([self.mean, np.sqrt(self.variance), *self.interval(level)], axis=-1)
        return pd.DataFrame(columns.reshape(-1, 4), index, ["probability", "std", "lower", "upper"])

    def __repr__(self) -> str:
        return (
            f"Posterior of {title_of(self._graph, self._v)}, with 95% intervals\n{self.to_frame()}"
        )

    def _repr_html_(self) -> str:
        title = f"Posterior of {title_of(self._graph, self._v)}, with 95% intervals"
        return markup.family_table(
            self._graph, self._v, title, self.mean, self._counts, self.interval()
        )
