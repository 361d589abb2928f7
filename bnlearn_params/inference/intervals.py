"""Error bars on a query."""

from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.graph.layout import Floats, Layout
from bnlearn_params.inference import engine
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, read_evidence
from bnlearn_params.inference.plan import Plan, make_plan, query_tables
from bnlearn_params.inference.queries import joint, read_targets
from bnlearn_params.inference.roles import OBSERVED, UNOBSERVED
from bnlearn_params.model.dirichlet import beta_interval, tail_probability
from bnlearn_params.model.draws import PosteriorDraws
from bnlearn_params.model.fitted import FittedNetwork, require_fitted
from bnlearn_params.model.network import Network

_COLUMNS = pd.Index(["probability", "std", "lower", "upper"])


def credible_interval(
    model_or_draws: FittedNetwork | PosteriorDraws,
    target: Any,
    evidence: EvidenceLike = None,
    *,
    level: float = 0.95,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Return, by state, the predictive `probability` with its `std`, `lower` and `upper`.

    For a fitted model the spread comes from the delta method and the central interval from a
    Beta distribution with that mean and spread. For draws both are read off the draws. Neither
    way uses random numbers, so the result is the same for every `seed`.
    """
    tail_probability(level)
    source = model_or_draws
    if not isinstance(source, PosteriorDraws):
        require_fitted(source)
    targets, index = read_targets(source.structure, target)
    case = read_evidence(source.structure, evidence)
    if isinstance(source, PosteriorDraws):
        columns = _from_draws(source, targets, case, level)
    else:
        columns = _from_model(source, targets, case, level)
        source._warn_if_too_narrow()
    return pd.DataFrame(np.array(columns).T, index, _COLUMNS.view(), copy=False)


def _from_draws(
    draws: PosteriorDraws, targets: list[int], case: Evidence, level: float
) -> tuple[Floats, ...]:
    layout, roles = draws.structure._layout, case.roles_keeping(targets)
    given = engine.parameters(layout, draws._thetas, case.likelihood)
    # Every table that bears on P(evidence) is kept, because that weighs the draws below.
    tables = query_tables(layout, roles, targets, roles != UNOBSERVED)
    plan = make_plan(layout, roles, tables, tuple(targets), rows=len(given.theta))
    log_p, answers = engine.posteriors(
        plan, given, case.codes_for(plan).repeat(len(given.theta), 1)
    )
    case.check_possible(log_p.max(keepdims=True))
    possible = log_p > -np.inf
    log_p, answers = log_p[possible], answers[possible]
    predictive = np.average(answers, axis=0, weights=np.exp(log_p - log_p.max()))
    tail = tail_probability(level)
    return predictive, answers.std(0), *np.quantile(answers, [tail, 1 - tail], axis=0)


def _from_model(
    model: FittedNetwork, targets: list[int], case: Evidence, level: float
) -> tuple[Floats, ...]:
    layout = model.structure._layout
    alpha = model.counts._flat + model._pseudo_counts()
    fixed = layout.per_cell(np.isin(np.arange(len(layout.cards)), model._recipe.fixed))
    mean: Network = model
    if model.method != "bayes":
        theta = np.where(fixed, model._theta, layout.normalised(alpha))
        mean = Network._from_flat(model.structure, theta)
    p = joint(mean, targets, case)
    softness = np.where(fixed[layout.row_starts], 0, 1 / (layout.row_sums(alpha) + 1))
    variance = _variances(mean, softness, targets, case, p)
    # A probability's variance is under p (1 − p), which a first-order estimate can overshoot.
    variance = np.minimum(variance, 0.999 * p * (1 - p))
    certain = variance <= 1e-18 * p * (1 - p)
    size = np.where(certain, 1, p * (1 - p) / np.where(certain, 1, variance) - 1)
    lower, upper = beta_interval(p * size, (1 - p) * size, level)
    return p, np.sqrt(variance), np.where(certain, p, lower), np.where(certain, p, upper)


def _variances(
    mean: Network, softness: Floats, targets: list[int], case: Evidence, p: Floats
) -> Floats:
    """Return the delta-method variance of each joint state's probability p.

    Var p = Σ over rows of (Σ θ g² − (Σ θ g)²) / (Σα + 1), where g = ∂p/∂θ (Van Allen, Singh,
    Greiner and Hooper 2008). θ g is p times the change in the cell's expected count when the
    state is added to the evidence.
    """
    layout, roles = mean.structure._layout, case.roles_keeping(targets)
    tables = query_tables(layout, roles, targets, np.zeros(len(roles), dtype=np.bool_))
    given = engine.parameters(layout, mean._theta, case.likelihood)
    before = _counts(layout, make_plan(layout, roles, tables, gradients=True), given, case)
    roles[targets] = OBSERVED
    plan = make_plan(layout, roles, tables, gradients=True)
    told = Evidence(case.given, roles, case.codes.copy())
    variances = np.zeros(len(p))
    for state in np.flatnonzero((p > 0) & (p < 1)):
        told.codes[targets] = np.unravel_index(state, layout.cards[targets])
        slope = p[state] * (_counts(layout, plan, given, told) - before)
        squares = np.divide(slope**2, mean._theta, out=np.zeros_like(slope), where=mean._theta > 0)
        variances[state] = (
            softness * (layout.row_sums(squares) - layout.row_sums(slope) ** 2)
        ).sum()
    return np.maximum(variances, 0)


def _counts(layout: Layout, plan: Plan, given: engine.Parameters, case: Evidence) -> Floats:
    counts = np.zeros(layout.size)
    _, counts[plan.table_cells] = engine.expected_counts(
        plan, given, case.codes_for(plan), np.ones(1)
    )
    return counts
