"""A transform in scores, counts, files, ties and starts, against SciPy's distributions."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian

COST = bp.Structure("[cost]", kinds={"cost": Gaussian("log")})
PRIOR = bp.priors.NormalGamma(0, 1, 2, 1)


def costs(rows=12, seed=0):
    return pd.DataFrame({"cost": np.random.default_rng(seed).lognormal(3, 0.5, rows)})


def test_held_out_scores_are_those_of_the_lognormal():
    train, test = costs(), costs(30, seed=1)
    logs = np.log(train["cost"])
    peer = stats.lognorm(logs.std(ddof=0), scale=np.exp(logs.mean()))
    scores = bp.evaluate(bp.fit(COST, train, method="mle"), test, "cost")
    assert scores["log_loss"] == pytest.approx(-peer.logpdf(test["cost"]).mean())
    assert scores["rmse"] == pytest.approx(np.sqrt(((test["cost"] - peer.mean()) ** 2).mean()))


def test_the_sd_of_a_forecast_grows_as_students_t_does_on_the_log_scale():
    frame = costs()
    model, n = bp.fit(COST, frame), len(frame)
    student = stats.t(n - 1, scale=np.log(frame["cost"]).std() * np.sqrt(1 + 1 / n))
    entry = model.cpd("cost").parameters
    at_estimate = stats.lognorm(entry["sd"], scale=np.exp(entry["intercept"])).std()
    growth = student.std() / entry["sd"]
    got = bp.predict_interval(model, frame[:1], "cost")["std"].item()
    assert growth > 1.03
    assert got == pytest.approx(at_estimate * growth, rel=1e-3)


def test_scaled_counts_scale_their_jacobian():
    frame = costs()
    logs = np.log(frame)
    plain = bp.Structure("[cost]", kinds={"cost": Gaussian()})
    want = bp.log_marginal_likelihood(plain, pd.concat([logs] * 3), PRIOR) - 3 * logs["cost"].sum()
    assert bp.log_marginal_likelihood(COST, 3 * bp.count(COST, frame), PRIOR) == pytest.approx(want)


def test_a_file_keeps_the_jacobian_for_the_objective_of_an_update(tmp_path):
    frame = costs(60).assign(g=[0, 1] * 30)
    frame.loc[::5, "g"] = np.nan
    graph = bp.Structure("[g][cost|g]", kinds={"cost": Gaussian("log")})
    bp.save(bp.fit(graph, frame[:40], method="mle"), tmp_path / "a.json")
    got = bp.update(bp.load(tmp_path / "a.json"), frame[40:]).report.objective[-1]
    logs = frame.assign(cost=np.log(frame["cost"]))
    plain = bp.fit(bp.Structure(graph, kinds={"cost": Gaussian()}), logs[:40], method="mle")
    want = bp.update(plain, logs[40:]).report.objective[-1] - logs["cost"].sum()
    assert got == pytest.approx(want)


@pytest.mark.parametrize(
    ("kind", "version"), [(Gaussian(), 2), (Gaussian("log"), 3), (Gaussian(terms="additive"), 3)]
)
def test_a_transform_or_terms_raise_the_version_of_a_file(kind, version, tmp_path):
    graph = bp.Structure("[y]", kinds={"y": kind})
    network = bp.Network(graph, {"y": {"intercept": 0, "coefficients": {}, "sd": 1}})
    bp.save(network, tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text())["version"] == version


@pytest.mark.parametrize(("power", "outside"), [(-8, 5.0), (12, 40.0)])
def test_an_extreme_power_goes_on_as_a_logarithm_at_its_steep_end(power, outside):
    span = np.array([10.0, 12.0])
    ends = stats.yeojohnson(span, power)
    kind = Gaussian("yeo-johnson", power=power, span=tuple(span))
    entry = {"intercept": ends[0], "coefficients": {}, "sd": ends[1] - ends[0]}
    network = bp.Network(bp.Structure("[y]", kinds={"y": kind}), {"y": entry})
    width = np.ptp(np.log1p(span))
    sds = (np.log1p(outside) - np.log1p(span[0])) / width
    want = stats.norm.logpdf(sds) - np.log(width * (1 + outside))
    assert_allclose(bp.log_likelihood(network, {"y": [outside]}), want, rtol=1e-4)


def test_tied_nodes_share_the_power_of_their_columns_together():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.gamma(3, 5, 80), "b": random.gamma(8, 2, 80)})
    graph = bp.Structure("[a][b]", kinds=dict.fromkeys("ab", Gaussian("yeo-johnson")))
    model = bp.fit(graph, frame, constraints=[bp.constraints.Tied(["a", "b"])])
    want = stats.yeojohnson_normmax(frame.to_numpy().ravel())
    assert_allclose([model.structure.kind(node).power for node in "ab"], want, atol=1e-3)


def test_slopes_on_a_parents_other_scale_are_refused():
    frame = costs(30).assign(y=np.random.default_rng(1).normal(size=30))
    logged = bp.Structure("[cost][y|cost]", kinds={"cost": Gaussian("log"), "y": Gaussian()})
    plain = bp.Structure(logged, kinds={"cost": Gaussian()})
    prior = {"y": bp.priors.Expert(bp.fit(logged, frame), 10)}
    with pytest.raises(bp.BayesNetError, match="'y' reads 'cost' on another scale"):
        bp.fit(plain, frame, prior=prior)
