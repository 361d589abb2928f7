"""What a kind of node can ask of a prior that is worth some imagined cases of a network.

Those cases follow the network exactly. So a kind needs just the node's parameters there, and how
the cases are spread over its parents. `priors.Expert` is such a prior.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Codes, Floats
from bnlearn_params.engines.gaussian.moments import Moments
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.estimator import Prior

_TOP_UP_CASES = 16


class ParentCases(NamedTuple):
    """Weighted values of a node's parents."""

    codes: Codes  # (discrete parent, case)
    reals: Floats  # (continuous parent, case)
    weights: Floats

    @staticmethod
    def joined(parts: Sequence["ParentCases"]) -> "ParentCases":
        return ParentCases(*(np.concatenate(own, axis=-1) for own in zip(*parts, strict=True)))

    @staticmethod
    def mean_of(parts: Sequence["ParentCases"]) -> "ParentCases":
        """Join sets of cases, each with an equal share of its weight."""
        joined = ParentCases.joined(parts)
        return joined._replace(weights=joined.weights / len(parts))

    def topped_up(self, cards: Sequence[int]) -> "ParentCases":
        """Bring each parent's every state up to one case, or its coefficient has no prior."""
        shares, random, parts = self.weights / self.weights.sum(), np.random.default_rng(0), [self]
        for k, card in enumerate(cards):
            lacking = 1 - np.bincount(self.codes[k], self.weights, card)
            for state in np.flatnonzero(lacking > 0):
                chosen = random.choice(len(shares), _TOP_UP_CASES, p=shares)
                codes = self.codes[:, chosen]
                codes[k] = state
                weights = np.full(_TOP_UP_CASES, lacking[state] / _TOP_UP_CASES)
                parts.append(ParentCases(codes, self.reals[:, chosen], weights))
        return ParentCases.joined(parts)


class NetworkPrior(Prior):
    """A prior made of a network. v is a node of the `graph` that is being fitted."""

    def is_silent_on(self, graph: Graph, v: int) -> bool:
        """Whether the network has node v, but has not given it any numbers."""
        return False

    def objection(self, graph: Graph, v: int) -> str:
        """Return a sentence on why node v cannot take this prior, or "" if it can."""
        raise NotImplementedError

    def parameters(self, graph: Graph, v: int) -> Floats:
        """Return the node's θ in the network, laid out as it is in `graph`."""
        raise NotImplementedError

    def parent_cases(self, graph: Graph, v: int) -> ParentCases:
        """Return the parents' values in the imagined cases."""
        raise NotImplementedError

    def cases_by_state(self, graph: Graph, v: int) -> list[Floats]:
        """Return the number of imagined cases, and then those with each state of each parent."""
        raise NotImplementedError

    def parent_moments(self, graph: Graph, v: int) -> Moments:
        """Return the continuous parents' moments in those cases, by configuration of the others."""
        raise NotImplementedError


def per_case(moments: Moments) -> Moments:
    """Scale each configuration to one case. One that has none takes the moments of them all."""
    filled = moments.with_total_where(moments.n <= 0)
    return Moments(np.ones(len(filled.n)), filled.mean, filled.scatter / filled.n[:, None, None])
