"""Verbs on one case give the posterior predictive answer for draws, as enumeration does."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bnlearn_params as bp
from bnlearn_params.inference import one_case
from tests.engines.test_pieces import grid

pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")
FLAT = bp.priors.Symmetric(1)
STATES = {name: [0, 1] for name in "abcd"}
GRAPH = bp.Structure("[a][b|a][c|b][d]", states=STATES)


@pytest.fixture(scope="module")
def draws():
    """So few draws that their tables are correlated, even those of nodes with no path between."""
    cases = {"a": [0, 1, 1], "b": [0, None, 1], "c": [0, 1, 1], "d": [0, 0, 1]}
    return bp.sample_posterior(GRAPH, cases, prior=FLAT, draws=8, chains=2, seed=0)


@pytest.fixture(scope="module")
def joint(draws):
    """The predictive P(a, b, c, d)."""
    return np.einsum("xya,xyab,xybc,xyd->abcd", *(draws[v] for v in "abcd")) / 16


def unit(p):
    return p / p.sum()


@pytest.mark.parametrize("work", [10**6, 0], ids=["one tree", "a query for each factor"])
def test_queries_and_marginals_weigh_draws_by_all_the_evidence(draws, joint, work, monkeypatch):
    monkeypatch.setattr(one_case, "_MOST_WHOLE_TREE_WORK", work)
    evidence, given = {"c": {0: 0.2, 1: 0.9}, "d": 1}, unit(joint[..., 1] @ [0.2, 0.9])
    assert bp.query(draws, ["a", "b"], evidence).to_numpy() == pytest.approx(given.ravel())
    answers = bp.marginals(draws, evidence)
    assert [*answers["a"], *answers["b"]] == pytest.approx([*given.sum(1), *given.sum(0)])
    assert answers["a"][0] != pytest.approx(bp.query(draws.mean, "a", evidence)[0], abs=1e-3)


def test_explanations_and_information_are_those_of_the_predictive(draws, joint):
    change = unit(joint[:, :, 1, 0].sum(1)) - unit(joint[..., 0].sum((1, 2)))
    assert bp.explain(draws, "a", {"c": 1, "d": 0}).loc["c"].to_numpy() == pytest.approx(change)
    pair = unit(joint[..., 0].sum(1))
    want = special.rel_entr(pair, np.outer(pair.sum(1), pair.sum(0))).sum()
    assert bp.value_of_information(draws, "a", {"d": 0})["c"] == pytest.approx(want)


def test_the_diagram_shows_the_predictive(draws, joint):
    texts = [text.get_text() for text in bp.plot.network(draws, {"c": 1, "d": 0}).texts]
    plt.close("all")
    assert f"{unit(joint[:, :, 1, 0].sum(1))[0]:.1%}" in texts


def test_evidence_that_every_draw_rules_out_is_refused():
    never = bp.constraints.Between("d", 1, 0, 0)
    cases = dict.fromkeys("abcd", (0, 0))
    draws = bp.sample_posterior(GRAPH, cases, constraints=[never], draws=8, seed=0)
    for ask in (bp.marginals, lambda *given: bp.query(given[0], "a", given[1])):
        with pytest.raises(bp.ImpossibleEvidenceError):
            ask(draws, {"d": 1})


def test_a_sampled_answer_is_pooled_too_and_keeps_its_standard_error(monkeypatch):
    network = grid(6)
    draws = bp.sample_posterior(network, bp.sample(network, 9, seed=0), draws=8, chains=1, seed=0)
    want = bp.query(draws, "n3_3", {"n5_5": "a"})
    monkeypatch.setattr(bp.settings, "tree_cells", 150)
    monkeypatch.setattr(bp.settings, "approximate_draws", 4000)
    with pytest.warns(bp.ApproximationWarning):
        got = bp.query(draws, "n3_3", {"n5_5": "a"})
    assert 0 < abs(got["a"] - want["a"]) < 4 * got.attrs["std_error"]["a"] < 0.08


def test_a_number_has_the_weighted_mixture_of_its_draws():
    graph = bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", bp.kinds.Gaussian()))
    cases = {"x": [0.2, -0.7, 1.1, 0.4], "y": [0.9, -0.4, 1.0, 0.1]}
    draws = bp.sample_posterior(graph, cases, draws=50, chains=1, seed=0)
    x, y = draws["x"], draws["y"]
    weights = unit(stats.norm(x["intercept"], x["sd"]).pdf(2))
    each = stats.norm(y["intercept"] + 2 * y["coefficients"]["x"], y["sd"])
    for answer in (bp.query(draws, "y", {"x": 2}), bp.marginals(draws, {"x": 2})["y"]):
        assert answer.cdf(0.5) == pytest.approx((weights * each.cdf(0.5)).sum())
    lower, _ = draws.posterior("y").interval(0.8)
    assert lower["sd"] == pytest.approx(np.quantile(y["sd"], 0.1))


def test_what_needs_one_network_takes_the_mean(draws, tmp_path):
    mean, cases = draws.mean, pd.DataFrame({"a": [0, None], "b": 1, "c": 0, "d": 1})
    assert bp.most_probable(draws, {"c": 1}) == bp.most_probable(mean, {"c": 1})
    assert bp.kl_divergence(draws, mean) == bp.kl_divergence(mean, draws) == pytest.approx(0)
    assert bp.priors.Expert(draws, 5) == bp.priors.Expert(mean, 5)
    assert bp.EMOptions(start=draws) == bp.EMOptions(start=mean)
    assert bp.fit(draws, cases) == bp.fit(GRAPH, cases)
    bp.save(draws, tmp_path / "mean.net")
    assert bp.load(tmp_path / "mean.net").cpt("b").values == pytest.approx(mean.cpt("b").values)


def test_a_table_of_draws_reads_like_the_dirichlet_that_they_come_from():
    cases = bp.sample(bp.example("asia"), 30, seed=0)
    graph = bp.Structure("[smoke][bronc][dysp|smoke:bronc]")
    want = bp.fit(graph, cases, prior=FLAT).posterior("dysp")
    got = bp.sample_posterior(graph, cases, prior=FLAT, seed=0).posterior("dysp")
    assert got.variance == pytest.approx(want.variance, rel=0.12)
    assert np.array(got.interval(0.8)) == pytest.approx(np.array(want.interval(0.8)), abs=0.02)
    pd.testing.assert_frame_equal(got.to_frame(0.8), want.to_frame(0.8), atol=0.02)
    assert (got.node, got.parents, got.states) == (want.node, want.parents, want.states)
    assert "credible" in repr(got)
    assert "<small>" in got._repr_html_()


def test_a_fixed_node_has_no_posterior(draws):
    with pytest.raises(bp.BayesNetError, match="was fixed"):
        bp.do(draws, {"b": 0}).posterior("b")


@pytest.mark.parametrize("kind", [bp.kinds.Table(), bp.kinds.Logistic(), bp.kinds.Gaussian()])
def test_checks_allow_for_the_spread_of_draws_as_for_the_cases_of_a_fit(kind):
    random = np.random.default_rng(0)
    cases = pd.DataFrame({"a": random.integers(2, size=5100), "y": random.normal(size=5100)})
    if not kind.is_continuous:
        cases["y"] = cases["y"] > 0
    graph, old, new = bp.Structure("[a][y|a]", kinds={"y": kind}), cases[:100], cases[100:]
    draws = bp.sample_posterior(graph, old, draws=200, seed=0)
    got, want, naive = (
        bp.check_tables(model, new).set_index(["node", "given"]).sort_index()["p_value"]["y"]
        for model in (draws, bp.fit(graph, old), draws.mean)
    )
    assert naive.min() < 1e-6 < 0.01 < got.min()
    assert got.to_numpy() == pytest.approx(want.to_numpy(), abs=0.2)
