"""The verbs that answer for one case: `query`, `marginals` and `most_probable`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.completion import best_completions
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, evidence_in, read_evidence
from bnlearn_params.inference.mixture_distribution import MixtureDistribution
from bnlearn_params.inference.mixtures import distribution_of
from bnlearn_params.inference.non_normal_roots import (
    non_normal_roots,
    warn_if_lacking,
    warn_of_non_normal_roots,
)
from bnlearn_params.inference.own_units import in_own_units
from bnlearn_params.inference.predictive import (
    predictive_answer,
    predictive_marginals,
    predictive_mixtures,
)
from bnlearn_params.inference.refusals import warn_if_approximate
from bnlearn_params.inference.targets import Targets, read_targets
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.draws import predictive_of
from bnlearn_params.model.posterior import Model, posterior_of


def query(network: Model, target: Targets, evidence: EvidenceLike = None) -> Any:
    """Return the distribution of a target given some evidence.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. One with edges across time must first go through `unroll`. Draws give the
        posterior predictive distribution: their answers, each weighted by P(evidence | draw).
    target : label or list of labels
        A node, or several discrete nodes for their joint distribution.
    evidence : mapping, optional
        {node: finding}. A finding is a state, a number, a set of states (one of these holds), or
        {state: likelihood}. None and NaN say nothing.

    Returns
    -------
    Series or distribution
        The probability of each state. If it is not exact, `attrs["approximate"]` is True, and if it
        was sampled, `attrs["std_error"]` has its standard errors. A continuous target gives a
        distribution like `scipy.stats.Normal`, with `mean`, `variance`, `pdf`, `cdf` and `icdf`.

    Raises
    ------
    ImpossibleEvidenceError
        If the evidence has probability zero.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.query(bp.example("asia"), "lung", {"smoke": "yes", "xray": "yes"}).round(3).to_dict()
    {'yes': 0.646, 'no': 0.354}
    """
    joints = predictive_of(network)
    targets, index = read_targets(joints[0].graph, target)
    case = evidence_in(joints[0], evidence)
    if case.row.reals:  # a small query of tables would notice even the cost of looking
        warn_of_non_normal_roots(posterior_of(network), targets, case.row)
    if index is None:
        return _distributions(joints, targets, case)[0]
    p, is_approximate, errors = predictive_answer(joints, targets, case)
    result = pd.Series(p, index, name="probability", copy=False)
    if is_approximate:
        warn_if_approximate(1)
        result.attrs["approximate"] = True
        if errors is not None:
            result.attrs["std_error"] = dict(zip(index, errors.tolist(), strict=True))
    return result


def _distributions(joints: Sequence[Joint], nodes: list[int], case: Evidence) -> list[object]:
    """Return what `query` does for each of some unobserved continuous nodes."""
    mixtures, is_approximate = predictive_mixtures(joints, nodes, case)
    mixtures = [in_own_units(joints[0].graph, *pair) for pair in zip(nodes, mixtures, strict=True)]
    warn_if_approximate(is_approximate)
    if len(joints) > 1:  # SciPy's own mixture would hold an object for each draw, and be very slow
        return [MixtureDistribution(mixture) for mixture in mixtures]
    return [distribution_of(mixture, is_approximate) for mixture in mixtures]


def marginals(network: Model, evidence: EvidenceLike = None) -> dict[Label, Any]:
    """Return the distribution of every node given some evidence, for less than a query each.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. Draws give the posterior predictive distributions, as for `query`.
    evidence : mapping, optional
        {node: finding}, as for `query`.

    Returns
    -------
    dict
        For each node, what `query` returns. An observed continuous node gives its number.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> answers = bp.marginals(bp.example("asia"), {"smoke": "yes"})
    >>> answers["bronc"].round(3).to_dict()
    {'yes': 0.6, 'no': 0.4}
    """
    results = marginals_under(predictive_of(network), evidence)
    posterior = posterior_of(network)
    if roots := non_normal_roots(posterior):
        warn_if_lacking(posterior.graph, roots, read_evidence(posterior.graph, evidence).row)
    return results


def marginals_under(joints: Sequence[Joint], evidence: EvidenceLike) -> dict[Label, Any]:
    """Return what `marginals` does, pooled over some joints."""
    graph, case = joints[0].graph, evidence_in(joints[0], evidence)
    flat, starts = predictive_marginals(joints, case), joints[0].factors.scopes.state_start
    results: dict[int, object] = {v: np.float64(number) for v, number in case.numbers.items()}
    if unobserved := [v for v in graph.continuous if not case.roles[v]]:
        results.update(zip(unobserved, _distributions(joints, unobserved, case), strict=True))
    for v in set(range(len(graph.nodes))) - graph.continuous:
        p, index = flat[starts[v] : starts[v + 1]], graph.pandas_index(v)
        results[v] = pd.Series(p / math.fsum(p), index, name="probability", copy=False)
    return {node: results[v] for v, node in enumerate(graph.nodes)}


def most_probable(network: Model, evidence: EvidenceLike = None) -> dict[Label, Any]:
    """Return the most probable explanation: the likeliest states of all nodes together.

    It can differ from the likeliest state of each node on its own.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. For draws it is their mean that is used, as a maximum cannot be averaged.
    evidence : mapping, optional
        {node: finding}, as for `query`.

    Returns
    -------
    dict
        The state of every node, observed ones included. Unobserved continuous nodes are integrated
        out, and each is given its mean.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> best = bp.most_probable(bp.example("asia"), {"xray": "yes", "dysp": "yes"})
    >>> [node for node, state in best.items() if state == "yes"]
    ['smoke', 'lung', 'bronc', 'either', 'xray', 'dysp']
    """
    joint = posterior_of(network).mean
    graph, case = joint.graph, evidence_in(joint, evidence)
    warn_if_lacking(graph, non_normal_roots(posterior_of(network)), case.row)
    filled, is_possible, approximate = best_completions(joint, case.row)
    if not is_possible[0]:
        raise case.impossible()
    warn_if_approximate(approximate)
    return {
        node: case.numbers.get(v, float(graph.in_own_units(v, filled.reals[v])[0]))
        if v in graph.continuous
        else graph.states(v).labels[filled.columns[v][0]]
        for v, node in enumerate(graph.nodes)
    }
