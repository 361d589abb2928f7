"""Which parameters make an answer uncertain, and so which data to collect."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.inference.delta_method import gradients, linearised
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, evidence_in, findings_of
from bnlearn_params.inference.intervals import parameter_draws
from bnlearn_params.inference.one_case import answers_by_draw, probabilities
from bnlearn_params.inference.targets import unobserved_target
from bnlearn_params.inference.unrolling import up_to_last_step
from bnlearn_params.model.counts import SufficientStatistics
from bnlearn_params.model.posterior import Model, ParameterPosterior, uncertain_posterior_of
from bnlearn_params.model.report import supports

_Row = tuple[int, int]
"""A node, and a configuration of its discrete parents."""

_STEP = 1e-5
"""The step of a finite difference, in posterior sds."""


def sensitivity(
    model: Model,
    target: Label,
    state: Label = None,
    evidence: EvidenceLike = None,
) -> pd.DataFrame:
    """Rank the tables' rows by how much they add to the uncertainty of an answer.

    It says which data to collect. A logistic or noisy-MAX node counts as one row. Parameters that
    several nodes share are listed once, under the first of those nodes.

    Parameters
    ----------
    model : FittedNetwork or PosteriorDraws
        A fit, the result of `sample_posterior`, or what `unroll` makes of either.
    target : label
        A node that is not in the evidence. Over time, all but static nodes are named (node, t).
    state : label, optional
        The answer is P(target = state | evidence). A continuous target takes no state, and the
        answer is its mean.
    evidence : mapping, optional
        {node: finding}, as for `query`.

    Returns
    -------
    DataFrame
        One row for each row of a table, with its `node`, the parents' states that it is `given`,
        the `cases` that it now rests on, and its `share` of the answer's posterior variance. The
        largest share is first. If the fit had missing values or a survey design, a table's `cases`
        are an effective sample size. Posterior draws keep no counts, so their `cases` are NaN.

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
    names = [target, *dict(findings_of(evidence))]
    posterior = up_to_last_step(uncertain_posterior_of(model), names)
    learned, case = posterior.learned, evidence_in(posterior.mean, evidence)
    v = unobserved_target(posterior.graph, target, case)
    code = 0 if v in posterior.graph.continuous else posterior.graph.code(v, state)
    graph, assembly, cases = learned.graph, learned.mean.assembly, _cases_by_row(learned)
    if assembly.has_only_tables and (linear := linearised(posterior)):
        p, layout = probabilities(linear.centre, [v], case), assembly.tables.layout
        rows = [(u, row) for u in layout.nodes for row in range(len(cases[u]))]
        gradient, row_of = gradients(linear, [v], case, p)[code], np.arange(len(rows))
        variances = linear.uncertainty.without_trends.by_group(gradient, layout.spread(row_of))
    else:
        draws, places = parameter_draws(learned, seed=0), _row_places(learned, cases)
        rows, answer = list(places), partial(_answers, posterior, v, case)
        variances = np.array(
            [_variances(answer, learned.mean.theta, draws, places[row])[code] for row in rows]
        )
    posterior.warn_if_poor([v, *case.roles.nonzero()[0].tolist()])
    conditions = graph.derived(_conditions)
    columns = {
        "node": label_index(graph.nodes[u] for u, _ in rows),
        "given": pd.Index([conditions(u, row) if u in cases else "" for u, row in rows]),
        "cases": np.array(
            [cases[u][row] if u in cases else _observed(learned, u) for u, row in rows]
        ),
        "share": variances / (variances.sum() or 1),
    }
    order = np.argsort(-variances, kind="stable")
    return pd.DataFrame({name: column[order] for name, column in columns.items()})


def _cases_by_row(posterior: ParameterPosterior) -> dict[int, Floats]:
    """Return the cases in each row of the nodes whose rows have parameters of their own."""
    graph, assembly, fit = posterior.graph, posterior.mean.assembly, posterior.fit
    if fit is None:
        nothing = SufficientStatistics(assembly.nothing, np.zeros(len(graph.nodes), np.int64))
        return {v: rows + np.nan for v, rows in supports(graph, nothing).items()}
    cases = supports(graph, fit.sufficient)
    for v in assembly.tables.nodes if fit.information() else ():
        cases[v] = np.maximum(cases[v] - fit.uncertainty.overstated_cases(v), 0)
    return cases


def _observed(posterior: ParameterPosterior, v: int) -> float:
    """Return how many values were seen of a node, and of those that share its parameters."""
    if posterior.fit is None:
        return np.nan
    if posterior.graph.is_dynamic:  # where the rows are shared out between first and later steps
        return posterior.mean.assembly.model_of(v).cases(posterior.fit.statistics_of(v), v)
    sufficient = posterior.fit.sufficient
    return float((sufficient.rows - sufficient.gaps)[posterior.mean.assembly.sharers_of(v)].sum())


def _conditions(graph: Graph) -> Callable[[int, int], str]:
    """Return `graph.conditions` with a cache, as wording the rows costs more than the inference."""
    return cache(graph.conditions)


def _row_places(posterior: ParameterPosterior, cases: dict[int, Floats]) -> dict[_Row, Ints]:
    """Return where each learned row lies in θ. A node that is not in `cases` is a single row."""
    assembly = posterior.mean.assembly
    places: dict[_Row, Ints] = {}
    for u in assembly.distinct(range(len(posterior.graph.nodes))):
        if u not in posterior.fixed and assembly.model_of(u).size:
            rows = np.split(np.r_[assembly.part(u)], len(cases[u]) if u in cases else 1)
            places |= {(u, row): own for row, own in enumerate(rows)}
    return places


def _answers(posterior: ParameterPosterior, v: int, case: Evidence, thetas: Floats) -> Floats:
    """Return the answer under each θ, which over time is that of the network before unrolling."""
    return answers_by_draw(posterior.graph, posterior.from_learned(thetas), [v], case).joint


def _variances(
    answer: Callable[[Floats], Floats], theta: Floats, draws: Floats, places: Ints
) -> Floats:
    """Return the variance of the answer for each state, if only θ[places] is uncertain.

    This is the delta method with finite differences. Along the principal axes of the draws, the
    parameters are uncorrelated, so the variance is Σ (derivative · sd)² over those axes. A step
    along one also keeps a row's sum at 1.
    """
    centred = draws[:, places] - draws[:, places].mean(0)
    _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    varies = lengths > 1e-9 * lengths.max(initial=0)
    steps = (axes * lengths[:, None])[varies] / np.sqrt(len(draws)) * _STEP
    thetas = np.tile(theta, (len(steps) + 1, 1))
    thetas[1:, places] += steps
    answers = answer(thetas)
    return np.asarray(np.square((answers[1:] - answers[0]) / _STEP).sum(0))
