"""The exact Kullback-Leibler divergence between two networks."""

import math

import numpy as np

from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.layout import Floats
from bnlearn_params.inference.evidence import read_evidence
from bnlearn_params.inference.queries import family_marginals, joint
from bnlearn_params.model.network import Network, require_network


def _expected_log(weights: Floats, values: Floats) -> float:
    """Return Σ weights · log values, where 0 · log 0 = 0."""
    reached = weights > 0
    with np.errstate(divide="ignore"):
        return float((weights[reached] * np.log(values[reached])).sum())


def kl_divergence(p: Network, q: Network) -> float:
    """Return KL(p ‖ q) = Σ p(x) log(p(x) / q(x)) in nats; inf if q rules out what p allows.

    The networks must have the same nodes and states, in any order. Their edges may differ.
    """
    layout = require_network(p, "p").structure._layout
    theirs = require_network(q, "q").structure._layout
    alignment = Alignment(q.structure, p.structure, "q")
    ours = {u: v for v, u in enumerate(alignment.nodes)}
    nothing = read_evidence(p.structure, None)
    margins = family_marginals(p, nothing)
    terms = []
    for v, u in enumerate(alignment.nodes):
        weights = layout.table(margins, v)
        terms.append(_expected_log(weights, layout.table(p._theta, v)))
        family = [ours[member] for member in theirs.families[u]]
        table = alignment.reordered(theirs.table(q._theta, u), family)
        if sorted(family) == sorted(layout.families[v]):
            table = table.transpose([family.index(member) for member in layout.families[v]])
        else:
            weights = joint(p, family, nothing).reshape(table.shape)
        terms.append(-_expected_log(weights, table))
    return max(math.fsum(terms), 0.0)
