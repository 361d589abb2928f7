"""Which parameters make an answer uncertain, and so which data to collect."""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, evidence_in
from bnlearn_params.inference.intervals import gradients, parameter_draws
from bnlearn_params.inference.one_case import answers_by_draw, probabilities
from bnlearn_params.inference.targets import unobserved_target
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.fitted import FittedNetwork, fit_of
from bnlearn_params.model.posterior import ParameterPosterior, posterior_of
from bnlearn_params.model.report import supports

_Row = tuple[int, int]
"""A node, and a configuration of its discrete parents."""

_STEP = 1e-5
"""The step of a finite difference, in posterior sds."""


def sensitivity(
    model: FittedNetwork, target: Label, state: Label = None, evidence: EvidenceLike = None
) -> pd.DataFrame:
    """Rank the tables' rows by how much they add to the uncertainty of an answer.

    It says which data to collect. A logistic or noisy-MAX node counts as one row. Parameters that
    several nodes share are listed once, under the first of those nodes.

    Parameters
    ----------
    model : FittedNetwork
        A Bayes or MAP fit.
    target : label
        A node that is not in the evidence.
    state : label, optional
        The answer is P(target = state | evidence). A continuous target takes no state, and the
        answer is its mean.
    evidence : mapping, optional
        {node: finding}, as for `query`.

    Returns
    -------
    DataFrame
        Each row's `node`, the states that it is `given`, the `cases` that it now rests on, and its
        `share` of the answer's posterior variance. The largest share is first.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> model = bp.fit(asia, bp.sample(asia, 1000, seed=0))
    >>> ranking = bp.sensitivity(model, "lung", "yes", {"smoke": "yes"})
    >>> ranking[["node", "given", "share"]].head(1).round(2)
       node      given  share
    0  lung  smoke=yes    1.0
    """
    sufficient, posterior = fit_of(model).sufficient, posterior_of(model)
    joint = posterior.mean
    graph, case = joint.graph, evidence_in(joint, evidence)
    v = unobserved_target(graph, target, case)
    code = 0 if v in graph.continuous else graph.code(v, state)
    cases = supports(graph, sufficient)
    if delta := posterior.delta_method:
        p = probabilities(delta.centre, [v], case)
        [gradient] = gradients(delta.centre, [v], case, p, [code])
        rows = [(u, row) for u in cases for row in range(len(cases[u]))]
        variances = delta.row_variances(gradient)
    else:
        draws, places = parameter_draws(posterior, seed=0), _row_places(posterior, cases)
        rows = list(places)
        variances = np.array([_variances(joint, draws, places[row], v, case)[code] for row in rows])
    posterior.warn_if_poor()
    conditions, observed = graph.derived(_conditions), sufficient.rows - sufficient.gaps
    sharers_of = joint.assembly.sharers_of
    behind = [cases[u][row] if u in cases else observed[sharers_of(u)].sum() for u, row in rows]
    columns = {
        "node": label_index(graph.nodes[u] for u, _ in rows),
        "given": pd.Index([conditions(u, row) if u in cases else "" for u, row in rows]),
        "cases": np.array(behind),
        "share": variances / (variances.sum() or 1),
    }
    order = np.argsort(-variances, kind="stable")
    return pd.DataFrame({name: column[order] for name, column in columns.items()})


def _conditions(graph: Graph) -> Callable[[int, int], str]:
    """Return `graph.conditions` with a cache, as wording the rows costs more than the inference."""
    return cache(graph.conditions)


def _row_places(posterior: ParameterPosterior, cases: dict[int, Floats]) -> dict[_Row, Ints]:
    """Return where each learned row lies in θ. A node that is not in `cases` is a single row."""
    assembly = posterior.mean.assembly
    places: dict[_Row, Ints] = {}
    for u in assembly.distinct(range(len(posterior.graph.nodes))):
        if u not in posterior.fixed:
            rows = np.split(np.r_[assembly.part(u)], len(cases[u]) if u in cases else 1)
            places |= {(u, row): own for row, own in enumerate(rows)}
    return places


def _variances(joint: Joint, draws: Floats, places: Ints, v: int, case: Evidence) -> Floats:
    """Return the variance of the answer for each of v's states, if only θ[places] is uncertain.

    This is the delta method with finite differences. Along the principal axes of the draws, the
    parameters are uncorrelated, so the variance is Σ (derivative · sd)² over those axes. A step
    along one also keeps a row's sum at 1.
    """
    centred = draws[:, places] - draws[:, places].mean(0)
    _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    varies = lengths > 1e-9 * lengths.max(initial=0)
    steps = (axes * lengths[:, None])[varies] / np.sqrt(len(draws)) * _STEP
    thetas = np.tile(joint.theta, (len(steps) + 1, 1))
    thetas[1:, places] += steps
    answers = answers_by_draw(joint.graph, thetas, [v], case).joint
    return np.asarray(np.square((answers[1:] - answers[0]) / _STEP).sum(0))
