"""How the parents of a node go together, as far as its statistics show."""

from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats, Ints
from bnlearn_params.engines.gaussian.moments import Moments, of_matrix
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.features import Features

_MOST_CELLS = 2**24


class ParentMoments(NamedTuple):
    """The scatter of n cases, with a column for each number and for each later state of a parent.

    `parents` says whose each column is, or has −1 for one that is an interaction.
    """

    n: float
    scatter: Floats
    parents: Ints

    @staticmethod
    def of_features(features: Features, moments: Moments) -> "ParentMoments":
        """Any further variables of the `moments`, such as the node, are left out."""
        parents = np.full(features.size, -1)
        for term, part in zip(features.terms, features.parts, strict=True):
            members = [features.discrete[k] for k in term.discrete]
            members += [] if term.real is None else [features.continuous[term.real]]
            parents[part] = members[0] if len(members) == 1 else -1
        scatter = moments.scatter[0, : features.size, : features.size]
        return ParentMoments(float(moments.n[0]), scatter, parents)

    @staticmethod
    def of_configurations(graph: Graph, v: int, moments: Moments) -> "ParentMoments | None":
        """The `moments` begin with those of v's continuous parents, in each configuration."""
        features, seen = Features(graph, v, None), np.flatnonzero(moments.n)
        if max(len(seen), features.size) * features.size > _MOST_CELLS:
            return None
        codes = np.array(np.unravel_index(seen, (1, *features.cards)))[1:]
        total = of_matrix(features.matrix(codes, moments.mean[seen].T), moments.n[seen])
        if reals := features.reals:
            total.scatter[0, -reals:, -reals:] += moments.scatter[:, :reals, :reals].sum(0)
        return ParentMoments.of_features(features, total)

    @staticmethod
    def of_table(graph: Graph, v: int, counts: Floats) -> "ParentMoments | None":
        n = counts.sum(-1).ravel()
        moments = Moments(n, np.empty((len(n), 0)), np.empty((len(n), 0, 0)))
        return ParentMoments.of_configurations(graph, v, moments)
