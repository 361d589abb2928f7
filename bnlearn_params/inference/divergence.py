"""The Kullback–Leibler divergence between two networks.

Both densities are products over the nodes, so the divergence is a sum:

    KL(p ‖ q) = Σ_v E_p[log p(v | its parents in p)] − E_p[log q(v | its parents in q)]

Each term needs only one family's marginal under p. See Scutari (2024), "Entropy and the
Kullback–Leibler Divergence for Bayesian Networks", https://arxiv.org/abs/2312.01520.
"""

import math
from functools import cache, partial
from typing import cast

import numpy as np

from bnlearn_params.arrays import Floats, logarithm
from bnlearn_params.engines.density import ContinuousDensity
from bnlearn_params.engines.solver import Expectation
from bnlearn_params.errors import StructureError
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.inference import mixture_integrals
from bnlearn_params.inference.evidence import no_evidence
from bnlearn_params.inference.one_case import expected, factor_marginals, mixtures_of, probabilities
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.posterior import Model, posterior_of


def kl_divergence(p: Model, q: Model) -> float:
    """Return the Kullback–Leibler divergence KL(p ‖ q) = Σ p(x) log(p(x) / q(x)), in nats.

    Draws stand for the network of their means, as a fit does: the divergence from a mixture of
    networks has no exact value.

    Parameters
    ----------
    p : Network or PosteriorDraws
        The network that the expectation is under, such as the truth.
    q : Network or PosteriorDraws
        One with the same nodes and states, in any order. Its edges may differ, except into
        continuous nodes.

    Returns
    -------
    float
        The divergence, which is inf if q rules out what p allows.

    Raises
    ------
    StructureError
        If a node with a continuous parent is not Gaussian in both networks.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> coin = bp.Structure("[coin]", states={"coin": ["heads", "tails"]})
    >>> fair, bent = bp.Network(coin, {"coin": [0.5, 0.5]}), bp.Network(coin, {"coin": [0.9, 0.1]})
    >>> round(bp.kl_divergence(fair, bent), 3)
    0.511
    """
    ours, theirs = posterior_of(p, "p").mean, posterior_of(q, "q").mean
    graph, nothing = ours.graph, no_evidence(ours.graph)
    alignment = Alignment(theirs.graph, graph, "q")
    position_in_p = {alignment.node(v): v for v in range(len(graph.nodes))}
    marginals = factor_marginals(ours, nothing)
    expectation = cache(lambda: expected(ours, nothing, ours.factors.all_but()))

    def expected_log(table: Floats, family: list[int]) -> float:
        """Return E_p log table, where 0 · log 0 = 0. The table's axes are the `family`."""
        scope = ours.factors.scope_of[family[-1]]
        if sorted(family) == sorted(scope):
            axes = [scope.index(u) for u in family]
            weights = ours.factors.factor(marginals, family[-1]).transpose(axes)
        else:
            weights = probabilities(ours, family, nothing).reshape(graph.shape(family))
        return float((weights[weights > 0] * logarithm(table[weights > 0])).sum())

    terms = []
    for u, v in position_in_p.items():
        our_family = [*graph.parents[v], v]
        their_family = [position_in_p[w] for w in (*theirs.graph.parents[u], u)]
        if graph.continuous.intersection(our_family + their_family):
            terms.append(_continuous_term(ours, theirs, alignment, v, expectation()))
        else:
            their_table = alignment.reordered(theirs.assembly.table(theirs.theta, u), their_family)
            terms.append(expected_log(ours.assembly.table(ours.theta, v), our_family))
            terms.append(-expected_log(their_table, their_family))
    return max(math.fsum(terms), 0.0)


def _continuous_term(
    p: Joint, q: Joint, alignment: Alignment, v: int, expectation: Expectation
) -> float:
    """Return E_p[log p(v | parents) − log q(v | parents)] for a family that holds a number."""
    model, ours = p.assembly.local(p.theta, v)
    scope, u = model.density_scope, alignment.node(v)
    is_known = scope and (scope.is_linear_gaussian or scope.reals == (v,))
    if not is_known or p.graph.kinds[v] != q.graph.kinds[u]:
        raise StructureError(
            f"The divergence has no exact value here: {p.graph.name(v)} has a continuous family, "
            "and is not Gaussian in both networks. Compare log_likelihood on a sample instead."
        )
    alignment.check_parents(v)
    notation = model.notation(v)
    theirs = notation.read(notation.realigned(q.assembly.entry(q.theta, u), alignment))
    if scope and not scope.is_linear_gaussian:
        densities = (cast(ContinuousDensity, model.density(theta)) for theta in (ours, theirs))
        return _integrated_term(p, v, *densities)
    # A Gaussian's log density is linear in the family's moments, which the engines give exactly.
    statistics = model.expect(np.empty(0), expectation.summaries[v], ours)
    return model.log_likelihood(statistics, ours) - model.log_likelihood(statistics, theirs)


def _integrated_term(p: Joint, v: int, ours: ContinuousDensity, theirs: ContinuousDensity) -> float:
    """Return that term for any density, by an integral in each configuration of its parents."""

    def log_ratio(states: tuple[int, ...], x: Floats) -> Floats:
        codes = np.array(states, p.graph.code_type)[:, None].repeat(len(x), axis=1)
        return ours.log_density(codes, x[None]) - theirs.log_density(codes, x[None])

    parents, nothing, total = p.graph.parents[v], no_evidence(p.graph), 0.0
    weights = probabilities(p, parents, nothing) if parents else [1.0]
    for states, weight in zip(np.ndindex(*p.graph.shape(parents)), weights, strict=True):
        if weight > 0:
            [mixture], _ = mixtures_of(p, [v], nothing.observing(parents, states))
            total += weight * mixture_integrals.expectation(mixture, partial(log_ratio, states))
    return float(total)
