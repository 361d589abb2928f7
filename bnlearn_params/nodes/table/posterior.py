"""What the posteriors of one node's table have in common, whether from a fit or from draws."""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd

from bnlearn_params import markup
from bnlearn_params.arrays import Floats
from bnlearn_params.graph.family import Family, title_of


class TablePosterior(Family, ABC):
    """Shows each cell's mean, variance and interval as a frame, as text and as HTML."""

    _intervals_name = "intervals"
    _counts: Floats | None = None
    """The cases behind each cell, where those are known."""

    @property
    @abstractmethod
    def mean(self) -> Floats:
        """The posterior mean of each cell."""

    @property
    @abstractmethod
    def variance(self) -> Floats:
        """The posterior variance of each cell."""

    @abstractmethod
    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Return the lower and the upper end of each cell's central interval."""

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
        return f"Posterior of {title_of(self._graph, self._v)}, with 95% {self._intervals_name}"

    def __repr__(self) -> str:
        return f"{self._caption()}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        title, interval = self._caption(), self.interval()
        return markup.family_table(
            self._graph, self._v, title, self.mean, counts=self._counts, interval=interval
        )
