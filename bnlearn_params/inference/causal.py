"""Interventions: setting nodes by hand with `do`, and the `effect` of that."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.sampling.variates import Seed
from bnlearn_params.engines.solver import Answers
from bnlearn_params.errors import BayesNetError, StructureError, shown, tail_probability
from bnlearn_params.graph.graph import Graph, require_static
from bnlearn_params.graph.kind import Table
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.graph.ties import with_ties
from bnlearn_params.inference.causal_warnings import (
    warn_if_confounded,
    warn_if_extrapolated,
    warn_if_sign_is_assumed,
)
from bnlearn_params.inference.delta_method import difference_bounds, gradients, probabilities_if_set
from bnlearn_params.inference.evidence import (
    Evidence,
    EvidenceLike,
    findings_of,
    finite_number,
    on_scale,
    read_evidence,
)
from bnlearn_params.inference.intervals import for_delta_method, labelled, parameter_draws, reaching
from bnlearn_params.inference.one_case import answers_by_draw
from bnlearn_params.inference.pooling import pooled_case
from bnlearn_params.inference.set_numbers import negligible_sd
from bnlearn_params.inference.surrogate import answers_by_line
from bnlearn_params.inference.unrolling import up_to_last_step
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.mutilation import moved_theta, mutilated
from bnlearn_params.model.network import ByNode
from bnlearn_params.model.posterior import Model, ParameterPosterior, posterior_of
from bnlearn_params.model.uncertainty import Uncertainty
from bnlearn_params.nodes.gaussian.kind import Gaussian

_DRAWS = 2000
_MOST_DRAWN_CELLS = 200
"""Draws are exact, and for tables of up to so many cells they are quick. Otherwise, a discrete
target takes the delta method."""


def _cut(joint: Joint, values: Mapping[int, Label]) -> tuple[Graph, dict[int, Floats]]:
    """Return the graph with some nodes cut from their parents, and the parameters that set them.

    Whatever its kind was, such a node becomes a plain table or Gaussian. So it has parameters of
    its own, and any node that shared its old ones keeps them.
    """
    graph = joint.graph
    require_static(graph)
    names = {graph.nodes[v] for v in values}
    cut = Graph(graph.nodes, (edge for edge in graph.edges if edge[1] not in names))
    cut.declared, cut.kinds = graph.declared, list(graph.kinds)
    entries = {}
    for v, value in values.items():
        if v in graph.continuous:
            kind, number = graph.kinds[v], on_scale(graph, v, finite_number(graph, v, value))
            cut.kinds[v] = replace(kind, terms=None) if isinstance(kind, Gaussian) else Gaussian()
            entries[v] = np.array([number, negligible_sd(joint, v)])
        else:
            cut.kinds[v] = Table()
            entries[v] = np.eye(graph.cards[v])[graph.code(v, value)]
    return with_ties(cut, (set(group).difference(values) for group in graph.ties)), entries


def do(network: Model, values: ByNode) -> Any:
    """Return the model after an intervention: some nodes are cut from their parents, and set.

    Unlike evidence, setting a node says nothing about its causes.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model, which does not change.
    values : mapping
        {node: state}, or {node: number} for a continuous node.

    Returns
    -------
    Network, FittedNetwork or PosteriorDraws
        A model of the same type. A fit, or draws, keep the posteriors of the other nodes.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> bp.query(asia, "smoke", {"lung": "yes"}).round(3).to_dict()
    {'yes': 0.909, 'no': 0.091}
    >>> bp.query(bp.do(asia, {"lung": "yes"}), "smoke").round(3).to_dict()
    {'yes': 0.5, 'no': 0.5}
    """
    if not isinstance(values, Mapping):
        raise BayesNetError(f"do takes {{node: state}}, not {shown(values)}.")
    posterior = posterior_of(network)
    by_position = {posterior.graph.position(node): value for node, value in values.items()}
    return mutilated(posterior, *_cut(posterior.mean, by_position))


def effect(
    model: Model,
    target: Label,
    cause: Label,
    evidence: EvidenceLike = None,
    *,
    level: float = 0.95,
    values: Iterable[Label] | None = None,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Return what setting a cause does to a target, taking the edges to be causal.

    Parameters
    ----------
    model : Network or PosteriorDraws
        The model. A fit, or draws, also give an interval, which for MLE is a confidence interval.
    target : label
        The outcome. Over time, every node is named (node, t), with t from 0.
    cause : label
        The node that is set, as by `do`.
    evidence : mapping, optional
        {node: finding}, as for `query`. It is observed once the cause is set.
    level : float, default 0.95
        The probability of the central interval.
    values : iterable, optional
        The settings to compare. The default is all of the cause's states, so a continuous cause
        needs them.
    seed : int, Generator or None, default 0
        Seeds the draws, where a fit has to make some.

    Returns
    -------
    DataFrame
        By (setting, state of the target): the `probability` under that setting, its `difference`
        from the first setting's, and the `lower` and `upper` bounds of that difference. The bounds
        are NaN for a plain network. A continuous target gives its `mean`, by setting. The sort of
        interval is labelled as by `credible_interval`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> effects = bp.effect(bp.example("asia"), "lung", "smoke", values=["no", "yes"])
    >>> effects.loc[("yes", "yes"), ["probability", "difference"]].round(3).to_dict()
    {'probability': 0.1, 'difference': 0.09}
    """
    tail_probability(level)  # so that a wrong level is refused before any work
    posterior = up_to_last_step(posterior_of(model), [target, cause, *dict(findings_of(evidence))])
    graph = posterior.graph
    v, u = graph.position(target), graph.position(cause)
    case = read_evidence(graph, evidence)
    observed = set(case.roles.nonzero()[0].tolist())
    if u == v or u in observed:
        raise StructureError(
            f"The cause {graph.name(u)} is set, so it cannot be the target or in the evidence."
        )
    settings = _settings(graph, u, values)
    warn_if_confounded(posterior, u, v, observed)
    warn_if_sign_is_assumed(posterior, u, v, observed)
    if posterior.fit:
        warn_if_extrapolated(posterior.fit, u, v, settings, case)
    posterior.warn_if_poor({u, v, *observed})
    contrast = _Contrast(posterior, v, u, settings, case)
    assembly = posterior.mean.assembly
    is_large = not assembly.has_only_tables or assembly.size > _MOST_DRAWN_CELLS
    if posterior.has_uncertainty and (
        uncertainty := for_delta_method(posterior, v, is_preferred=is_large)
    ):
        answers, bounds = contrast.by_delta_method(uncertainty, level)
    else:
        answers, bounds = contrast.by_draws(level, seed)
    differences = answers - answers[0]
    if posterior.interval_name == "confidence":
        bounds = reaching(bounds, differences)
    cells = np.stack([answers, differences, *bounds], axis=-1).reshape(-1, 4)
    index, columns = label_index(settings, graph.nodes[u]), ["difference", "lower", "upper"]
    if v in graph.continuous:
        return labelled(pd.DataFrame(cells, index, ["mean", *columns]), posterior)
    index = pd.MultiIndex.from_product([index, graph.pandas_index(v)])
    return labelled(pd.DataFrame(cells, index, ["probability", *columns]), posterior)


class _Contrast(NamedTuple):
    """A target under each of some settings of a cause, given a case.

    Both methods return the answers by (setting, state), and the bounds of their differences from
    the first setting's, by (lower or upper, setting, state).
    """

    posterior: ParameterPosterior
    target: int
    cause: int
    settings: list[Label]
    case: Evidence

    def _given(self, graph: Graph, setting: Label) -> Evidence:
        findings = dict(self.case.findings.items()) | {graph.nodes[self.cause]: setting}
        return read_evidence(graph, findings)

    def by_draws(self, level: float, seed: Seed) -> tuple[Floats, Floats]:
        posterior = self.posterior
        solved = self._under(posterior.thetas)
        answers = np.array([pooled_case(by_draw) for by_draw in solved])
        if not posterior.has_uncertainty:
            return answers, np.full((2, *answers.shape), np.nan)

        def differences(by_setting: list[Answers]) -> Floats:
            # Draws are paired across settings, so one that rules the evidence out has to stay.
            pairs = zip(by_setting, answers, strict=True)
            drawn = np.array(
                [np.where(x.log_p[:, None] > -np.inf, x.joint, mean) for x, mean in pairs]
            )
            return np.hstack(drawn - drawn[0])

        draws = parameter_draws(posterior, seed, _DRAWS)
        if draws is posterior.thetas:
            drawn = differences(solved)
        elif self.target in posterior.graph.continuous:
            drawn = answers_by_line(lambda some: differences(self._under(some)), draws)
        else:
            drawn = differences(self._under(draws))
        bounds = posterior.bounds(draws, drawn, level).reshape(2, *answers.shape)
        return answers, bounds if self.target in posterior.graph.continuous else bounds.clip(-1, 1)

    def _under(self, thetas: Floats) -> list[Answers]:
        """Return for each setting the answers under each θ."""
        mean, found = self.posterior.mean, []
        for setting in self.settings:
            cut, entries = _cut(mean, {self.cause: setting})
            moved = moved_theta(mean.graph, cut, thetas, entries)
            found.append(answers_by_draw(cut, moved, [self.target], self._given(cut, setting)))
        return found

    def by_delta_method(self, uncertainty: Uncertainty, level: float) -> tuple[Floats, Floats]:
        joint, centre, v, u = self.posterior.mean, uncertainty.centre, self.target, self.cause
        cases = [self._given(joint.graph, _one_value(joint.graph, u, x)) for x in self.settings]
        answers = p = np.array([probabilities_if_set(joint, v, case, u) for case in cases])
        if not np.array_equal(centre.theta, joint.theta):
            p = np.array([probabilities_if_set(centre, v, case, u) for case in cases])
        pairs = zip(cases, p, strict=True)
        by_setting = np.array([gradients(uncertainty, [v], case, own, [u]) for case, own in pairs])
        bounds = np.zeros((2, *p.shape))
        for k, state in product(range(1, len(p)), range(p.shape[1])):
            pair = [0, k], state
            covariance = uncertainty.covariance.between(by_setting[pair])
            freedom = uncertainty.freedom_of(np.diff(by_setting[pair], axis=0))
            bounds[:, k, state] = difference_bounds(p[pair], covariance, level, freedom)
        return answers, bounds


def _one_value(graph: Graph, v: int, setting: Label) -> Label:
    """Refuse a setting that would pass for evidence, but is no single state or number."""
    if v in graph.continuous:
        return finite_number(graph, v, setting)
    return graph.states(v).labels[graph.code(v, setting)]


def _settings(graph: Graph, cause: int, values: Iterable[Label] | None) -> list[Label]:
    if values is None and cause in graph.continuous:
        raise StructureError(
            f"{graph.name(cause)} is continuous, so give the numbers to compare as values=[...]."
        )
    if not (settings := list(graph.states(cause).labels if values is None else values)):
        raise BayesNetError("values must list at least one setting of the cause.")
    return settings
