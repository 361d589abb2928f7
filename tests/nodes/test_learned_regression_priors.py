"""The formulas of the learned priors, against differences and textbook normal algebra."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian
from bnlearn_params.model.fitted import fit_of
from bnlearn_params.nodes.logistic.prior import EFFECT_SD
from bnlearn_params.nodes.logistic.scale import learned_scale

GRAPH = bp.Structure("[a][b][x][y|a:b:x]", kinds=dict.fromkeys("xy", Gaussian()))


def cases(rows=120):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({c: random.integers(k, size=rows) for c, k in [("a", 3), ("b", 2)]})
    frame["x"] = random.normal(5, 2, rows)
    return frame.assign(y=frame["a"] + frame["x"] + random.normal(0, 3, rows))


def test_the_pooled_gradient_is_that_of_the_likelihood_and_the_prior():
    model = bp.fit(GRAPH, cases())
    assert "shrunk" in model.report.notes[0]
    fit, v = fit_of(model), model.nodes.index("y")
    local, theta = fit.joint.assembly.local(fit.joint.theta, v)
    estimator, statistics = fit.estimator_of(v), fit.statistics_of(v)
    theta = theta + np.random.default_rng(0).normal(0, 0.05, len(theta))

    def objective(at):
        return local.log_likelihood(statistics, at) + estimator.log_prior(at)

    steps = 1e-5 * np.eye(len(theta))
    want = [(objective(theta + step) - objective(theta - step)) / 2e-5 for step in steps]
    assert_allclose(estimator.gradient(statistics, theta), want, rtol=1e-4, atol=1e-5)


def test_the_sampler_finds_the_residual_sd_of_a_pooled_node():
    frame = cases()
    with_gap = frame.assign(b=frame["b"].mask(frame.index == 0))  # or no chain would be needed
    draws = bp.sample_posterior(GRAPH, with_gap, draws=400, chains=2, seed=0)
    design = np.column_stack([pd.get_dummies(frame["a"]), frame[["b", "x"]]]).astype(float)
    [rss] = np.linalg.lstsq(design, frame["y"])[1]
    want = np.sqrt(rss / (len(frame) - design.shape[1]))
    assert draws.posterior("y").mean["sd"].mean() == pytest.approx(want, rel=0.04)


@pytest.mark.parametrize("size", [0.2, 0.5, 1.0])
def test_the_logistic_scale_is_the_mode_of_its_logarithm_under_a_flat_prior(size):
    """With a normal likelihood, the estimates are Normal(0, 1/H + s²), and Laplace is exact."""
    estimates, information = size * np.array([1.5, -1, 0.5, -0.7]), 10.0
    scales = np.geomspace(0.08, EFFECT_SD, 400)
    sds = np.sqrt(1 / information + scales[:, None] ** 2)
    want = scales[(stats.norm.logpdf(estimates, 0, sds).sum(1) + np.log(scales)).argmax()]
    linear, widest = information * np.append(0.3, estimates), np.eye(5) / EFFECT_SD**2
    got = learned_scale(linear, information * np.eye(5), widest, intercepts=1)
    assert got == pytest.approx(want, rel=0.095)  # half a step of its grid
