"""Regressions on terms, against statsmodels and against the same network without terms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian, Logistic
from tests import mixed, oracle

FORMULAS = {
    "C(a) + C(b) + x + z": "additive",
    "C(a) * C(b) + x + z": ["a", "b", ("a", "b"), "x", "z"],
    "C(a) * x + C(b) + z": ["a", "x", ("x", "a"), "b", "z"],
    "C(a) + C(a):x + C(b) + z": ["a", ("a", "x"), "b", "z"],
    "C(a) * C(b) * x + z": [
        "a",
        "b",
        "x",
        "z",
        ("a", "b"),
        ("a", "x"),
        ("b", "x"),
        ("a", "b", "x"),
    ],
}


def cases(rows=600, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.integers(3, size=rows), random.integers(2, size=rows)
    x, z = 5 + a + random.normal(size=rows), random.normal(size=rows)
    mean = a - b + (0.5 - 0.3 * a) * (x - 6) + 0.5 * z
    frame = pd.DataFrame({"a": a, "b": b, "x": x, "z": z})
    return frame.assign(
        y=mean + random.normal(size=rows), e=1 * (random.random(rows) < expit(mean))
    )


def graph_of(node, kind):
    kinds = {"x": Gaussian(), "z": Gaussian(), node: kind}
    return bp.Structure(f"[a][b][x|a][z][{node}|a:b:x:z]", kinds=kinds)


def factors(name):
    """Turn a coefficient's name, ours or patsy's, into the set of its factors."""
    name = name.replace("C(", "").replace(")[T.", "=").replace(")[", "=").replace("]", "")
    return frozenset(name.replace("Intercept", "(intercept)").split(":"))


def assert_same_table(ours, peer):
    ours = ours.drop("(sd)", errors="ignore").rename(factors)
    want = pd.concat([peer.params, peer.bse, peer.conf_int()], axis=1).rename(factors)
    assert list(ours) == ["estimate", "std_error", "lower", "upper"]
    assert set(ours.index) == set(want.index)
    assert_allclose(ours.reindex(want.index), want, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("formula", FORMULAS)
def test_least_squares_equals_statsmodels(formula):
    model = bp.fit(graph_of("y", Gaussian(terms=FORMULAS[formula])), cases(), method="mle")
    peer = smf.ols(f"y ~ {formula}", cases()).fit()
    assert_same_table(model.cpd("y").to_frame(), peer)
    assert_allclose(bp.predict(model, cases(), "y"), peer.predict())
    assert model.cpd("y").parameters["sd"] == pytest.approx(np.sqrt(peer.ssr / peer.nobs))


@pytest.mark.parametrize("formula", FORMULAS)
def test_logistic_regression_equals_statsmodels(formula):
    model = bp.fit(graph_of("e", Logistic(terms=FORMULAS[formula])), cases(), method="mle")
    peer = smf.logit(f"e ~ {formula}", cases()).fit(disp=0)
    assert_same_table(model.cpd("e").to_frame(), peer)
    assert_allclose(bp.predict_proba(model, cases(), "e")[1], peer.predict(), atol=1e-6)


def test_the_default_prior_gives_the_intervals_of_least_squares():
    frame = cases(30)
    got = bp.fit(graph_of("y", Gaussian(terms="additive")), frame).cpd("y").to_frame(0.9)
    want = smf.ols("y ~ C(a) + C(b) + x + z", frame).fit().conf_int(0.1)
    assert_allclose(got[["lower", "upper"]][:-1], want, rtol=1e-6)


def by_configuration(model):
    """Return the same distribution, with a line for each configuration found by prediction."""
    a, b = np.indices((3, 2)).reshape(2, -1)
    at = lambda x, z: bp.predict(model, {"a": a, "b": b, "x": x + 0.0 * a, "z": z + 0.0 * a}, "y")  # noqa: E731
    origin, of_x, of_z = (at(*point).to_numpy().reshape(3, 2) for point in [(0, 0), (1, 0), (0, 1)])
    sd = np.full((3, 2), model.cpd("y").parameters["sd"])
    y = {"intercept": origin, "coefficients": {"x": of_x - origin, "z": of_z - origin}, "sd": sd}
    entries = {v: model.cpt(v).values for v in "ab"} | {v: model.cpd(v).parameters for v in "xz"}
    states, kinds = {"a": [0, 1, 2], "b": [0, 1]}, dict.fromkeys("xyz", Gaussian())
    return bp.Network(
        bp.Structure(model.structure.edges, states=states, kinds=kinds), entries | {"y": y}
    )


@pytest.mark.parametrize("formula", FORMULAS)
def test_inference_with_gaps_is_that_of_the_expanded_network(formula):
    frame = oracle.blanked(cases(150).drop(columns="e"), 0.25)
    model = bp.fit(graph_of("y", Gaussian(terms=FORMULAS[formula])), frame)
    expanded = by_configuration(model)
    assert_allclose(bp.log_likelihood(model, frame), bp.log_likelihood(expanded, frame))
    for verb, node in (bp.predict, "x"), (bp.predict, "y"), (bp.predict_proba, "b"):
        assert_allclose(verb(model, frame, node), verb(expanded, frame, node), atol=1e-9)


def test_em_ends_at_a_peak_of_the_likelihood():
    frame = oracle.blanked(cases(200).drop(columns="e"), 0.2)
    graph = graph_of("y", Gaussian(terms=FORMULAS["C(a) * x + C(b) + z"]))
    model = bp.fit(graph, frame, method="mle", em=bp.EMOptions(tol=1e-12))
    entries = {v: model.cpt(v).values for v in "ab"} | {v: model.cpd(v).parameters for v in "xz"}
    y, best = model.cpd("y").parameters, bp.log_likelihood(model, frame).sum()
    for step in -1e-3, 1e-3:
        moves = [
            {"coefficients": y["coefficients"] | {k: x + step}}
            for k, x in y["coefficients"].items()
        ]
        for move in [*moves, {"sd": y["sd"] + step}, {"intercept": y["intercept"] + step}]:
            moved = bp.Network(model.structure, entries | {"y": y | move})
            assert bp.log_likelihood(moved, frame).sum() < best


@pytest.mark.parametrize("kind", [Gaussian, Logistic])
def test_twenty_discrete_parents_are_never_expanded(kind):
    random, names = np.random.default_rng(0), [f"p{k}" for k in range(20)]
    frame = pd.DataFrame(random.integers(4, size=(1500, 20)), columns=names)
    y = (frame == 1).sum(axis=1) * 0.3 - 1.5 + random.normal(size=1500)
    frame["y"] = y if kind is Gaussian else 1 * (y > 0)
    graph = bp.Structure([(p, "y") for p in names], kinds={"y": kind(terms="additive")})
    formula = "y ~ " + " + ".join(f"C({p})" for p in names)
    peer = (
        smf.ols(formula, frame).fit() if kind is Gaussian else smf.logit(formula, frame).fit(disp=0)
    )
    table = bp.fit(graph, frame, method="mle").cpd("y").to_frame()
    assert_same_table(table, peer)
    with_gaps = bp.fit(graph, oracle.blanked(frame, 0.02), method="mle").cpd("y").to_frame()
    assert (abs(with_gaps["estimate"] - table["estimate"]) < 1.5 * table["std_error"]).all()


def test_a_chain_has_a_slope_for_each_state_that_it_leaves():
    random, last = np.random.default_rng(0), bp.previous("s")
    x, s = random.normal(size=(200, 8)), np.zeros((200, 8), int)
    s[:, 0] = random.integers(2, size=200)
    for t in range(1, 8):
        s[:, t] = random.random(200) < expit(np.where(s[:, t - 1], -x[:, t], 1.5 * x[:, t] - 1))
    kinds = {"x": Gaussian(), "s": Logistic(terms=[last, (last, "x")])}
    data = bp.Sequences({"id": np.arange(200).repeat(8), "x": x.ravel(), "s": s.ravel()}, id="id")
    model = bp.fit(bp.Structure("[x][s|x:s(t-1)]", kinds=kinds), data, method="mle")
    steps = pd.DataFrame({"s": s[:, 1:].ravel(), "last": s[:, :-1].ravel(), "x": x[:, 1:].ravel()})
    peer = smf.logit("s ~ C(last) + C(last):x", steps).fit(disp=0)
    table = model.cpd("s").to_frame()
    assert_allclose(table[["estimate", "std_error"]].T, [peer.params, peer.bse], rtol=1e-5)
    given = {("s", 1): 0, ("x", 2): 1.0}
    want = peer.predict({"last": [0], "x": [1.0]})[0]
    assert bp.query(bp.unroll(model, 3), ("s", 2), given)[1] == pytest.approx(want)


def test_a_hidden_level_with_terms_is_that_with_configurations():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"u": random.integers(2, size=60), "y": random.normal(size=60)})
    data, states = bp.Sequences(frame), {"u": [0, 1]}
    networks = []
    for kind, level in [
        (Gaussian(terms="additive"), {"intercept": 0.1, "sd": 0.5}),
        (Gaussian(), {"intercept": [0.1, 1.1], "sd": [0.5, 0.5]}),
    ]:
        graph = bp.Structure(
            "[u][h|u:h(t-1)][y|h]", states=states, kinds={"h": kind, "y": Gaussian()}
        )
        last = bp.previous("h")
        later, first = (
            ({"u": [1.0], last: 0.8}, {"u": [1.0]}) if kind.terms else ({last: [0.8] * 2}, {})
        )
        y = {"intercept": 0, "coefficients": {"h": 1}, "sd": 0.7}
        entries = {"u": [0.5, 0.5], "h": level | {"coefficients": later}, "y": y}
        networks.append(bp.Network(graph, entries, initial={"h": level | {"coefficients": first}}))
    assert_allclose(*(bp.log_likelihood(network, data) for network in networks))
    assert_allclose(*(bp.predict(network, data, "h") for network in networks))


@pytest.mark.parametrize(("node", "kind"), [("y", Gaussian), ("e", Logistic)])
def test_the_prior_ignores_the_order_of_states_and_the_origin(node, kind):
    frame, kind = cases(40), kind(terms=FORMULAS["C(a) * x + C(b) + z"])
    other = frame.assign(a=(frame["a"] + 1) % 3, x=100 * frame["x"] + 1000)
    verb = bp.predict if node == "y" else bp.predict_proba
    assert_allclose(*(verb(bp.fit(graph_of(node, kind), x), x, node) for x in (frame, other)), 1e-4)


def test_files_keep_the_terms(tmp_path):
    model = bp.fit(graph_of("y", Gaussian(terms=FORMULAS["C(a) * x + C(b) + z"])), cases())
    for name in "a.json", "a.net":
        bp.save(model, tmp_path / name)
        back = bp.load(tmp_path / name)
        assert_allclose(bp.log_likelihood(back, cases()), bp.log_likelihood(model, cases()))
    back = bp.load(tmp_path / "a.json")
    assert back.cpd("y").to_frame().equals(model.cpd("y").to_frame())
    assert_allclose(mixed.flat(back), mixed.flat(model))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (["a", "b", "x"], "No term of 'y' has its parent 'z'"),
        (["a", "b", ("x", "z")], "at most one that is continuous"),
        (["a", "b", "x", "z", "a:x"], r'Write an interaction as \("a", "b"\)'),
        (["a", "b", "x", "z", ("a", "b"), ("b", "a")], "repeats"),
        ("a + b", "terms must be a list"),
    ],
)
def test_bad_terms_are_refused(terms, message):
    with pytest.raises(bp.StructureError, match=message):
        graph_of("y", Gaussian(terms=terms))


@pytest.mark.parametrize("kind", [Gaussian, Logistic])
def test_an_interaction_that_no_case_shows_draws_a_warning(kind):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(2, size=(200, 3)), columns=["a", "b", "y"])
    frame["y"] = random.normal(size=200) if kind is Gaussian else frame["y"]
    graph = bp.Structure("[a][b][y|a:b]", kinds={"y": kind(terms=["a", "b", ("a", "b")])})
    bp.fit(graph, frame)
    with pytest.warns(bp.BayesNetWarning, match="terms of 'y' are constant or collinear"):
        bp.fit(graph, frame[frame["a"] + frame["b"] < 2])


def test_terms_are_not_taken_for_ordinal():
    with pytest.raises(bp.StructureError, match=r"Logistic\(terms='additive'\)"):
        Logistic("additive")


def test_the_table_names_the_outcomes_transform():
    graph = bp.Structure("[a][y|a]", kinds={"y": Gaussian("log", "additive")})
    model = bp.fit(graph, {"a": [0, 1] * 4, "y": np.arange(1.0, 9)})
    assert model.cpd("y").to_frame().index.name == "log(y)"
    assert repr(model.cpd("y")).startswith("P(log(y) | a)")
    with pytest.raises(bp.DataError, match="In the setting, 'y' is 0"):
        bp.do(model, {"y": 0})
