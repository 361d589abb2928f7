"""Why an answer came out as it did."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bnlearn_params.arrays import GAP, Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, evidence_in
from bnlearn_params.inference.non_normal_roots import warn_of_non_normal_roots
from bnlearn_params.inference.pooling import pooled_means
from bnlearn_params.inference.prediction import Scoring, batch_mixtures, batch_probabilities
from bnlearn_params.inference.targets import unobserved_target
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.posterior import Model, posterior_of


def explain(network: Model, target: Label, evidence: EvidenceLike) -> pd.DataFrame:
    """Return how much each finding moves the answer, given all the other findings.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. With draws, each answer is the posterior predictive one, as from `query`.
    target : label
        A node that is not in the evidence.
    evidence : mapping
        {node: finding}, as for `query`.

    Returns
    -------
    DataFrame
        For each finding, the answer minus the answer without that finding. There is a column for
        each of the target's states, or one for a continuous target's `mean`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> changes = bp.explain(bp.example("asia"), "lung", {"smoke": "yes", "xray": "yes"})
    >>> changes["yes"].round(3).to_dict()
    {'smoke': 0.157, 'xray': 0.546}
    """
    joints, scoring = posterior_of(network).predictive, Scoring()
    graph, case = joints[0].graph, evidence_in(joints[0], evidence)
    v = unobserved_target(graph, target, case)
    nodes = [u for u in map(graph.position, case.findings.keys()) if case.roles[u]]
    rows = _without_each(case, nodes)
    warn_of_non_normal_roots(posterior_of(network), [v], rows)
    answers = row_answers(joints, rows, v, scoring)
    if np.isnan(answers[0]).any():
        raise case.impossible()
    scoring.warn()
    index = label_index([graph.nodes[u] for u in nodes], "finding")
    columns = pd.Index(["mean"]) if v in graph.continuous else graph.pandas_index(v)
    return pd.DataFrame(answers[0] - answers[1:], index, columns)


def _without_each(case: Evidence, nodes: list[int]) -> Rows:
    """Return the case, and then the case without each of some nodes."""
    rows = case.repeated(len(nodes) + 1)
    for row, u in enumerate(nodes, 1):
        rows.columns[u][row] = GAP
        if u in rows.reals:
            rows.reals[u][row] = np.nan
        if u in rows.likelihoods:
            rows.likelihoods[u][row] = 1
    return rows


def row_answers(joints: Sequence[Joint], rows: Rows, v: int, scoring: Scoring) -> Floats:
    """Return P(v | row), or a continuous node's mean, with the axes (row, state)."""
    if v not in joints[0].graph.continuous:
        return np.concatenate([p for _, p in batch_probabilities(joints, rows, v, scoring)])
    batches = batch_mixtures(joints, rows, v, scoring)
    return np.concatenate([pooled_means(mixtures) for _, mixtures in batches])[:, None]
