"""The warnings of heaps and of dependent roots go by shares of the cases, and not of the rows."""

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian


def test_a_heap_is_a_share_of_the_weight():
    y = np.append(np.zeros(12), np.random.default_rng(0).normal(size=188))
    graph = bp.Structure("[y]", kinds={"y": Gaussian()})
    bp.fit(graph, {"y": y})
    with pytest.warns(bp.BayesNetWarning, match=f"{120 / 308:.0%} of its cases are 0"):
        bp.fit(graph, {"y": y}, weights=np.where(y == 0, 10, 1))


def test_roots_warn_only_if_their_correlation_matters():
    """Two fair coins that agree with the probability (1 + r) / 2 have the correlation r."""
    cells = pd.DataFrame(np.indices((2, 2, 2, 2)).reshape(4, -1).T, columns=list("abty"))

    def effect(r):
        cases = np.rint(10_000 * np.where(cells["a"] == cells["b"], 1 + r, 1 - r))
        model = bp.fit("[a][b][t][y|a:b:t]", cells, weights=cases, method="mle")
        return bp.effect(model, "y", "t")

    effect(0.08)
    with pytest.warns(bp.BayesNetWarning, match=r"correlation 0\.12"):
        effect(0.12)
