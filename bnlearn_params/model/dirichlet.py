"""The posterior of one node's table."""

import numpy as np
import pandas as pd

from bnlearn_params.errors import BayesNetError, real_number
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure
from bnlearn_params.model import html
from bnlearn_params.model.family import Family, read_only


def tail_probability(level: float) -> float:
    """Return the probability on each side of a central interval."""
    if not 0 < real_number("level", level, 1) < 1:
        raise BayesNetError(f"level must lie between 0 and 1, such as 0.95; found {level}.")
    return (1 - level) / 2


def beta_interval(a: Floats, b: Floats, level: float) -> tuple[Floats, Floats]:
    """Return central intervals of Beta(a, b). A zero parameter makes a point mass."""
    from scipy.special import betaincinv

    tail = tail_probability(level)
    proper = (a > 0) & (b > 0)
    safe_a, safe_b = np.where(proper, a, 1), np.where(proper, b, 1)
    lower = np.where(proper, betaincinv(safe_a, safe_b, tail), a > 0)
    upper = np.where(proper, betaincinv(safe_a, safe_b, 1 - tail), b == 0)
    return lower, upper


def _scaled(values: Floats, fallback: Floats | float) -> Floats:
    totals = values.sum(-1, keepdims=True)
    return np.where(totals > 0, values / np.where(totals > 0, totals, 1), fallback)


class Dirichlet(Family):
    """One Dirichlet distribution per row of a table, as `FittedNetwork.posterior` returns it.

    Every array has the table's axes: the parents in order, then the node.
    """

    def __init__(self, structure: Structure, v: int, counts: Floats, pseudo: Floats) -> None:
        super().__init__(structure, v)
        self._counts, self._pseudo = counts, pseudo

    @property
    def alpha(self) -> Floats:
        """Counts plus pseudo-counts."""
        return read_only(self._counts + self._pseudo)

    @property
    def mean(self) -> Floats:
        """α / Σα."""
        return _scaled(self.alpha, 1 / len(self.states))

    @property
    def mode(self) -> Floats:
        """max(α − 1, 0), normalised; the mean where that is all zero."""
        return _scaled(np.maximum(self.alpha - 1, 0), self.mean)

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
        index = self._structure._product_index(self._structure._layout.families[self._v])
        columns = np.stack([self.mean, np.sqrt(self.variance), *self.interval(level)], axis=-1)
        return pd.DataFrame(columns.reshape(-1, 4), index, ["probability", "std", "lower", "upper"])

    def __repr__(self) -> str:
        return f"Posterior of {self._title()}, with 95% intervals\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        title = f"Posterior of {self._title()}, with 95% intervals"
        return html.family_table(self, title, self.mean, self._counts, self.interval())
