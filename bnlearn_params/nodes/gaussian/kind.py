"""`kinds.Gaussian`, and the checks on its arguments."""

import math
import numbers
from dataclasses import KW_ONLY, dataclass, fields, replace

from bnlearn_params.errors import StructureError, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.terms import TermsLike, read_terms
from bnlearn_params.graph.transforms import Log, Transform, YeoJohnson
from bnlearn_params.nodes.gaussian.model import GaussianModel
from bnlearn_params.nodes.gaussian.terms_model import TermsModel
from bnlearn_params.nodes.regression_kind import RegressionKind


@dataclass(frozen=True, repr=False)
class Gaussian(RegressionKind):
    """A continuous node that follows a linear regression on its parents, with normal errors.

    By default there is a separate regression on the continuous parents, with its own residual
    standard deviation, for each combination of states of the discrete parents. Where cases are
    few, the default prior shrinks these regressions toward one in which the parents' effects add.

    The parameters are `{"intercept": array, "coefficients": {parent: array}, "sd": array}`. Each
    array has one axis for each discrete parent.

    Parameters
    ----------
    transform : {"log", "yeo-johnson"}, optional
        Model the transformed values as normal. The node's parameters refer to those values, and
        so do the coefficients that its children have for it. Data, evidence, answers and
        likelihoods stay in the column's original units.
    terms : list or "additive", optional
        Fit a single regression on these terms, with one residual standard deviation. A term is a
        parent, or a tuple of parents for their interaction, of which at most one is continuous.
        Every parent must be in some term. "additive" means a main effect for each parent.
        The coefficients are then keyed by term. Discrete parents have treatment coding, with the
        first state as the reference level.
    power : float, optional
        The parameter λ of the Yeo–Johnson transform. By default it is estimated from the node's
        column, and can be read from ``model.structure.kind(node).power``.
    span : pair of float, optional
        The smallest and the largest training value, which are recorded when `power` is estimated.
        Give them yourself only with a `power` below 0 or above 2. Such a transform is bounded on
        one side, so it is extended beyond this range to cover the whole normal distribution.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> structure = bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", bp.kinds.Gaussian()))
    >>> cases = pd.DataFrame({"x": [0.0, 0.0, 1.0, 1.0], "y": [0.0, 2.0, 3.0, 5.0]})
    >>> bp.fit(structure, cases, method="mle").cpd("y").to_frame().round(2).values.tolist()
    [[1.0, 3.0, 1.0]]

    On the log scale, the median is the geometric mean:

    >>> costs = bp.Structure("[cost]", kinds={"cost": bp.kinds.Gaussian(transform="log")})
    >>> model = bp.fit(costs, {"cost": [1.0, 10.0, 100.0]}, method="mle")
    >>> round(bp.query(model, "cost").median())
    10
    """

    transform: str | None = None
    terms: TermsLike = None
    _: KW_ONLY
    power: float | None = None
    span: tuple[float, float] | None = None

    saved_as = "gaussian"
    is_continuous = True

    def __post_init__(self) -> None:
        names = Log.name, YeoJohnson.name
        if self.transform is not None and not (
            isinstance(self.transform, str) and self.transform in names
        ):
            fault = f'transform must be "log", "yeo-johnson" or None, not {shown(self.transform)}.'
            raise StructureError(fault)
        object.__setattr__(self, "terms", read_terms(self.terms))
        if self.power is not None or self.span is not None:
            self._read_power()

    def _read_power(self) -> None:
        if self.transform != YeoJohnson.name or not _is_finite(self.power):
            raise StructureError('power must be a finite number, and is for "yeo-johnson" alone.')
        assert self.power is not None
        object.__setattr__(self, "power", float(self.power))
        if self.span is None and 0 <= self.power <= 2:
            return
        ends = tuple(self.span) if isinstance(self.span, list | tuple) else ()
        if len(ends) != 2 or not all(map(_is_finite, ends)) or ends[0] > ends[1]:
            raise StructureError(
                f"A power of {self.power:g} needs span=(least, greatest), the range of the values "
                f"that it is for; not {shown(self.span)}."
            )
        object.__setattr__(self, "span", tuple(map(float, ends)))

    def __repr__(self) -> str:
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        return f"Gaussian({', '.join(f'{x}={value!r}' for x, value in given if value is not None)})"

    @property
    def scale(self) -> Transform | None:
        if self.power is not None:
            return YeoJohnson(self.power, self.span or (0.0, 0.0))
        return Log() if self.transform == Log.name else None

    def _lacks_power(self) -> bool:
        return self.transform == YeoJohnson.name and self.power is None

    def _with_power(self, scale: YeoJohnson) -> "Gaussian":
        return replace(self, power=scale.power, span=scale.span) if self._lacks_power() else self

    def local_model(self, graph: Graph, v: int) -> GaussianModel | TermsModel:
        return GaussianModel(graph, v) if self.terms is None else TermsModel(graph, v)


def _is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)
