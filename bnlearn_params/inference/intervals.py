"""How uncertain an answer is, because the parameters are.

`credible_interval`, `effect` and `sensitivity` all stand on the two methods here. One solves the
case under each of `parameter_draws`. The other is the delta method, which needs only `gradients`.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.elimination.pruning import query_factors
from bnlearn_params.engines.sampling.variates import Seed, generator
from bnlearn_params.errors import StructureError, tail_probability, whole_number
from bnlearn_params.graph.labels import label_index
from bnlearn_params.inference.evidence import Evidence, EvidenceLike, evidence_in, findings_of
from bnlearn_params.inference.one_case import answers_by_draw, expected, probabilities
from bnlearn_params.inference.pooling import pooled_case
from bnlearn_params.inference.targets import Targets, read_targets
from bnlearn_params.inference.unrolling import unrolled
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.delta_method import DeltaMethod
from bnlearn_params.model.draws import Chains, PosteriorDraws
from bnlearn_params.model.fitted import FittedNetwork
from bnlearn_params.model.posterior import DrawnPosterior, ParameterPosterior, learned_posterior_of
from bnlearn_params.nodes.table.dirichlet import beta_interval

_COLUMNS = pd.Index(["probability", "std", "lower", "upper"])


def credible_interval(
    model_or_draws: FittedNetwork | PosteriorDraws,
    target: Targets,
    evidence: EvidenceLike = None,
    *,
    level: float = 0.95,
    seed: int | None = 0,
) -> pd.DataFrame:
    """Return the answer to a query with error bars, which come from the parameters' posterior.

    For a fit of plain tables, the variance comes from the delta method, and the interval from the
    Beta distribution with that mean and variance. Otherwise the query is answered under each of
    many draws of the parameters, and the interval is read off those answers.

    Parameters
    ----------
    model_or_draws : FittedNetwork or PosteriorDraws
        A Bayes or MAP fit, or the result of `sample_posterior`.
    target : label or list of labels
        As for `query`. Over time, a node is named (node, t), with t from 0.
    evidence : mapping, optional
        {node: finding}, as for `query`.
    level : float, default 0.95
        The posterior probability of the central interval.
    seed : int or None, default 0
        Seeds the draws, where a fit has to make some.

    Returns
    -------
    DataFrame
        For each state, the posterior predictive `probability`, with its `std`, `lower` and `upper`.
        Those three describe P(target | evidence, θ) over the posterior of θ, which this evidence
        does not update. A continuous target gives one row, for its `mean`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> tosses = {"coin": ["heads"] * 6 + ["tails"] * 2}
    >>> model = bp.fit(bp.Structure("[coin]"), tosses, prior=bp.priors.Symmetric(1))
    >>> bp.credible_interval(model, "coin").loc["heads"].round(3).to_dict()
    {'probability': 0.7, 'std': 0.138, 'lower': 0.4, 'upper': 0.925}
    """
    tail = tail_probability(level)
    posterior = learned = learned_posterior_of(model_or_draws)
    if learned.graph.is_dynamic:
        posterior = _unrolled(learned, target, evidence, seed)
    graph = posterior.graph
    targets, index = read_targets(graph, target)
    case = evidence_in(posterior.mean, evidence)
    if posterior.delta_method:
        columns = _beta_columns(posterior.delta_method, targets, case, level)
    else:
        by_draw = answers_by_draw(graph, parameter_draws(posterior, seed), targets, case)
        answers = by_draw.joint[by_draw.log_p > -np.inf]
        columns = np.array([pooled_case(by_draw), answers.std(0), *central_interval(answers, tail)])
    learned.warn_if_poor()
    if index is None:
        index = label_index([graph.nodes[targets[0]]])
        return pd.DataFrame(columns.T, index, ["mean", *_COLUMNS[1:]])
    return pd.DataFrame(columns.T, index, _COLUMNS.view(), copy=False)


def _unrolled(
    posterior: ParameterPosterior, target: Targets, evidence: EvidenceLike, seed: Seed
) -> ParameterPosterior:
    """Return draws of the network up to the last step named. In each draw, the steps share θ."""
    names = [*(target if isinstance(target, list) else [target]), *dict(findings_of(evidence))]
    steps = [name[1] for name in names if isinstance(name, tuple) and len(name) == 2]
    if not steps:
        raise StructureError(
            "Over time, name the target and the evidence as (node, t), with t from 0."
        )
    graph, places = unrolled(posterior.graph, max(whole_number("t", t, 0) for t in steps) + 1)
    return DrawnPosterior(Chains(graph, parameter_draws(posterior, seed)[None][..., places]))


def parameter_draws(posterior: ParameterPosterior, seed: Seed, count: int = 1000) -> Floats:
    """Return stored draws, or as many of `count` new ones as memory allows."""
    return posterior.draws(generator(seed), posterior.affordable_draws(count))


def central_interval(by_draw: Floats, tail: float) -> Floats:
    """Return the lower and the upper bounds of some quantities, whose first axis is the draw.

    Each draw counts once. The bounds are those of a conditional probability as a function of θ, as
    the delta method's are, so the evidence is a condition here and not more data.
    """
    return np.quantile(by_draw, [tail, 1 - tail], axis=0)


def gradients(
    joint: Joint, targets: list[int], case: Evidence, p: Floats, states: Iterable[int]
) -> Iterator[Floats]:
    """Yield the gradient in log θ of p[x] = P(targets = x | case), for some joint states x.

    A cell's expected count N is the derivative of log P(case) in the log of that cell. Since
    p = P(x, case) / P(case), the gradient is p · (N given x and the case − N given the case).
    """
    factors = query_factors(joint.factors, case.roles, targets)
    counts = expected(joint, case, factors).counts
    for state in states:
        if 0 < p[state] < 1:
            given = case.observing(targets, np.unravel_index(state, joint.graph.shape(targets)))
            yield p[state] * (expected(joint, given, factors).counts - counts)
        else:
            yield np.zeros_like(counts)


def _beta_columns(delta: DeltaMethod, targets: list[int], case: Evidence, level: float) -> Floats:
    """Return the `_COLUMNS` by the delta method.

    The bounds are those of Beta(n p, n (1 − p)), whose variance is p (1 − p) / (n + 1).
    """
    p = probabilities(delta.centre, targets, case)
    by_state = gradients(delta.centre, targets, case, p, range(len(p)))
    # A probability's variance is under p (1 − p), which a first-order estimate can overshoot.
    variance = np.minimum([delta.variance(g) for g in by_state], 0.999 * p * (1 - p))
    is_certain = variance <= 1e-18 * p * (1 - p)
    n = np.where(is_certain, 1, p * (1 - p) / np.where(is_certain, 1, variance) - 1)
    bounds = beta_interval(p * n, (1 - p) * n, level)
    return np.array([p, np.sqrt(variance), *np.where(is_certain, p, bounds)])
