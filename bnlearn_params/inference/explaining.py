"""Why an answer came out as it did, what to measure next, and which data to collect."""

import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import pandas as pd

from bnlearn_params.arrays import GAP, Codes, Floats, grouped, log_sum_exp, normalised
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.chance import generator
from bnlearn_params.engines.factor_graph import OBSERVED
from bnlearn_params.engines.outcomes import Mixtures
from bnlearn_params.errors import DataError
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, read_evidence
from bnlearn_params.inference.intervals import (
    Linearised,
    answers_over_draws,
    has_delta_method,
    slopes,
)
from bnlearn_params.inference.mixtures import mean_and_variance
from bnlearn_params.inference.prediction import Scoring, batch_mixtures, batch_probabilities
from bnlearn_params.inference.queries import (
    continuous_answers,
    factor_marginals,
    node_margins,
    probabilities,
)
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.fitted import Fit, FittedNetwork, fit_of
from bnlearn_params.model.network import Network, joint_of
from bnlearn_params.model.report import supports

_POINTS = 400
_STEP = 1e-5


def _without_each(case: Evidence, nodes: list[int]) -> Rows:
    """Return the case, and then the case without each of some nodes."""
    rows = case.row.take(np.zeros(len(nodes) + 1, dtype=np.int64))
    cast(Codes, rows.columns)[nodes, np.arange(1, len(nodes) + 1)] = GAP
    for row, u in enumerate(nodes, 1):
        for columns, nothing in ((rows.reals, np.nan), (rows.likelihoods, 1)):
            if u in columns:
                columns[u][row] = nothing
    return rows


def _answers(joint: Joint, rows: Rows, v: int, scoring: Scoring) -> Floats:
    """Return P(v | row), or a continuous node's mean, with the axes (row, state)."""
    if v not in joint.graph.continuous:
        return np.concatenate([part for _, part in batch_probabilities([joint], rows, v, scoring)])
    pairs = batch_mixtures([joint], rows, v, scoring)
    means = [next(found).mean(span.stop - span.start) for span, found in pairs]
    return np.concatenate(means)[:, None]


def _unobserved_target(graph: Graph, target: Label, case: Evidence) -> int:
    if case.roles[v := graph.position(target)]:
        raise DataError(f"The target {graph.name(v)} is in the evidence. Leave it out.")
    return v


def explain(network: Network, target: Label, evidence: EvidenceLike) -> pd.DataFrame:
    """Return, for each finding, the answer minus the answer without that finding.

    There is one column for each of the target's states, or for a continuous target's `mean`.
    """
    joint, scoring = joint_of(network), Scoring()
    graph, case = joint.graph, read_evidence(joint.graph, evidence)
    v = _unobserved_target(graph, target, case)
    nodes = [u for u in map(graph.position, case.given.keys()) if case.roles[u]]
    answers = _answers(joint, _without_each(case, nodes), v, scoring)
    if np.isnan(answers[0]).any():
        raise case.impossible()
    scoring.warn()
    columns = pd.Index(["mean"]) if v in graph.continuous else graph.pandas_index(v)
    return pd.DataFrame(
        answers[0] - answers[1:], label_index([graph.nodes[u] for u in nodes], "finding"), columns
    )


def _entropy(p: Floats) -> Floats:
    return -(p * np.log(p, out=np.zeros_like(p), where=p > 0)).sum(-1)  # type: ignore[no-any-return]


def _mixture_entropies(mixture: Mixtures, rows: int) -> Floats:
    """Return each row's −∫ f log f, by Gauss-Hermite quadrature under each component."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    result = np.zeros(rows)
    for row, own in enumerate(grouped(mixture.rows)):
        shares, means, sds = normalised(mixture.weights[own]), mixture.means[own], mixture.sds[own]
        for share, mean, sd in zip(shares, means, sds, strict=True):
            logs = -0.5 * (((mean + sd * nodes)[:, None] - means) / sds) ** 2 + np.log(
                shares / sds / math.sqrt(math.tau)
            )
            result[row] -= share * weights @ log_sum_exp(logs) / weights.sum()
    return result


def _entropies(joint: Joint, rows: Rows, v: int) -> Floats:
    if v not in joint.graph.continuous:
        return _entropy(np.nan_to_num(_answers(joint, rows, v, Scoring())))
    pairs = batch_mixtures([joint], rows, v, Scoring())
    return np.concatenate(
        [_mixture_entropies(next(found), span.stop - span.start) for span, found in pairs]
    )


def _outcomes(joint: Joint, case: Evidence, u: int) -> tuple[Rows, Floats]:
    """Return the case with each value that node u could show, and their probabilities."""
    if u in joint.graph.continuous:
        [mixture], _ = continuous_answers(joint, [u], case)
        mean, variance = mean_and_variance(mixture, 1)
        points = mean + np.sqrt(variance) * np.linspace(-8, 8, _POINTS)
        chances = normalised(
            np.exp(-0.5 * ((points[:, None] - mixture.means) / mixture.sds) ** 2)
            @ (mixture.weights / mixture.sds)
        )
        rows = case.row.take(np.zeros(_POINTS, dtype=np.int64))
        rows.columns[u][:], rows.reals[u] = 0, points
        return rows, chances
    chances = probabilities(joint, [u], case)
    rows = case.row.take(np.zeros(np.count_nonzero(chances), dtype=np.int64))
    rows.columns[u][:] = chances.nonzero()[0]
    return rows, chances[chances > 0]


def _with_discrete_nodes(joint: Joint, v: int, case: Evidence) -> Floats:
    """Return I(v; u) = H(u) − H(u | v) for all discrete u, from one pass for each state of v."""
    p, starts = probabilities(joint, [v], case), joint.factors.scopes.state_start
    margins = np.array(
        [
            node_margins(joint, factor_marginals(joint, case.observing([v], x)))
            for x in p.nonzero()[0]
        ]
    )
    terms = _entropy((p[p > 0] @ margins)[:, None]) - p[p > 0] @ _entropy(margins[..., None])
    return np.add.reduceat(terms, starts[:-1])


def value_of_information(
    network: Network, target: Label, evidence: EvidenceLike = None
) -> pd.Series:
    """Return each unobserved node's mutual information with the target given the evidence.

    It is in nats, largest first. Where either node is continuous, it is found by quadrature.
    """
    joint = joint_of(network)
    graph, case = joint.graph, read_evidence(joint.graph, evidence)
    v = _unobserved_target(graph, target, case)
    nodes = [u for u in range(len(graph.nodes)) if u != v and case.roles[u] != OBSERVED]
    values = (
        np.zeros(len(graph.nodes))
        if v in graph.continuous
        else _with_discrete_nodes(joint, v, case)
    )
    for u in (u for u in nodes if {u, v} & graph.continuous):
        rows, chances = _outcomes(joint, case, u)
        values[u] = _entropies(joint, case.row, v)[0] - chances @ _entropies(joint, rows, v)
    index = label_index([graph.nodes[u] for u in nodes], "node")
    return pd.Series(np.maximum(values[nodes], 0), index, name="information").sort_values(
        ascending=False, kind="stable"
    )


def _drawn_variances(
    fit: Fit, v: int, state: int, case: Evidence
) -> Iterator[tuple[int, int, float]]:
    """Yield (node, row, variance of the answer) as one row at a time follows its posterior draws.

    That is by the answer's slopes along the draws' main axes. A node with no rows is the row −1.
    """
    joint = fit.joint
    draws = fit.estimators.draws(fit.tally.statistics, fit.joint.theta, generator(0), 1000)
    cases = supports(joint.graph, fit.tally)
    for u in (u for u in range(len(joint.graph.nodes)) if u not in fit.recipe.fixed):
        for row, places in enumerate(
            np.split(np.arange(joint.assembly.size)[joint.assembly.part(u)], len(cases.get(u, [0])))
        ):
            _, sizes, axes = np.linalg.svd(
                draws[:, places] - draws[:, places].mean(0), full_matrices=False
            )
            steps = (
                (axes * sizes[:, None])[sizes > 1e-9 * sizes.max(initial=0)]
                / math.sqrt(len(draws))
                * _STEP
            )
            thetas = np.tile(joint.theta, (len(steps) + 1, 1))
            thetas[1:, places] += steps
            _, answers = answers_over_draws(joint.graph, thetas, [v], case, keeps_all=True)
            changes = (answers[1:, state] - answers[0, state]) / _STEP
            yield u, row if u in cases else -1, float((changes**2).sum())


def sensitivity(
    model: FittedNetwork, target: Label, state: Label = None, evidence: EvidenceLike = None
) -> pd.DataFrame:
    """Rank table rows by their `share` of the variance of P(target = state | evidence).

    It says which data to collect: `given` is the row, and `cases` what it now rests on. A
    continuous target takes no state, and its mean is meant. A logistic or noisy-MAX node counts as
    one row.
    """
    fit = fit_of(model)
    graph, case = fit.joint.graph, read_evidence(fit.joint.graph, evidence)
    v = _unobserved_target(graph, target, case)
    code = 0 if v in graph.continuous else graph.code(v, state)
    rows = (_exact_rows if has_delta_method(fit) else _drawn_rows)(fit, v, code, case)
    fit.warn_if_too_narrow()
    variances = rows["share"]
    rows["share"] = variances / (variances.sum() or 1)
    order = np.argsort(-variances, kind="stable")
    return pd.DataFrame({name: column[order] for name, column in rows.items()})


def _exact_rows(fit: Fit, v: int, code: int, case: Evidence) -> dict[str, Any]:
    """Return `sensitivity`'s columns by the delta method, with variances as the shares."""
    graph, linear = fit.joint.graph, Linearised(fit)
    [slope] = slopes(linear.mean, [v], case, probabilities(linear.mean, [v], case), [code])
    nodes, given = graph.derived(_row_names)
    cases = np.concatenate(list(supports(graph, fit.tally).values()))
    return {"node": nodes, "given": given, "cases": cases, "share": linear.row_variances(slope)}


def _drawn_rows(fit: Fit, v: int, code: int, case: Evidence) -> dict[str, Any]:
    """Return the same from draws. The row −1 stands for a whole node."""
    graph, tally = fit.joint.graph, fit.tally
    found, cases = list(_drawn_variances(fit, v, code, case)), supports(graph, tally)
    sizes = [cases[u][row] if row >= 0 else tally.rows - tally.gaps[u] for u, row, _ in found]
    return {
        "node": label_index(graph.nodes[u] for u, _, _ in found),
        "given": pd.Index([graph.conditions(u, row) if row >= 0 else "" for u, row, _ in found]),
        "cases": np.array(sizes),
        "share": np.array([variance for _, _, variance in found]),
    }


def _row_names(graph: Graph) -> tuple[pd.Index, pd.Index]:
    rows = [
        (v, row)
        for v, parents in enumerate(graph.parents)
        for row in range(math.prod(graph.shape(parents)))
    ]
    given = pd.Index([graph.conditions(*pair) for pair in rows])
    return label_index(graph.nodes[v] for v, _ in rows), given
