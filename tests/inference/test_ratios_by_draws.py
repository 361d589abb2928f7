"""The interval of a ratio of means, where it comes from draws."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian


def test_it_has_the_quantiles_of_the_ratio_of_the_drawn_means():
    t = np.arange(80) % 2
    frame = pd.DataFrame({"t": t, "y": np.random.default_rng(0).normal(5 + 3 * t)})
    graph = bp.Structure("[t][y|t]", kinds={"y": Gaussian()})
    draws = bp.sample_posterior(graph, frame, draws=300, chains=2, seed=0)
    first, second = draws["y"]["intercept"].reshape(-1, 2).T
    want = np.quantile(second / first, [0.025, 0.975])
    for model, tolerance in (draws, 0.003), (bp.fit(graph, frame), 0.02):
        got = bp.effect(model, "y", "t", scale="ratio").loc[1, ["lower", "upper"]]
        assert_allclose(got, want, rtol=tolerance)
