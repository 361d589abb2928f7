"""A regression with too many unobserved parents is sampled. Its sum over them is known here."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax

import bnlearn_params as bp
from bnlearn_params.engines.components import solver
from bnlearn_params.kinds import Gaussian, Logistic

pytestmark = pytest.mark.filterwarnings("ignore:.*approximate:bnlearn_params.ApproximationWarning")
NAMES = [f"p{k}" for k in range(30)]
COUNTS = np.arange(31)


def alike(kind, entry, more=None):
    """Thirty parents with one coefficient, so that only their binomial count matters."""
    edges, states = [(p, "y") for p in NAMES], dict.fromkeys(NAMES, (0, 1))
    tables = dict.fromkeys(NAMES, (0.7, 0.3)) | {"y": entry}
    if more:
        edges, states, tables = [*edges, ("p0", "sign")], states | {"sign": (0, 1)}, tables | more
    states |= {} if kind.is_continuous else {"y": (0, 1)}
    return bp.Network(bp.Structure(edges, states=states, kinds={"y": kind}), tables)


LOGISTIC = {"intercept": [-5.0], "coefficients": dict.fromkeys(NAMES, np.array([[0.5]]))}
NORMAL = {"intercept": 0.0, "coefficients": dict.fromkeys(NAMES, np.array([0.5])), "sd": 1.0}


def risk(free, ones=0):
    return stats.binom.pmf(COUNTS, free, 0.3) @ expit(0.5 * (COUNTS + ones) - 5)


def test_thirty_parents_give_the_binomial_sum():
    network = alike(Logistic(), LOGISTIC)
    with pytest.warns(bp.ApproximationWarning):
        answer = bp.query(network, "y")
    assert answer[1] == pytest.approx(risk(30), abs=1e-3)
    assert 0 < answer.attrs["std_error"][1] < 1e-3
    given_y = bp.query(network, "p3", {"y": 1})[1]
    assert given_y == pytest.approx(0.3 * risk(29, 1) / risk(30), abs=3e-3)
    assert bp.marginals(network, {"y": 1})["p3"][1] == pytest.approx(given_y, abs=3e-3)
    soft = bp.query(network, "y", {"p0": {0: 0.3, 1: 0.7}})[1]
    assert soft == pytest.approx((risk(29) + risk(29, 1)) / 2, abs=1e-3)
    assert_allclose(
        bp.effect(network, "y", "p0")["probability"][1::2], [risk(29), risk(29, 1)], atol=1e-3
    )
    drawn = bp.sample(network, 20_000, evidence={"y": 1}, seed=0)
    assert (drawn["p3"] == 1).mean() == pytest.approx(given_y, abs=0.015)
    with pytest.raises(bp.TooLargeError, match="too entangled"):
        bp.most_probable(network)


def test_rare_evidence_on_a_parent_costs_no_accuracy():
    network = alike(Logistic(), LOGISTIC, {"sign": [[1, 0], [1 - 1e-9, 1e-9]]})
    assert bp.query(network, "y", {"sign": 1})[1] == pytest.approx(risk(29, 1), abs=1e-3)
    assert bp.log_likelihood(network, {"sign": [1], "y": [1]})[0] == pytest.approx(
        np.log(0.3e-9 * risk(29, 1)), abs=3e-3
    )


def test_only_the_wide_rows_of_a_table_are_sampled():
    rows = pd.DataFrame(np.ones((9, 30)), columns=NAMES)
    rows.iloc[4, 1:], rows.iloc[7, 20:] = np.nan, np.nan
    with pytest.warns(bp.ApproximationWarning, match="The answer is"):
        got = bp.predict_proba(alike(Logistic(), LOGISTIC), rows, "y")[1]
    assert got[4] == pytest.approx(risk(29, 1), abs=1e-3)
    assert_allclose(got[[0, 7]], [risk(0, 30), risk(10, 20)], rtol=1e-12)


def test_a_gaussian_node_with_terms_is_sampled_too():
    network, shares = alike(Gaussian(terms="additive"), NORMAL), stats.binom.pmf(COUNTS, 30, 0.3)
    answer = bp.query(network, "y")
    assert_allclose([answer.mean(), answer.variance()], [4.5, 1 + 30 * 0.21 / 4], rtol=5e-3)
    assert answer.cdf(3) == pytest.approx(shares @ stats.norm.cdf(3, COUNTS / 2), abs=2e-3)
    with pytest.raises(bp.TooLargeError, match="Hardly any"):
        bp.query(network, "p0", {"y": 40})


def test_a_sampled_effect_has_the_interval_of_the_rows_average():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(3, size=(3000, 8))).add_prefix("z")
    frame = frame.join(pd.DataFrame(random.normal(size=(3000, 5))).add_prefix("x"))
    kinds = dict.fromkeys(frame.columns[8:], Gaussian()) | {"y": Logistic()}
    graph = bp.Structure([(c, "y") for c in frame], kinds=kinds)
    frame["y"] = 1 * (
        random.random(3000) < expit((frame - frame.mean()) @ random.normal(0, 0.4, 13))
    )
    model = bp.fit(graph, frame)
    assert_allclose(bp.effect(model, "y", "z0"), bp.effect(model, "y", "z0", data=frame), atol=6e-3)
    share = bp.credible_interval(model, "y").loc[1]
    assert share["std"] == pytest.approx(frame["y"].sem(), rel=0.05)


@pytest.mark.parametrize("steepness", [0.5, 4])
def test_the_rough_rules_of_a_large_e_step_give_the_same_fit(steepness, monkeypatch):
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.normal(size=(450, 3)), columns=list("abc"))
    cumulative = softmax(x.to_numpy() @ random.normal(0, steepness, (3, 4)), axis=1).cumsum(1)
    frame = x.mask(random.random(x.shape) < 0.25).assign(
        y=(random.random((450, 1)) > cumulative).sum(1)
    )
    graph = bp.Structure(
        "[a][b][c][y|a:b:c]", kinds=dict.fromkeys(x, Gaussian()) | {"y": Logistic()}
    )
    rough = bp.fit(graph, frame, em=bp.EMOptions(tol=1e-10))
    assert rough.report.approximate_rows > solver._MANY_APPROXIMATE_ROWS
    monkeypatch.setattr(solver, "_MANY_APPROXIMATE_ROWS", np.inf)
    fine = bp.fit(graph, frame, em=bp.EMOptions(start=rough, tol=1e-10))
    assert_allclose(bp.predict_proba(rough, x, "y"), bp.predict_proba(fine, x, "y"), atol=1e-3)


def test_information_through_a_logistic_node_is_that_of_the_joint_density():
    kinds = {"x": Gaussian(), "y": Logistic(), "z": Gaussian()}
    entries = {
        "x": {"intercept": 0, "sd": 1},
        "y": {"intercept": [0], "coefficients": {"x": [2]}},
        "z": {"intercept": [0, 3], "coefficients": {"x": [1, -0.5]}, "sd": [1, 0.5]},
    }
    network = bp.Network(
        bp.Structure("[x][y|x][z|x:y]", states={"y": [0, 1]}, kinds=kinds), entries
    )
    x, z = np.meshgrid(np.linspace(-7, 7, 281), np.linspace(-10, 10, 401), indexing="ij")
    given_y = stats.norm.pdf(z, x, 1), stats.norm.pdf(z, 3 - 0.5 * x, 0.5)
    p = stats.norm.pdf(x) * (expit(-2 * x) * given_y[0] + expit(2 * x) * given_y[1])
    p /= p.sum()
    with pytest.warns(bp.ApproximationWarning):
        got = bp.value_of_information(network, "x")["z"]
    assert got == pytest.approx((p * np.log(p / np.outer(p.sum(1), p.sum(0)))).sum(), abs=1e-3)


@pytest.mark.filterwarnings("ignore::bnlearn_params.ApproximationWarning")
@pytest.mark.parametrize("kind", [Logistic(), Gaussian(terms="additive")])
def test_an_impossible_row_spoils_no_other(kind):
    xs, is_number = [f"x{k}" for k in range(30)], isinstance(kind, Gaussian)
    states = dict.fromkeys(xs if is_number else [*xs, "y"], (0, 1))
    graph = bp.Structure([(x, "y") for x in xs], states=states, kinds={"y": kind})
    line = {"intercept": [-3.0], "coefficients": dict.fromkeys(xs, ((0.3,),))}
    if is_number:
        line = {"intercept": 0, "coefficients": dict.fromkeys(xs, (0.3,)), "sd": 1}
    network = bp.Network(graph, dict.fromkeys(xs, (0.7, 0.3)) | {"x0": [1, 0], "y": line})
    for verb in bp.log_likelihood, lambda *given: bp.predict(*given, "y"):
        with pytest.warns(bp.BayesNetWarning, match="1 row is impossible"):
            got = verb(network, {"x0": [0, 1], "y": [1, 1]})
        assert next(iter(got)) == next(iter(verb(network, {"x0": [0], "y": [1]})))
        assert pd.isna(list(got)[1]) or list(got)[1] == -np.inf
