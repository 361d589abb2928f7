"""Regressions under a survey's design, and from an expert whose states are in another order."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian, Logistic


def clustered(clusters, size):
    random, site = np.random.default_rng(0), np.arange(clusters).repeat(size)
    level, t = random.normal(size=clusters)[site], site % 2
    e = 1 * (random.random(len(site)) < expit(0.5 * t + 1.5 * level))
    y = t + level + random.normal(size=len(site))
    return pd.DataFrame({"site": site, "t": t, "e": e, "y": y})


def surveyed(target, kind, frame):
    graph = bp.Structure([("t", target)], kinds={target: kind})
    return bp.fit(graph, frame, method="mle", weights=bp.Survey(cluster="site"))


def test_a_logistic_table_has_the_standard_errors_of_the_sandwich():
    frame = clustered(60, 20)
    got = surveyed("e", Logistic(terms="additive"), frame).cpd("e").to_frame()
    model = smf.logit("e ~ t", frame)
    peer = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": frame["site"]})
    assert (peer.bse > 2 * model.fit(disp=0).bse).all()
    assert_allclose(got["std_error"], peer.bse, rtol=0.03)


def test_an_effect_from_few_clusters_has_their_degrees_of_freedom():
    frame = clustered(8, 40)
    got = bp.effect(surveyed("y", Gaussian(terms="additive"), frame), "y", "t").loc[1]
    peer = smf.ols("y ~ t", frame).fit(cov_type="cluster", cov_kwds={"groups": frame["site"]})
    radius = (got["upper"] - got["lower"]) / 2 / peer.bse["t"]
    assert stats.t.ppf(0.975, 7) * 0.98 < radius < stats.t.ppf(0.975, 3)


@pytest.mark.parametrize("kind", [Gaussian, Logistic])
def test_a_firm_expert_predicts_alike_whatever_the_order_of_states(kind):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"g": random.integers(3, size=200), "x": random.normal(size=200)})
    y = frame["g"] - 1 + (frame["g"] - 0.5) * frame["x"] + random.normal(size=200)
    frame["y"] = y if kind is Gaussian else 1 * (y > 0)
    kinds = {"x": Gaussian(), "y": kind(terms=["g", "x", ("g", "x")])}
    expert = bp.fit(bp.Structure("[g][x][y|g:x]", kinds=kinds), frame)
    turned = bp.Structure("[g][x][y|x:g]", kinds=kinds, states={"g": [2, 0, 1]})
    model = bp.fit(turned, frame, prior=bp.priors.Expert(expert, 1e7))
    assert_allclose(bp.log_likelihood(model, frame), bp.log_likelihood(expert, frame), atol=0.01)
