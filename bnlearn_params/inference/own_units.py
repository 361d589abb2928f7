"""Taking a transformed node's answers back to the units of its column.

The engines give a mixture of normals for z = g(x). Each component becomes the distribution of
x = g⁻¹(z), whose cdf and quantiles follow at once, since g rises. Its mean does not, and is an
integral: in closed form for the logarithm, and otherwise by the trapezoidal rule.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bnlearn_params.arrays import Floats, spans
from bnlearn_params.engines.mixtures import NORMAL, Mixtures
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.transforms import Log, Transform

_STEPS = np.linspace(-9, 9, 289)
"""The rule's points in sds. They reach far, as a steep inverse has its mean in the tail."""
_WEIGHTS = np.exp(-(_STEPS**2) / 2) / np.exp(-(_STEPS**2) / 2).sum()
_COMPONENTS_AT_ONCE = 512


@dataclass(frozen=True)
class TransformedNormal:
    """The `Family` of x, where g(x) is normal. Its parameters are that normal's mean and sd."""

    transform: Transform

    @property
    def name(self) -> str:
        return f"{self.transform.name}-normal"

    def _by_rule(self, reduced: Callable[[Floats], Floats], means: Floats, sds: Floats) -> Floats:
        """Apply a function to x at the rule's points, which have the axes (component, point)."""
        result = np.empty(len(means))
        for part in (slice(*span) for span in spans(len(means), _COMPONENTS_AT_ONCE)):
            with np.errstate(over="ignore", invalid="ignore"):
                z = means[part, None] + sds[part, None] * _STEPS
                result[part] = reduced(self.transform.inverse(z))
        return np.where(np.isnan(result), np.inf, result)

    def mean(self, *parameters: Floats) -> Floats:
        means, sds = parameters
        if isinstance(self.transform, Log):
            return self.transform.inverse(means + sds**2 / 2)
        return self._by_rule(lambda x: x @ _WEIGHTS, means, sds)

    def var(self, *parameters: Floats) -> Floats:
        means, sds = parameters
        if isinstance(self.transform, Log):
            return np.asarray(self.transform.inverse(2 * (means + sds**2)) * -np.expm1(-(sds**2)))
        return self._by_rule(lambda x: (x - (x @ _WEIGHTS)[:, None]) ** 2 @ _WEIGHTS, means, sds)

    def cdf(self, x: Floats, *parameters: Floats) -> Floats:
        z = self.transform.forward(x)
        return NORMAL.cdf(np.where(np.isnan(z) & ~np.isnan(x), -np.inf, z), *parameters)

    def ppf(self, level: Floats, *parameters: Floats) -> Floats:
        return self.transform.inverse(NORMAL.ppf(level, *parameters))

    def logpdf(self, x: Floats, *parameters: Floats) -> Floats:
        z = self.transform.forward(x)
        with np.errstate(invalid="ignore"):
            logs = NORMAL.logpdf(z, *parameters) + self.transform.log_slope(x)
        return np.where(np.isfinite(z) | np.isnan(x), logs, -np.inf)


def in_own_units(graph: Graph, v: int, mixtures: Mixtures) -> Mixtures:
    """Return an engine's answer about node v as the distribution of its column."""
    if v not in graph.transforms:
        return mixtures
    return mixtures.of_family(TransformedNormal(graph.transforms[v]))


def imputed(graph: Graph, v: int, mixtures: Mixtures) -> Floats:
    """Return what fills the gaps of node v, on the engines' scale: the mean in its own units."""
    if v not in graph.transforms:
        return mixtures.imputed()
    return graph.transforms[v].forward(in_own_units(graph, v, mixtures).mean())
