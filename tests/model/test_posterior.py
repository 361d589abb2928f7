"""Networks, fits and draws stand behind one interface."""

import pickle

import numpy as np
import pytest
from scipy import stats

import bnlearn_params as bp
from bnlearn_params.model.posterior import learned_posterior_of, posterior_of

COIN = bp.Network(bp.Structure([], nodes=["c"], states={"c": ["h", "t"]}), {"c": [0.5, 0.5]})
TOSSES = {"c": ["h"] * 6 + ["t"] * 2}
UNIFORM = bp.priors.Symmetric(1)


def test_a_network_and_a_discriminative_fit_are_points():
    for model in (COIN, bp.fit_discriminative(COIN, TOSSES, "c")):
        posterior = posterior_of(model)
        assert list(posterior.predictive) == [posterior.mean]
        assert not posterior.has_uncertainty
        with pytest.raises(bp.BayesNetError, match="has no posterior"):
            posterior.draws(np.random.default_rng(0), 3)
    with pytest.raises(bp.BayesNetError, match="needs a fitted model"):
        learned_posterior_of(COIN)


def test_a_fit_gives_the_variance_and_the_draws_of_its_beta():
    posterior = posterior_of(bp.fit(COIN, TOSSES, prior=UNIFORM))
    variance = 7 * 3 / (10**2 * 11)  # of Beta(7, 3)
    gradient = posterior.linearised.axes.along(np.array([[1.0, 0.0]]))
    assert posterior.linearised.covariance.between(gradient).item() == pytest.approx(variance)
    heads = posterior.draws(np.random.default_rng(0), 20_000)[:, 0]
    assert heads.var() == pytest.approx(variance, rel=0.05)


def test_draws_predict_with_each_draw_also_after_a_pickle():
    draws = bp.sample_posterior(COIN, TOSSES, prior=UNIFORM, draws=200, chains=2, seed=0)
    posterior = pickle.loads(pickle.dumps(posterior_of(draws)))
    thetas = [joint.theta for joint in posterior.predictive]
    np.testing.assert_array_equal(thetas, draws["c"].reshape(-1, 2))
    np.testing.assert_allclose(posterior.mean.theta, draws["c"].mean((0, 1)))


def test_the_interval_of_a_map_fit_is_that_of_its_beta_and_not_around_its_mode():
    model = bp.fit(COIN, TOSSES, method="map", prior=bp.priors.Symmetric(2))
    want = stats.beta(8, 4)
    got = bp.credible_interval(model, "c").loc["h"]
    assert got.tolist() == pytest.approx([want.mean(), want.std(), *want.interval(0.95)])
