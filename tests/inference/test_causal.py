"""Setting nodes by hand: its units, what it keeps of a model, and what an effect only assumes."""

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.constraints import Between, Monotone

GAUSSIAN = bp.kinds.Gaussian()


def binary(text, nodes):
    return bp.Structure(text, states=dict.fromkeys(nodes, (0, 1)))


def coin_flips(nodes, rows=80):
    flips = np.random.default_rng(2).integers(2, size=(rows, len(nodes)))
    return pd.DataFrame(flips, columns=list(nodes))


@pytest.mark.parametrize("unit", [1e-14, 1, 1e12])
@pytest.mark.parametrize("origin", [0, 1e8])
def test_a_number_that_is_set_adds_no_variance_in_any_unit(unit, origin):
    """With the dose at 4, response = 1 + 2 · 4 + 3 · age + noise, and age is N(0.5, 0.1²)."""
    kinds = dict.fromkeys(["age", "dose", "response"], GAUSSIAN)
    graph = bp.Structure("[age][dose|age][response|age:dose]", kinds=kinds)
    slopes = {"age": 3, "dose": 2 / unit}
    entries = {
        "age": {"intercept": 0.5, "sd": 0.1},
        "dose": {"intercept": origin * unit, "coefficients": {"age": unit}, "sd": unit},
        "response": {"intercept": 1 - 2 * origin, "coefficients": slopes, "sd": 0.4},
    }
    answer = bp.query(bp.do(bp.Network(graph, entries), {"dose": (origin + 4) * unit}), "response")
    assert [answer.mean(), answer.standard_deviation()] == pytest.approx([10.5, 0.5])


@pytest.mark.filterwarnings("ignore::bnlearn_params.ApproximationWarning")
@pytest.mark.parametrize("unit", [1e-12, 1e9])
def test_a_logistic_child_sees_the_very_number_that_was_set(unit):
    kinds = {"dose": GAUSSIAN, "cured": bp.kinds.Logistic()}
    graph = bp.Structure("[dose][cured|dose]", states={"cured": [0, 1]}, kinds=kinds)
    entries = {
        "dose": {"intercept": 0, "sd": unit},
        "cured": {"intercept": [0], "coefficients": {"dose": [np.log(3) / unit]}},
    }
    treated = bp.do(bp.Network(graph, entries), {"dose": 2 * unit})
    assert bp.query(treated, "cured")[1] == pytest.approx(0.9)


@pytest.mark.filterwarnings("ignore:The data cannot identify", "ignore:.*R-hat")
def test_draws_remember_what_was_hidden_through_do():
    graph = binary("[h][w][x|h][y|x:h:w]", "hwxy")
    draws = bp.sample_posterior(graph, coin_flips("wxy"), hidden=["h"], draws=20, chains=1, seed=0)
    with pytest.warns(bp.BayesNetWarning, match="the hidden 'h' could confound"):
        bp.effect(bp.do(draws, {"w": 1}), "y", "x")


@pytest.mark.filterwarnings("ignore:.*R-hat")
def test_draws_remember_what_was_fixed_and_constrained_through_do():
    tables = {"w": [0.5, 0.5], "x": [0.3, 0.7], "y": np.full((2, 2, 2), 0.5)}
    network, data = bp.Network(binary("[w][x][y|w:x]", "wxy"), tables), coin_flips("wxy")
    draws = bp.sample_posterior(
        network, data, fixed=["x"], constraints=[Monotone("y", "x")], draws=20, chains=1, seed=0
    )
    treated = bp.do(draws, {"w": 1})
    assert bp.evaluate(draws, data)["parameters"] == 1 + 4
    assert bp.evaluate(treated, data[data["w"] == 1])["parameters"] == 4
    with pytest.warns(bp.BayesNetWarning, match="cannot hold zero"):
        bp.effect(treated, "y", "x")


@pytest.mark.parametrize("increasing", [True, False])
def test_an_effect_under_monotone_says_why_it_excludes_zero(increasing):
    """Here y is exactly independent of x."""
    graph, data = binary("[x][y|x]", "xy"), {"x": [0, 0, 1, 1] * 15, "y": [0, 1] * 30}
    free = bp.effect(bp.fit(graph, data), "y", "x").loc[1, 1]
    assert free["lower"] < 0 < free["upper"]
    model = bp.fit(graph, data, constraints=[Monotone("y", "x", increasing)])
    with pytest.warns(bp.BayesNetWarning, match=r"Monotone\('y', 'x'.*cannot hold zero"):
        bound = bp.effect(model, "y", "x").loc[1, 1]
    assert (np.sign(bound[["lower", "upper"]]) == (1 if increasing else -1)).all()


def test_only_a_path_that_is_monotone_all_along_assumes_a_sign():
    chain, data = [Monotone("m", "x"), Monotone("y", "m")], coin_flips("xmy")

    def effect(text, constraints, evidence=None):
        model = bp.fit(binary(text, "xmy"), data, constraints=constraints)
        return bp.effect(model, "y", "x", evidence).loc[1, 1]

    with pytest.warns(bp.BayesNetWarning, match="cannot hold zero"):
        assert effect("[x][m|x][y|m]", chain)["lower"] > 0
    with pytest.warns(bp.BayesNetWarning, match="pushes the interval away from zero"):
        effect("[x][m|x][y|m:x]", chain)
    for free in effect("[x][m|x][y|m]", chain[:1]), effect("[x][m|x][y|m:x]", chain, {"m": 1}):
        assert free["lower"] < 0 < free["upper"]


def test_rows_that_hold_only_what_was_set_by_hand_change_nothing():
    graph = binary("[x][y|x]", "xy")
    known = pd.DataFrame({"x": [0] * 5 + [1] * 4, "y": [0] * 6 + [1] * 3, "set": False})
    pending = pd.DataFrame({"x": [1, 1, 0], "y": np.nan, "set": True})
    data, marks = pd.concat([known, pending], ignore_index=True), {"x": "set"}
    never = Between("y", 1, 0, 0, given={"x": 0})
    model = bp.fit(graph, data, method="mle", interventions=marks, constraints=[never])
    assert model.cpt("x").values == pytest.approx([5 / 9, 4 / 9])
    assert model.cpt("y").values == pytest.approx(np.array([[1, 0], [0.25, 0.75]]), abs=1e-7)


def never_treated_when_mild(idle):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.integers(2, size=(1500, idle + 2))).add_prefix("c")
    data = data.rename(columns={"c0": "severe", "c1": "y"})
    data["t"] = data["severe"] * random.integers(2, size=1500)
    return [("severe", "t"), *((v, "y") for v in data if v != "y")], data


@pytest.mark.parametrize("method", ["bayes", "mle"])
def test_an_effect_in_a_group_that_was_never_treated_draws_a_warning(method):
    model = bp.fit(*never_treated_when_mild(idle=3), method=method)
    bp.effect(model, "y", "t", {"severe": 1})
    for evidence, share in ((None, r"(4|5)\d%"), ({"severe": 0}, "100%")):
        with pytest.warns(bp.BayesNetWarning, match=f"{share} .* same 'severe' had 't'=1"):
            bp.effect(model, "y", "t", evidence)


def test_rows_that_are_empty_by_chance_draw_a_warning_only_under_a_prior_that_cannot_learn():
    edges, data = never_treated_when_mild(idle=8)
    bp.effect(bp.fit(edges, data), "y", "t", {"severe": 1})
    with pytest.warns(bp.BayesNetWarning, match="same other parents.*default method"):
        bp.effect(bp.fit(edges, data, prior=bp.priors.BDeu(1)), "y", "t", {"severe": 1})
