"""Settling the origin and the unit of each hidden number, as factor analysis does.

A hidden number can be shifted and rescaled, and its children's intercepts and slopes make up for
that. Left free, those two directions would count in AIC and BIC, blur the slopes' intervals, and
let EM drift along them. From few sequences the likelihood would even rise without bound, as an
ever larger unit shrinks the first step's variance to nothing beside the later steps'.

So its intercept is fixed at 0, over time that of its first step, and its sd at 1. Where it has
discrete parents, whose states each have their own, an observed child serves as a *marker* instead,
with the intercept 0 and the slope 1. What the user has settled in any way is left alone.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from bnlearn_params.errors import listed
from bnlearn_params.graph.graph import Graph
from bnlearn_params.model.assembly import Assembly
from bnlearn_params.model.estimators import Estimators, FitConfig
from bnlearn_params.model.knowledge import marked_entries
from bnlearn_params.nodes.gaussian.kind import Gaussian
from bnlearn_params.nodes.logistic.kind import Logistic
from bnlearn_params.nodes.regression_kind import features_of

_VALUES = {"intercept": 0.0, "coefficients": 1.0, "sd": 1.0}
_Entry = tuple[int, str]
"""A node, and the name of one of its parameters."""


def with_conventions(estimators: Estimators) -> tuple[Estimators, tuple[str, ...]]:
    """Return estimators that have these values among their fixed entries, and a note on them."""
    assembly, config = estimators.assembly, estimators.config
    graph, entries = assembly.graph, dict(config.fixed_entries)
    numbers = graph.continuous.intersection(config.hidden) if estimators.em_start is None else ()
    chosen = {h: own for h in sorted(numbers) if (own := list(_conventions(estimators, h)))}
    if not chosen:
        return estimators, ()
    given = np.ones(assembly.size) if estimators.given is None else estimators.given.copy()
    for v, name in (entry for own in chosen.values() for entry in own):
        given[marked_entries(assembly, ((v, (name,)),))] = _VALUES[name]
        for u in assembly.sharers_of(v):
            entries[u] = tuple(x for x in _VALUES if x == name or x in entries.get(u, ()))
    config = replace(config, fixed_entries=tuple(sorted(entries.items())))
    first = next(iter(chosen.values()))
    values = " and ".join(f"the {x} of {graph.name(v)} at {_VALUES[x]:g}" for v, x in first)
    note = (
        f"No data can tell the origin or the unit of the hidden "
        f"{listed((graph.nodes[h] for h in chosen), 4)}. A convention fixes {values}"
        + (", and likewise for the rest." if len(chosen) > 1 else ".")
    )
    return replace(estimators, config=config, given=given), (note,)


def free_conventions(assembly: Assembly, config: FitConfig, h: int) -> int:
    """Return how many of a hidden number's origin and unit are not settled."""
    return sum(_what_is_free(assembly, config, h))


def _children(assembly: Assembly, h: int) -> list[int]:
    """Return the nodes that read h, in whichever time step, but for h itself."""
    graph = assembly.graph
    return [v for v in graph.families_with([h]) if graph.sources[v] != h]


def _what_is_free(assembly: Assembly, config: FitConfig, h: int) -> tuple[bool, bool]:
    """Return whether no fixed value or tie sets the origin of h, and the same of its unit."""
    graph, entries = assembly.graph, dict(config.fixed_entries)
    selves, children = graph.with_first_steps([h]), _children(assembly, h)

    def places_of_h(v: int) -> list[bool]:
        return [graph.sources[u] == h for u in (*graph.parents[v], v)]

    for v in (*selves, *children):
        is_alike = all(places_of_h(u) == places_of_h(v) for u in assembly.sharers_of(v))
        if v in config.fixed or not is_alike:
            return False, False
    own, theirs = ({x for v in nodes for x in entries.get(v, ())} for nodes in (selves, children))
    is_anchored = not theirs.isdisjoint(["intercept", "thresholds"])
    has_origin = is_anchored or "intercept" in own or not _can_shift(graph, h, children)
    has_unit = "coefficients" in theirs or bool(own - {"intercept"}) or (is_anchored and bool(own))
    return not has_origin, not has_unit


def _can_shift(graph: Graph, h: int, children: list[int]) -> bool:
    """Whether the children's terms can make up for a shift in h, as ("g", h) without g cannot."""
    return all(
        features_of(graph, v).can_shift(k)
        for v in children
        for k, u in enumerate(graph.continuous_parents(v))
        if graph.sources[u] == h
    )


def _conventions(estimators: Estimators, h: int) -> Iterator[_Entry]:
    assembly, config = estimators.assembly, estimators.config
    graph, children = assembly.graph, _children(assembly, h)
    selves = graph.with_first_steps([h])
    are_linear = all(isinstance(graph.kinds[v], Gaussian | Logistic) for v in (h, *children))
    has_prior = not estimators.priors.keys().isdisjoint([*selves, *children])
    if not children or not are_linear or has_prior:
        return
    origin, unit = (selves[-1], "intercept"), (h, "sd")
    if graph.discrete_parents(h):
        observed = (v for v in children if v < graph.width and v not in config.hidden)
        markers = [v for v in observed if v in graph.continuous and graph.parents[v] == [h]]
        if not markers:
            return
        origin, unit = (markers[0], "intercept"), (markers[0], "coefficients")
    yield from compress([origin, unit], _what_is_free(assembly, config, h))
