"""`compare`, against closed forms and SciPy's exact tests."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bnlearn_params as bp
from tests.clinic import admitted, cases_of, clinic, course, fever, marker
from tests.formats.experts import DNE, refined
from tests.own_kinds import Poisson

G = bp.kinds.Gaussian


def die(*p):
    return bp.Network(bp.Structure("[d]", states={"d": list(range(len(p)))}), {"d": p})


def throws(*counts):
    return pd.DataFrame({"d": np.repeat(range(len(counts)), counts)})


def only(frame):
    [row] = frame.to_dict("records")
    return row


def marked(frame):
    return set(map(tuple, frame.loc[frame["contradicted"], ["node", "given"]].to_numpy()))


def test_the_rows_of_an_experts_file(write):
    expert = bp.load(write("a.dne", DNE), partial=True)
    frame = bp.compare(expert, refined(expert))
    assert frame["node"].value_counts().to_dict() == {"Leak": 6, "Noise": 3, "Wear": 2}
    assert frame["distance"].is_monotonic_decreasing
    row = only(frame[frame["given"] == "Service=skip"])
    assert [row[x] for x in ("cases", "distance", "old", "new")] == pytest.approx(
        [10, 0.3, 0.6, 0.3]
    )
    assert (row["state"], row["contradicted"]) == ("lo", True)
    assert frame.loc[frame["node"] == "Noise", ["old", "p_value"]].isna().all(axis=None)
    assert frame.loc[frame["cases"] == 0, "p_value"].isna().all()


def test_any_order_of_nodes_parents_and_states():
    truth = clinic()
    states = {x: truth.states(x)[::-1] for x in truth.nodes if truth.states(x)}
    kinds = {x: truth.structure.kind(x) for x in truth.nodes}
    turned = bp.Structure(truth.structure.edges[::-1], states=states, kinds=kinds)
    cases = cases_of(truth, 400, seed=0)
    fits = (bp.fit(x, cases, method="mle") for x in (truth, turned))
    assert bp.compare(*fits)["distance"].max() < 1e-3


@pytest.mark.parametrize(("p", "counts"), [(0.3, (9, 5)), (0.001, (2, 40)), (0.5, (0, 4))])
def test_against_stated_numbers_it_is_the_binomial_test(p, counts):
    old = die(p, 1 - p)
    tails = (
        stats.binomtest(counts[0], sum(counts), p, side).pvalue for side in ("less", "greater")
    )
    assert only(bp.compare(old, refined(old, throws(*counts))))["p_value"] == pytest.approx(
        2 * min(tails)
    )


def test_each_state_is_a_test_and_so_is_each_row():
    old = die(0.1, 0.4, 0.5)
    row = only(bp.compare(old, bp.fit(old, throws(7, 6, 7))))
    assert row["p_value"] == pytest.approx(3 * 2 * stats.binom.sf(6, 20, 0.1))
    assert row["contradicted"]
    many = bp.Structure([], states={x: [0, 1, 2] for x in "abcd"})
    old = bp.Network(many, dict.fromkeys("abcd", (0.1, 0.4, 0.5)))
    cases = dict.fromkeys("abcd", throws(7, 6, 7)["d"])
    assert not bp.compare(old, bp.fit(old, cases))["contradicted"].any()


@pytest.mark.filterwarnings("ignore:The expert holds")
def test_a_case_against_a_zero_and_none():
    old = die(0, 1)
    assert only(bp.compare(old, refined(old, throws(1, 500))))["p_value"] == 0
    assert only(bp.compare(old, bp.fit(old, throws(0, 500))))["p_value"] == 1


@pytest.mark.parametrize(("first", "second"), [((0, 100), (10, 90)), ((12, 8), (300, 700))])
def test_two_fits_are_near_fishers_test_and_an_update_tests_the_added_cases(
    first, second, tmp_path
):
    fit = lambda counts: bp.fit(die(0.5, 0.5), throws(*counts), method="mle")  # noqa: E731
    exact = 2 * min(stats.fisher_exact([first, second], x).pvalue for x in ("less", "greater"))
    found = only(bp.compare(fit(first), fit(second)))["p_value"]
    assert found == pytest.approx(exact, rel=0.2)
    for decay, name in (1, "a.json"), (0.5, "a.json"):
        bp.save(bp.update(fit(first), throws(*second), decay=decay), tmp_path / name)
        assert only(bp.compare(fit(first), bp.load(tmp_path / name)))["p_value"] == pytest.approx(
            found
        )


def test_experience_counts_in_an_update_and_not_as_a_prior(write):
    text = "bnet n { node d { states = (x, y); probs = (0.9, 0.1); numcases = 1; }; };"
    old, cases = bp.load(write("a.dne", text)), {"d": ["x", "y"] * 50}
    assert not only(bp.compare(old, bp.update(old, cases)))["contradicted"]
    assert only(bp.compare(old, refined(old, cases)))["contradicted"]


def test_old_draws_are_worth_their_cases():
    new = bp.fit(die(0.5, 0.5), throws(300, 700))
    prior = bp.priors.Symmetric(1)
    olds = (f(new, throws(20, 20), prior=prior) for f in (bp.fit, bp.sample_posterior))
    of_fit, of_draws = (only(bp.compare(old, new))["p_value"] for old in olds)
    assert 0.4 < of_draws / of_fit < 2.5


def test_a_survey_and_gaps_count_for_what_they_tell():
    old, cases = die(0.5, 0.5), throws(240, 160)
    assert only(bp.compare(old, bp.fit(old, cases)))["contradicted"]
    survey = bp.Survey(cluster=np.arange(400) // 10)
    assert not only(bp.compare(old, bp.fit(old, cases, weights=survey)))["contradicted"]
    pair = bp.Structure("[d][e|d]", states={"d": [0, 1], "e": [0, 1]})
    old = bp.Network(pair, {"d": [0.5, 0.5], "e": np.full((2, 2), 0.5)})
    gappy = pd.DataFrame({"d": [0] * 12 + [1] * 8 + [None] * 980, "e": [0, 1] * 500})
    assert not bp.compare(old, bp.fit(old, gappy))["contradicted"].any()


def test_a_fixed_table_is_tested_too():
    old = die(0.5, 0.5)
    row = only(bp.compare(old, bp.fit(old, throws(90, 10), fixed=["d"])))
    assert (row["distance"], row["contradicted"]) == (0, True)


def normal(mean, sd, kind=G()):  # noqa: B008
    return bp.Network(bp.Structure("[y]", kinds={"y": kind}), {"y": {"intercept": mean, "sd": sd}})


@pytest.mark.parametrize(
    ("new", "density", "state"),
    [
        (normal(3.5, 1), stats.norm(3.5, 1), "mean"),
        (normal(3, 0.2), stats.norm(3, 0.2), "sd"),
        (normal(2, 0.2, G("log")), stats.lognorm(0.2, scale=np.e**2), "median"),
    ],
)
def test_the_distance_between_numbers(new, density, state):
    grid = np.linspace(-10, 30, 400_001)
    exact = integrate.trapezoid(np.abs(stats.norm(3, 1).pdf(grid) - density.pdf(grid)), grid) / 2
    row = only(bp.compare(normal(3, 1), new))
    assert (row["distance"], row["state"]) == (pytest.approx(exact, abs=1e-5), state)
    assert row["new"] == pytest.approx({"sd": density.std()}.get(state, density.median()))
    assert np.isnan([row["cases"], row["p_value"]]).all()
    assert only(bp.compare(new, normal(3, 1)))["distance"] == pytest.approx(exact, abs=1e-5)


def test_a_changed_slope_is_named():
    tilted = clinic(marker=marker(intercept=(-5, 3), slope=[0.2, 0.1]))
    first, second = bp.compare(clinic(), tilted)[:2].to_dict("records")
    assert (first["given"], first["state"]) == ("ill=no", "slope on age")
    assert (first["old"], first["new"]) == pytest.approx((0.1, 0.2))
    # The means differ by a standard normal z, and two normals that far apart by 2 Φ(|z| / 2) − 1.
    assert first["distance"] == pytest.approx(2 / np.pi * np.arctan(0.5), abs=0.02)
    assert second["distance"] < 1e-9


@pytest.mark.parametrize(
    ("change", "rows"),
    [
        ({}, set()),
        ({"marker": marker(sd=(1, 3))}, {("marker", "ill=yes")}),
        ({"admitted": admitted(-6, 0.1)}, {("admitted", "ill=no"), ("admitted", "ill=yes")}),
        ({"fever": fever(leak=0.17)}, {("fever", "smoker=no, ill=no")}),
    ],
)
def test_every_kind_is_marked_where_it_changed(change, rows):
    cases = cases_of(clinic(**change), 2000, seed=0)
    frame = bp.compare(clinic(), refined(clinic(), cases))
    assert rows <= marked(frame)
    assert {node for node, _ in marked(frame)} == set(change)
    assert_allclose(frame.groupby("node")["cases"].sum(), 2000)
    by_row = frame[frame["node"] == "marker"].set_index("given")["cases"]
    assert by_row["ill=yes"] == (cases["ill"] == "yes").sum()


def test_kinds_may_differ_and_draws_are_tested(asia, cases):
    smooth = bp.fit(bp.Structure(asia, kinds={"dysp": bp.kinds.Logistic()}), cases)
    exact = np.abs(smooth.cpt("dysp").values - asia.cpt("dysp").values)[..., 0]
    for pair in (asia, smooth), (smooth, asia):
        found = bp.compare(*pair).query("node == 'dysp'")["distance"]
        assert_allclose(found, np.sort(exact.ravel())[::-1])
    draws = bp.sample_posterior(asia, cases.assign(smoke="no"), draws=100, seed=0)
    assert ("smoke", "") in marked(bp.compare(asia, draws))
    assert ("either", "lung=no, tub=no") not in marked(bp.compare(asia, draws))


def test_over_time():
    model = refined(course(), cases_of(course(stay=0.6), 100, seed=0))
    frame = bp.compare(course(), model)
    assert marked(frame) == {("ill", "ill(t-1)=yes")}
    assert only(frame[frame["node"].map(str) == "ill(t=0)"])["cases"] == 100


def test_a_wide_node_has_one_row():
    causes = [f"c{k}" for k in range(14)]
    states = {x: [0, 1] for x in [*causes, "y"]}
    graph = bp.Structure(
        [(x, "y") for x in causes], states=states, kinds={"y": bp.kinds.NoisyMax(0)}
    )
    links = {x: [[1, 0], [1, 0]] for x in causes}
    old, new = (
        bp.Network(graph, {x: [0.5, 0.5] for x in causes} | {"y": {"leak": leak, "links": links}})
        for leak in ([0.9, 0.1], [0.6, 0.4])
    )
    row = only(bp.compare(old, new).query("node == 'y'"))
    assert (row["given"], row["distance"]) == ("(on average)", pytest.approx(0.3))


def test_other_structures_are_refused(asia, cases):
    other = bp.fit(bp.Structure(asia.structure.edges[1:], nodes=asia.nodes), cases)
    with pytest.raises(bp.StructureError, match=r"the old model has .* where the new one has"):
        bp.compare(asia, other)
    with pytest.raises(bp.StructureError, match="nodes differ"):
        bp.compare(asia, die(0.5, 0.5))
    with pytest.raises(bp.StructureError, match="continuous in just one"):
        bp.compare(normal(0, 1), bp.fit("[y]", {"y": ["a", "b"]}))


def test_a_right_expert_is_seldom_contradicted(asia):
    fits = (refined(asia, bp.sample(asia, 300, seed=seed)) for seed in range(100))
    assert sum(bp.compare(asia, model)["contradicted"].any() for model in fits) <= 5


def test_a_count_of_ones_own_kind():
    graph = bp.Structure("[n]", kinds={"n": Poisson()})
    old, new = (bp.fit(graph, {"n": counts * 50}) for counts in ([1.0, 3.0], [2.0, 6.0]))
    row, k = only(bp.compare(old, new)), np.arange(60)
    exact = np.abs(stats.poisson.pmf(k, row["old"]) - stats.poisson.pmf(k, row["new"])).sum() / 2
    assert (row["state"], row["contradicted"]) == ("mean", True)
    assert row["distance"] == pytest.approx(exact)


def test_decays_multiply_over_several_updates():
    old = bp.fit(die(0.5, 0.5), throws(50, 50), method="mle")
    new = bp.update(bp.update(old, throws(30, 10), decay=0.5), throws(40, 20), decay=0.5)
    added = bp.fit(old, throws(15 + 40, 5 + 20), method="mle")
    assert only(bp.compare(old, new))["p_value"] == pytest.approx(
        only(bp.compare(old, added))["p_value"]
    )


def test_a_files_row_with_no_experience_is_tested_as_it_stands(write):
    text = "bnet n { node d { states = (x, y); probs = (0.9, 0.1); numcases = 0; }; };"
    old = bp.load(write("a.dne", text))
    row = only(bp.compare(old, bp.update(old, {"d": ["x", "y"] * 5})))
    assert row["p_value"] == pytest.approx(2 * stats.binom.cdf(5, 10, 0.9))


def test_the_error_of_an_old_fit_counts_for_a_number_too():
    values = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    old, new = (bp.fit(normal(0, 1), {"y": y}) for y in (values[100::200] + 0.3, values))
    assert not only(bp.compare(old, new))["contradicted"]
    assert only(bp.compare(normal(0.3, 1), new))["contradicted"]


def test_only_a_true_update_has_its_old_cases_taken_off(tmp_path):
    first, other = (bp.fit(die(0.5, 0.5), throws(*x)) for x in ((500, 500), (520, 480)))
    grown = bp.update(other, throws(40, 30))
    bp.save(grown, tmp_path / "a.json")
    assert only(bp.compare(first, bp.load(tmp_path / "a.json")))["p_value"] > 0.2
    for name, model in ("a.net", first), ("b.net", grown):
        bp.save(model, tmp_path / name)
    assert only(bp.compare(*(bp.load(tmp_path / x) for x in ("a.net", "b.net"))))["p_value"] > 0.2
    for _ in range(30):
        other = bp.update(other, throws(1, 0))
    assert only(bp.compare(bp.fit(die(0.5, 0.5), throws(520, 480)), other))["contradicted"]


def test_only_the_priors_own_network_is_taken_as_stated(write):
    coin = die(0.5, 0.5)
    old = refined(coin, throws(12, 8))
    for new in bp.update(old, throws(500, 500)), refined(coin, throws(500, 500)):
        assert only(bp.compare(old, new))["p_value"] > 0.5
    by_node = bp.fit(coin, throws(500, 500), prior={"d": bp.priors.Expert(old, 5)})
    assert only(bp.compare(old, by_node))["contradicted"]


def test_what_a_prior_puts_in_a_zero_is_no_case(asia, tmp_path):
    for seed in range(5):
        model = bp.fit(asia, cases_of(asia, 500, seed, gaps=0.3), prior=bp.priors.BDeu(10))
        assert "either" not in dict(marked(bp.compare(asia, model)))
    bp.save(bp.fit(asia, cases_of(asia, 500, 0), prior=bp.priors.BDeu(10)), tmp_path / "a.dne")
    assert "either" not in dict(marked(bp.compare(asia, bp.load(tmp_path / "a.dne"))))


def test_an_update_of_a_number_tests_the_added_cases():
    values = np.random.default_rng(0).normal(size=2050)
    old = bp.fit(normal(0, 1), {"y": values[:2000]})
    for shift in 0, 1:
        row = only(bp.compare(old, bp.update(old, {"y": values[2000:] + shift})))
        assert row["contradicted"] == bool(shift)
