"""The default prior of a Gaussian node with thin configurations, against algebra and peers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian
from bnlearn_params.model.fitted import fit_of
from tests import mixed

NUMBERS = dict.fromkeys("xy", Gaussian())
GRAPH = bp.Structure("[a][b][c][t][x][y|a:b:c:t:x]", kinds=NUMBERS)
FORMULA = "y ~ C(a) + C(b) + C(c) + t + x"


def cases(rows=300, seed=0, modifier=0.0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {c: random.integers(k, size=rows) for c, k in zip("abc", (3, 4, 2), strict=True)}
    )
    frame["x"] = random.normal(size=rows)
    frame["t"] = 1 * (random.random(rows) < 0.2 + 0.2 * frame["a"])
    mean = frame["a"] + frame["x"] + (1 + modifier * frame["c"]) * frame["t"]
    return frame.assign(y=mean + random.normal(size=rows))


def width(frame):
    return frame["upper"] - frame["lower"]


def test_an_adjusted_effect_is_as_sharp_as_least_squares():
    frame = cases()
    got, peer = bp.effect(bp.fit(GRAPH, frame), "y", "t").loc[1], smf.ols(FORMULA, frame).fit()
    assert got["difference"] == pytest.approx(peer.params["t"], abs=0.3 * peer.bse["t"])
    assert width(got) == pytest.approx(3.92 * peer.bse["t"], rel=0.08)


def test_a_real_interaction_shows():
    frame = cases(modifier=2)
    model, peer = bp.fit(GRAPH, frame), smf.ols(FORMULA + " + t:C(c)", frame).fit()
    low, high = (bp.effect(model, "y", "t", {"c": c}).loc[1, "difference"] for c in (0, 1))
    assert high - low == pytest.approx(peer.params["t:C(c)[T.1]"], rel=0.1)


def schools(seed=0, confounding=0.0):
    random = np.random.default_rng(seed)
    school, levels = np.arange(80).repeat(6), random.normal(0, 0.6, 80)
    t = 1 * (random.normal(confounding * levels[school], 1) > 0)
    return pd.DataFrame({"school": school, "t": t, "y": levels[school] + random.normal(size=480)})


def test_many_groups_get_the_predictions_of_a_mixed_model():
    frame = schools()
    model = bp.fit(bp.Structure("[school][y|school]", kinds={"y": Gaussian()}), frame)
    peer = smf.mixedlm("y ~ 1", frame, groups="school").fit()
    assert_allclose(bp.predict(model, frame, "y"), peer.fittedvalues, atol=0.06)
    assert_allclose(model.cpd("y").parameters["sd"], np.sqrt(peer.scale), rtol=0.15)
    assert "shrunk toward the additive one" in model.report.notes[0]


def test_shrinking_the_sites_leaves_an_effect_unconfounded():
    frame = schools(confounding=2.5)
    graph = bp.Structure("[school][t|school][y|school:t]", kinds={"y": Gaussian()})
    got = bp.effect(bp.fit(graph, frame), "y", "t", data=frame).loc[1, "difference"]
    within = smf.ols("y ~ t + C(school)", frame).fit()
    naive = smf.mixedlm("y ~ t", frame, groups="school").fit().params["t"]
    assert abs(got - within.params["t"]) < 0.3 * within.bse["t"] < (naive - within.params["t"]) / 5


@pytest.mark.parametrize("ratio", [0.001, 30])
def test_a_group_with_another_sd_keeps_its_own(ratio):
    random, group = np.random.default_rng(0), np.arange(12).repeat(10)
    frame = pd.DataFrame({"g": group, "y": random.normal(0, np.where(group == 3, ratio, 1))})
    sds = bp.fit(bp.Structure("[g][y|g]", kinds={"y": Gaussian()}), frame).cpd("y").parameters["sd"]
    assert sds[3] == pytest.approx(frame["y"][group == 3].std(), rel=0.3)
    assert_allclose(np.delete(sds, 3), 1, rtol=0.35)


def dense_posterior(model, frame):
    """Return the mean and covariance of the standard coefficients, by plain Bayesian regression."""
    estimator = fit_of(model).estimator_of(model.nodes.index("y"))
    prior, (centres, scales) = estimator.of_coefficients, (estimator.centres, estimator.scales)
    z = prior.matrix.reshape(-1, prior.matrix.shape[2])
    covariance = z * prior.of_effects @ z.T + np.diag(np.tile(prior.of_remainders, 48))
    at = np.ravel_multi_index(frame[list("abct")].to_numpy().T, (3, 4, 2, 2))
    x, y = ((frame[["x", "y"]] - centres) / scales).to_numpy().T
    design = np.zeros((len(frame), 48, 2))
    design[np.arange(len(frame)), at] = np.column_stack([np.ones(len(x)), x])
    design = design.reshape(len(frame), -1)
    noise = np.diag((model.cpd("y").parameters["sd"].ravel()[at] / scales[1]) ** 2)
    gain = covariance @ design.T @ np.linalg.inv(design @ covariance @ design.T + noise)
    return estimator, gain @ y, covariance - gain @ design @ covariance


def test_the_posterior_is_that_of_the_normal_prior():
    frame = cases(120)
    model = bp.fit(GRAPH, frame)
    estimator, mean, covariance = dense_posterior(model, frame)
    fit, to_slopes = fit_of(model), estimator.scales[1] / estimator.scales[0]
    posterior = model.posterior("y")
    assert_allclose(posterior.mean["coefficients"]["x"].ravel(), mean[1::2] * to_slopes, atol=1e-6)
    want = covariance.diagonal()[1::2] * to_slopes**2
    assert_allclose(posterior.variance["coefficients"]["x"].ravel(), want, rtol=1e-4)

    v = model.nodes.index("y")
    theta, statistics = fit.joint.theta[fit.joint.assembly.part(v)], fit.statistics_of(v)
    axes, random = estimator.axes(statistics, theta), np.random.default_rng(0)
    standard = lambda thetas: np.array([estimator._split(x)[0].ravel() for x in thetas])  # noqa: E731
    moves = standard(axes.theta_at(np.eye(len(theta)))) - standard([theta])
    assert_allclose(moves.T @ moves, covariance, atol=1e-6)
    x = random.normal(size=len(theta))
    assert_allclose(axes.position(axes.theta_at(x)), x, atol=1e-6)
    drawn = standard([estimator.draw(statistics, theta, random) for _ in range(1500)])
    assert_allclose(drawn.std(0), np.sqrt(covariance.diagonal()), rtol=0.1)
    assert_allclose(
        np.corrcoef(drawn[:, 0], drawn[:, 2])[0, 1],
        covariance[0, 2] / np.sqrt(covariance[0, 0] * covariance[2, 2]),
        atol=0.08,
    )


def test_no_unit_origin_or_order_of_states_matters():
    frame = cases(150)
    other = frame.assign(a=(frame["a"] + 1) % 3, x=1e4 - 30 * frame["x"], y=5 + 0.01 * frame["y"])
    want, got = (bp.predict_interval(bp.fit(GRAPH, x), x, "y") for x in (frame, other))
    assert_allclose(got[["lower", "upper"]], 5 + 0.01 * want[["lower", "upper"]], atol=1e-7)


def test_gaps_widen_an_effect_as_they_do_that_of_the_additive_regression():
    frame = cases(400)
    frame["t"] = frame["t"].mask(np.random.default_rng(1).random(400) < 0.5)
    additive = bp.Structure(GRAPH, kinds={"y": Gaussian(terms="additive")})
    pooled, plain = (bp.fit(graph, frame) for graph in (GRAPH, additive))
    got, want = (bp.effect(model, "y", "t").loc[1] for model in (pooled, plain))
    complete = bp.effect(bp.fit(additive, cases(400)), "y", "t").loc[1]
    assert width(want) > 1.2 * width(complete)
    assert width(got) == pytest.approx(width(want), rel=0.08)
    assert np.diff(pooled.report.objective[-3:]).min() > -1e-6
    slopes = [model.posterior("y").variance["coefficients"]["x"] for model in (pooled, plain)]
    assert (slopes[0] > slopes[1]).all()


def test_updates_files_and_the_sampler_agree_with_the_fit(tmp_path):
    frame = cases()
    model = bp.fit(GRAPH, frame)
    bp.save(bp.fit(GRAPH, frame[:200]), tmp_path / "a.json")
    updated = bp.update(bp.load(tmp_path / "a.json"), frame[200:])
    assert_allclose(mixed.flat(updated), mixed.flat(model), atol=1e-7)
    bp.save(model, tmp_path / "a.json")
    want = bp.effect(model, "y", "t", data=frame)
    assert bp.effect(bp.load(tmp_path / "a.json"), "y", "t", data=frame).equals(want)
    draws = bp.sample_posterior(GRAPH, frame, draws=250, chains=2, seed=0)
    assert_allclose(bp.effect(draws, "y", "t", data=frame), want, atol=0.04)


def test_ample_configurations_and_a_given_prior_are_not_pooled():
    frame = cases(6000)[["a", "x", "y"]]
    graph = bp.Structure("[a][x][y|a:x]", kinds=NUMBERS)
    want = [smf.ols("y ~ x", own).fit().params["x"] for _, own in frame.groupby("a")]
    assert_allclose(bp.fit(graph, frame).cpd("y").parameters["coefficients"]["x"], want)
    given = bp.fit(GRAPH, cases(), prior={"y": bp.priors.NormalGamma(0, 1, 2, 1)})
    assert not given.report.notes


def test_remainders_do_not_swallow_the_noise_of_lone_cases():
    random = np.random.default_rng(6)
    cards = {"a": 3, "b": 3, "site": 12}
    frame = pd.DataFrame({c: random.integers(card, size=25) for c, card in cards.items()})
    frame = frame.assign(x=1.0 * frame["a"], y=300 * frame["a"] + random.normal(size=25))
    graph = bp.Structure("[a][b][site][x][y|a:b:site:x]", kinds=dict.fromkeys("xy", Gaussian()))
    assert 0.4 < np.median(bp.fit(graph, frame).cpd("y").parameters["sd"]) < 2


@pytest.mark.filterwarnings("ignore:For .* no case with the same 'site'")
def test_a_treatment_that_is_given_by_site_has_the_mixed_models_interval():
    random, site = np.random.default_rng(0), np.arange(40).repeat(15)
    frame = pd.DataFrame({"site": site, "t": site % 2, "x": random.normal(size=40)[site]})
    frame["y"] = frame["t"] + frame["x"] + random.normal(0, 0.7, 40)[site] + random.normal(size=600)
    graph = bp.Structure("[site][t][x][y|site:t:x]", kinds=dict.fromkeys("xy", Gaussian()))
    got = bp.effect(bp.fit(graph, frame), "y", "t", data=frame).loc[1, ["lower", "upper"]]
    peer = smf.mixedlm("y ~ t + x", frame, groups="site").fit()
    assert got.tolist() == pytest.approx(peer.conf_int().loc["t"].tolist(), abs=0.1)


def test_intervals_hold_sds_that_differ_by_a_fifth():
    """Four groups cannot show how alike sds are, so they must not be pooled as if they had."""
    sds, inside = np.array([1.0, 1.2, 0.8, 1.0]), []
    graph = bp.Structure("[a][b][x][y|a:b:x]", kinds=dict.fromkeys("xy", bp.kinds.Gaussian()))
    group = np.arange(160) % 4
    for random in np.random.default_rng(0).spawn(60):
        x, noise = random.normal(size=(2, 160))
        model = bp.fit(
            graph, {"a": group // 2, "b": group % 2, "x": x, "y": x + sds[group] * noise}
        )
        assert "shrunk" in model.report.notes[0]
        found = model.posterior("y").to_frame().xs("(sd)", level="parameter")
        inside.append((found["lower"] <= sds) & (sds <= found["upper"]))
    assert np.mean(inside, axis=0).min() > 0.87
