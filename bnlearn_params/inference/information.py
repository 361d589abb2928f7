"""What to observe next: the mutual information of each node with a target."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.factor_graph import OBSERVED
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.inference import mixture_integrals
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, evidence_in
from bnlearn_params.inference.explaining import row_answers
from bnlearn_params.inference.non_normal_roots import warn_of_non_normal_roots
from bnlearn_params.inference.pooling import pooled_mixtures
from bnlearn_params.inference.prediction import Scoring, batch_mixtures
from bnlearn_params.inference.predictive import (
    predictive_answer,
    predictive_marginals,
    predictive_mixtures,
)
from bnlearn_params.inference.refusals import warn_if_approximate
from bnlearn_params.inference.targets import unobserved_target
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.draws import thinned
from bnlearn_params.model.posterior import Model, posterior_of

_MOST_INTEGRATED_DRAWS = 200
"""Quadrature solves each of its points under every draw, so it takes no more than these."""


def value_of_information(network: Model, target: Label, evidence: EvidenceLike = None) -> pd.Series:
    """Return how much observing each node would be expected to tell about the target.

    That is the mutual information I(target; node | evidence): the expected fall in the target's
    entropy. Where either node is continuous, it is found by quadrature.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. With draws it is the information in the posterior predictive distribution. Where
        either node is continuous, at most 200 evenly spaced draws are used.
    target : label
        A node that is not in the evidence.
    evidence : mapping, optional
        {node: finding}, as for `query`.

    Returns
    -------
    Series
        The information of each unobserved node, in nats, largest first.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.value_of_information(bp.example("asia"), "lung").head(2).round(3).to_dict()
    {'either': 0.185, 'xray': 0.128}
    """
    posterior = posterior_of(network)
    graph, case = posterior.graph, evidence_in(posterior.mean, evidence)
    v = unobserved_target(graph, target, case)
    warn_of_non_normal_roots(posterior, [v], case.row)
    nodes = [u for u in range(len(graph.nodes)) if u != v and case.roles[u] != OBSERVED]
    information: Floats = np.zeros(len(graph.nodes))
    # Mutual information is the same on any scale, and that of a transform is the easiest.
    scoring = Scoring(own_units=False)
    if v not in graph.continuous:
        information = _between_discrete_nodes(posterior.predictive, v, case, scoring)
    thetas = np.array([joint.theta for joint in posterior.predictive])
    fewer = [Joint(graph, theta) for theta in thinned(thetas, _MOST_INTEGRATED_DRAWS)]
    for u in nodes:
        if {u, v} & graph.continuous:
            information[u] = _with_a_number(fewer, v, case, u, scoring)
    warn_if_approximate(bool(scoring.approximate))
    index = label_index([graph.nodes[u] for u in nodes], "node")
    result = pd.Series(np.maximum(information[nodes], 0), index, name="information")
    return result.sort_values(ascending=False, kind="stable")


def _between_discrete_nodes(
    joints: Sequence[Joint], v: int, case: Evidence, scoring: Scoring
) -> Floats:
    """Return I(v; u) = H(u) − H(u | v) for all discrete u, from one pass for each state of v."""
    p, is_approximate, _ = predictive_answer(joints, [v], case)
    scoring.approximate += is_approximate
    possible = p.nonzero()[0]
    # P(u | v) has the axes (state of v, state of any variable).
    given_v = np.array([predictive_marginals(joints, case.observing([v], x)) for x in possible])
    terms = _entropy_terms(p[possible] @ given_v) - p[possible] @ _entropy_terms(given_v)
    return np.add.reduceat(terms, joints[0].factors.scopes.state_start[:-1])


def _with_a_number(
    joints: Sequence[Joint], v: int, case: Evidence, u: int, scoring: Scoring
) -> float:
    """Return I(v; u) = H(v) − E H(v | u), where at least one of the two is continuous."""
    is_number = u in joints[0].graph.continuous

    def entropies_given(values: Floats) -> Floats:
        rows = case.repeated(len(values))
        rows.columns[u][:] = 0 if is_number else values  # the code 0 marks a number as observed
        if is_number:
            rows.reals[u] = values
        return _entropies(joints, rows, v, scoring)

    if is_number:
        [mixture], is_approximate = predictive_mixtures(joints, [u], case)
        remaining = mixture_integrals.expectation(mixture, entropies_given, is_approximate)
    else:
        p, is_approximate, _ = predictive_answer(joints, [u], case)
        remaining = float(p[p > 0] @ entropies_given(np.flatnonzero(p).astype(np.float64)))
    scoring.approximate += is_approximate
    return float(_entropies(joints, case.row, v, scoring)[0]) - remaining


def _entropies(joints: Sequence[Joint], rows: Rows, v: int, scoring: Scoring) -> Floats:
    """Return H(v | row) for each row, or 0 for an impossible row."""
    if v not in joints[0].graph.continuous:
        p = np.nan_to_num(row_answers(joints, rows, v, scoring))
        return np.asarray(_entropy_terms(p).sum(axis=1))
    pooled = (pooled_mixtures(x) for _, x in batch_mixtures(joints, rows, v, scoring))
    return np.concatenate([mixture_integrals.entropies(x, scoring.approximate > 0) for x in pooled])


def _entropy_terms(p: Floats) -> Floats:
    """Return −p log p, where 0 · log 0 = 0."""
    return -p * np.log(p, out=np.zeros_like(p), where=p > 0)
