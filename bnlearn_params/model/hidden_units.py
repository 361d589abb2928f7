"""Units for a hidden number, from what is fixed of it or of a child.

A default prior and EM's starts take their units from the columns. A hidden number has no column,
and mostly its units are arbitrary, so 0 and 1 serve. But a reading y = a + b h + noise with a fixed
slope b puts h on the scale sd(y) / |b| and, if a is fixed too, around (mean(y) − a) / b. Failing
that, its own sd may be fixed.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.model.assembly import Assembly, Statistics
from bnlearn_params.nodes.columns import centres_and_scales
from bnlearn_params.nodes.gaussian.known import Known
from bnlearn_params.nodes.gaussian.model import RegressionModel
from bnlearn_params.nodes.gaussian.regression import GaussianStatistics

_Units = dict[int, tuple[float, float]]
"""The centre and the scale of some nodes."""


def with_hidden_units(
    assembly: Assembly, available: Statistics, given: Floats, is_fixed: Flags
) -> Statistics:
    """Return the statistics in which each such hidden column has its units, though no cases."""
    graph, units = assembly.graph, _Units()
    children: list[tuple[list[int], Known]] = []
    for k, model in _gaussians(assembly):
        part, columns = assembly.parts[k], available[k].columns
        known = model.known(given[part], is_fixed[part])
        for v in assembly.nodes_of[k]:  # tied nodes pool their columns, and so lend their units
            members = [graph.sources[u] for u in (*graph.continuous_parents(v), v)]
            seen = zip(members, columns.n, *centres_and_scales(columns), strict=True)
            units |= {u: (centre, scale) for u, n, centre, scale in seen if n}
            children.append((members, known))
    # Each round reaches one step further, as from a reading to a level and on to its trend.
    while found := next(filter(None, (_of_a_parent(*child, units) for child in children)), None):
        units |= found
    for (*parents, v), known in children:
        if v not in units and known.sd is not None:
            centre = 0 if parents or known.intercept is None else known.intercept.mean()
            units[v] = centre, known.sd.mean()
    result = list(available)
    for k, model in _gaussians(assembly):
        result[k] = _with_units(available[k], [units.get(graph.sources[u]) for u in model.reals])
    return Statistics(result)


def _gaussians(assembly: Assembly) -> Iterator[tuple[int, RegressionModel]]:
    return ((k, x) for k, x in enumerate(assembly.models) if isinstance(x, RegressionModel))


def _of_a_parent(members: list[int], known: Known, units: _Units) -> _Units:
    """Return the units of one parent that lacks them, if its child has units and fixed slopes."""
    *parents, child = members
    if child not in units or known.slopes is None:
        return {}
    (centre, scale), slopes = units[child], known.slopes.mean(axis=0)
    centre -= slopes @ [units.get(u, (0, 1))[0] for u in parents]
    rest = 0.0 if known.intercept is None else centre - known.intercept.mean()
    for u, slope in zip(parents, slopes, strict=True):
        if u not in units and slope:
            return {u: (rest / slope, scale / abs(slope))}
    return {}


def _with_units(
    statistics: GaussianStatistics, units: list[tuple[float, float] | None]
) -> GaussianStatistics:
    columns = statistics.columns
    mean, scatter = np.array(columns.mean), np.array(columns.scatter)
    for at, own in enumerate(units):
        if own and not columns.n[at]:
            mean[at], scatter[at] = own[0], own[1] ** 2
    return replace(statistics, columns=Moments(columns.n, mean, scatter))
