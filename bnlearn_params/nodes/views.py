"""One node's parameters and their posterior, as users see them for any kind."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from bnlearn_params import markup
from bnlearn_params.arrays import Floats, read_only
from bnlearn_params.graph.family import Family, title_of
from bnlearn_params.nodes.estimator import Marginals
from bnlearn_params.nodes.freedom import Freedom
from bnlearn_params.nodes.local_model import AnyModel
from bnlearn_params.nodes.notation import Entry


class CPD(Family):
    """The distribution of a node given its parents, as `Network.cpd` returns it.

    It shows the parameters of the node's kind, where a `CPT` shows a full table.

    Attributes
    ----------
    node, parents, states
        The node's name, its parents in order, and its states.
    parameters : dict
        Its numbers, as `Network` takes them.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> structure = bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", bp.kinds.Gaussian()))
    >>> line = {"intercept": 1, "coefficients": {"x": 2}, "sd": 0.5}
    >>> network = bp.Network(structure, {"x": {"intercept": 0, "sd": 1}, "y": line})
    >>> float(network.cpd("y").parameters["coefficients"]["x"])
    2.0
    """

    def __init__(self, model: AnyModel, v: int, theta: Floats) -> None:
        super().__init__(model.graph, v)
        self._notation = model.notation(v)
        self._values = read_only(theta[model.part(v)])

    @property
    def parameters(self) -> Entry:
        """The node's entry in the arguments of `Network`."""
        return self._notation.entry(self._values)

    def to_frame(self) -> pd.DataFrame:
        """Lay out the parameters under the names of parents and states.

        Returns
        -------
        DataFrame
            A copy, whose rows and columns depend on the node's kind.
        """
        return self._notation.frame(self._values).copy()

    def __repr__(self) -> str:
        return f"{title_of(self._graph, self._v)}: {self._graph.kinds[self._v]}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return markup.frame_table(title_of(self._graph, self._v), self.to_frame())


class RegressionCPD(CPD):
    """The `CPD` of a fitted node with terms, whose frame is a regression table.

    `uncertainty` returns the node's posterior, or under MLE the one that gives its intervals.
    """

    def __init__(
        self,
        model: AnyModel,
        v: int,
        theta: Floats,
        uncertainty: Callable[[], "Posterior"],
        interval: str,
    ) -> None:
        super().__init__(model, v, theta)
        self._uncertainty, self._interval = uncertainty, interval

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return one row for each coefficient, with its standard error and interval.

        Parameters
        ----------
        level : float
            The level of the intervals. They are confidence intervals if the model was fitted with
            ``method="mle"``, and credible intervals otherwise.

        Returns
        -------
        DataFrame
            With the columns `estimate`, `std_error`, `lower` and `upper`.
        """
        posterior, frame = self._uncertainty(), super().to_frame()
        marginals = posterior._marginals  # noqa: SLF001
        is_classical = self._interval == "confidence" and marginals.scale is not None
        frame["std_error"] = marginals.scale if is_classical else marginals.std
        frame[["lower", "upper"]] = posterior.to_frame(level)[["lower", "upper"]].to_numpy()
        frame.attrs["interval"] = self._interval
        return frame


class Posterior(Family):
    """The posterior of each parameter of a node, as `FittedNetwork.posterior` returns it.

    Its numbers come in the form of `CPD.parameters`. A plain table has a `Dirichlet` instead.

    Attributes
    ----------
    node, parents, states
        The node's name, its parents in order, and its states.
    mean, variance : dict
        Those of each parameter on its own.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> structure = bp.Structure("[height]", kinds={"height": bp.kinds.Gaussian()})
    >>> model = bp.fit(structure, pd.DataFrame({"height": [160.0, 170.0, 180.0] * 10}))
    >>> lower, upper = model.posterior("height").interval(0.9)
    >>> round(float(lower["intercept"])), round(float(upper["intercept"]))
    (167, 173)
    """

    def __init__(
        self, model: AnyModel, v: int, marginals: Marginals, freedom: Freedom = None
    ) -> None:
        super().__init__(model.graph, v)
        self._notation = model.notation(v)
        self._part = model.part(v)
        self._marginals, self._freedom = marginals, freedom

    def _entry(self, values: Floats) -> Entry:
        return self._notation.entry(values[self._part])

    @property
    def mean(self) -> Entry:
        """Each parameter's posterior mean."""
        return self._entry(read_only(self._marginals.mean))

    @property
    def variance(self) -> Entry:
        """Each parameter's posterior variance."""
        return self._entry(self._marginals.std**2)

    def _bounds(self, level: float) -> Floats:
        return self._marginals.bounds(level, self._freedom)

    def interval(self, level: float = 0.95) -> tuple[Entry, Entry]:
        """Return each parameter's central credible interval.

        Parameters
        ----------
        level : float
            The posterior probability that the interval holds.

        Returns
        -------
        lower, upper : dict
            Each in the form of `CPD.parameters`.
        """
        lower, upper = self._bounds(level)
        return self._entry(lower), self._entry(upper)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Summarise the posterior in one row for each parameter.

        Parameters
        ----------
        level : float
            The posterior probability between `lower` and `upper`.

        Returns
        -------
        DataFrame
            With the columns `mean`, `std`, `lower` and `upper`.
        """
        columns = np.column_stack([self._marginals.mean, self._marginals.std, *self._bounds(level)])
        names = ["mean", "std", "lower", "upper"]
        return pd.DataFrame(columns[self._part], self._notation.labels(), names)

    def _caption(self) -> str:
        return f"Posterior of {title_of(self._graph, self._v)}, with 95% intervals"

    def __repr__(self) -> str:
        return f"{self._caption()}\n{self.to_frame()}"

    def _repr_html_(self) -> str:
        return markup.frame_table(self._caption(), self.to_frame())
