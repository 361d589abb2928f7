"""One node's parameters and their posterior, as users see them for any kind."""

from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params import markup
from bnlearn_params.arrays import Floats, read_only
from bnlearn_params.errors import tail_probability
from bnlearn_params.graph.family import Family, title_of
from bnlearn_params.nodes.local_model import LocalModel, Marginals


class CPD(Family):
    """The distribution of a node given its parents, as `Network.cpd` returns it."""

    def __init__(self, model: LocalModel, v: int, theta: Floats) -> None:
        super().__init__(model.graph, v)
        self._model, self._theta = model, read_only(theta)

    @property
    def parameters(self) -> dict[str, Any]:
        """The node's entry in the arguments of `Network`."""
        return self._model.parameters(self._theta, self._v)

    def to_frame(self) -> pd.DataFrame:
        return self._model.frame(self._theta, self._v).copy()

    def __repr__(self) -> str:
        return f"{title_of(self._graph, self._v)}: {self._graph.kinds[self._v]}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return markup.frame_table(title_of(self._graph, self._v), self.to_frame())


class Posterior(Family):
    """The posterior of each parameter of a node, as `FittedNetwork.posterior` returns it.

    Its numbers come in the form of `CPD.parameters`.
    """

    def __init__(self, model: LocalModel, v: int, marginals: Marginals) -> None:
        super().__init__(model.graph, v)
        self._model, self._marginals = model, marginals

    @property
    def mean(self) -> dict[str, Any]:
        return self._model.parameters(read_only(self._marginals.mean), self._v)

    @property
    def variance(self) -> dict[str, Any]:
        return self._model.parameters(self._marginals.std**2, self._v)

    def _bounds(self, level: float) -> list[Floats]:
        tail = tail_probability(level)
        return [self._marginals.quantile(tail), self._marginals.quantile(1 - tail)]

    def interval(self, level: float = 0.95) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return (lower, upper): each parameter's central interval."""
        lower, upper = (self._model.parameters(bound, self._v) for bound in self._bounds(level))
        return lower, upper

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return one row per parameter, with `mean`, `std`, `lower` and `upper`."""
        columns = np.column_stack([*self._marginals[:2], *self._bounds(level)])
        names = ["mean", "std", "lower", "upper"]
        return pd.DataFrame(columns[self._model.part(self._v)], self._model.labels(self._v), names)

    def _caption(self) -> str:
        return f"Posterior of {title_of(self._graph, self._v)}, with 95% intervals"

    def __repr__(self) -> str:
        return f"{self._caption()}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return markup.frame_table(self._caption(), self.to_frame())
