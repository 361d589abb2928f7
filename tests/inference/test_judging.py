"""Scores, interventions and explanations, against their definitions on the enumerated joint."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from scipy import stats
from sklearn import metrics

import bnlearn_params as bp
from tests import mixed, oracle

K2 = bp.priors.Symmetric(1)


def answer(network, target, evidence):
    margin = oracle.margin(network, oracle.weighted(network, evidence), [target])
    return margin / margin.sum()


def without(evidence, *nodes):
    return {v: x for v, x in evidence.items() if v not in nodes}


@pytest.mark.parametrize("target", ["BP", "HISTORY"])
def test_scores_equal_scikit_learns(alarm, target):
    data, weights = oracle.blanked(bp.sample(alarm, 400, seed=0)), np.arange(400) % 4 / 2
    got, known = bp.evaluate(alarm, data, target, weights=weights), data[target].notna()
    p = bp.predict_proba(alarm, data, target)[known].to_numpy()
    y = data[target][known].cat.codes
    w = weights[known]
    best, tenths = p.max(1), np.ceil(p.max(1) * 10)
    want = {
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "accuracy": metrics.accuracy_score(y, p.argmax(1), sample_weight=w),
        "brier": sum(
            metrics.mean_squared_error(y == k, x, sample_weight=w) for k, x in enumerate(p.T)
        ),
        "auc": np.mean(
            [metrics.roc_auc_score(y == k, x, sample_weight=w) for k, x in enumerate(p.T)]
        ),
        "calibration_error": (w * (best - (p.argmax(1) == y))).groupby(tenths).sum().abs().sum()
        / w.sum(),
    }
    assert got.to_dict() == pytest.approx(want)
    total = bp.log_likelihood(alarm, data) @ weights
    assert bp.evaluate(alarm, data, weights=weights).tolist() == pytest.approx(
        [total, 509, 1018 - 2 * total, 509 * np.log(300) - 2 * total]
    )


def test_a_continuous_target_is_scored_by_its_density():
    network = mixed.random_mixed(0)
    data = oracle.blanked(bp.sample(network, 30, seed=0)).dropna(subset="x1")
    losses = bp.log_likelihood(network, data.drop(columns="x1")) - bp.log_likelihood(network, data)
    want = [
        losses.mean(),
        metrics.root_mean_squared_error(data["x1"], bp.predict(network, data, "x1")),
    ]
    assert bp.evaluate(network, data, "x1").tolist() == pytest.approx(want)


def test_groups_stay_whole_within_a_fold():
    data = pd.DataFrame({"who": np.arange(400) // 10, "y": np.arange(400) // 10 % 2})
    graph = bp.Structure("[who][y|who]", states={"who": range(40)})
    options = {"target": "y", "metrics": ["brier", "auc"]}
    assert bp.cross_validate(graph, data, K2, **options)["held_out"].tolist() == pytest.approx(
        [0.02, 1], abs=0.01
    )
    for groups in ("who", data["who"].sample(frac=1, random_state=0)):
        assert bp.cross_validate(graph, data, K2, groups=groups, **options)[
            "held_out"
        ].tolist() == [0.5, 0.5]


def test_the_check_of_tables_finds_the_row_that_changed(asia):
    model = bp.fit(asia, bp.sample(asia, 3000, seed=0))
    changed = bp.Network(
        asia, {v: asia.cpt(v).values for v in asia.nodes} | {"bronc": [[0.6, 0.4], [0.45, 0.55]]}
    )
    checks = bp.check_tables(model, bp.sample(changed, 3000, seed=1))
    assert checks.loc[0, ["node", "given"]].tolist() == ["bronc", "smoke=no"]
    assert checks["p_value"][0] < 1e-6 < 1e-3 < checks["p_value"][1]


@given(oracle.networks(zeros=False), oracle.seeds)
def test_do_and_effect_are_the_truncated_product(network, seed):
    assume(len(network.nodes) > 1)
    target, cause = np.random.default_rng(seed).permutation(network.nodes)[:2].tolist()
    evidence, wants = without(oracle.random_evidence(network, seed), target, cause), []
    for code, state in enumerate(network.states(cause)):
        forced = np.zeros_like(network.cpt(cause).values)
        forced[..., code] = 1
        wants.append(
            answer(
                bp.Network(
                    network, {v: network.cpt(v).values for v in network.nodes} | {cause: forced}
                ),
                target,
                evidence,
            )
        )
        assert bp.query(
            bp.do(network, {cause: state}), target, evidence
        ).to_numpy() == pytest.approx(wants[-1])
    effect = bp.effect(network, target, cause, evidence)
    assert effect["probability"].to_numpy() == pytest.approx(np.ravel(wants))
    assert effect["difference"].to_numpy() == pytest.approx(np.ravel(wants - wants[0]), abs=1e-12)


def test_do_keeps_the_other_posteriors_and_sets_numbers(asia, cases):
    model = bp.fit(asia, cases)
    assert np.array_equal(
        bp.do(model, {"lung": "yes"}).posterior("dysp").alpha, model.posterior("dysp").alpha
    )
    graph = bp.Structure("[z][x|z][y|x:z]", kinds=dict.fromkeys("xyz", bp.kinds.Gaussian()))
    z, noise, error = np.random.default_rng(0).normal(size=(3, 5000))
    fitted = bp.fit(graph, {"z": z, "x": z + noise, "y": 2 * (z + noise) + 3 * z + error})
    assert bp.query(bp.do(fitted, {"x": 1}), "y").mean() == pytest.approx(2, abs=0.15)
    assert bp.effect(fitted, "y", "x", values=[0, 2]).iloc[1, 1:].tolist() == pytest.approx(
        [4, 3.95, 4.05], abs=0.05
    )


@pytest.mark.parametrize("risk", [0.3, 0.02])
def test_intervals_on_an_effect_cover(risk):
    graph = bp.Structure("[z][x|z][y|x:z]", states=dict.fromkeys("xyz", (0, 1)))
    rates = risk * np.array([[0.5, 1], [1, 2]])
    truth = bp.Network(
        graph,
        {"z": [0.6, 0.4], "x": [[0.7, 0.3], [0.3, 0.7]], "y": np.stack([1 - rates, rates], -1)},
    )
    effects = pd.DataFrame(
        [
            bp.effect(bp.fit(graph, bp.sample(truth, 300, seed=s)), "y", "x").iloc[-1]
            for s in range(120)
        ]
    )
    assert ((effects["lower"] <= 0.7 * risk) & (0.7 * risk <= effects["upper"])).mean() > 0.88


@pytest.mark.filterwarnings("ignore:The data cannot identify")
def test_a_hidden_confounder_draws_a_warning():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 3)), columns=list("xyz"))
    confounded, blocked = (
        bp.fit(bp.Structure(text, states={"h": [0, 1]}), data, hidden=["h"])
        for text in ("[h][x|h][y|x:h]", "[h][z|h][x|z][y|x:h]")
    )
    with pytest.warns(bp.BayesNetWarning, match="may not be identified"):
        bp.effect(confounded, "y", "x")
    assert len(bp.effect(blocked, "y", "x")) == 4


@given(oracle.networks(zeros=False), oracle.seeds)
def test_explanations_and_information_follow_their_definitions(network, seed):
    evidence = without(oracle.random_evidence(network, seed), "n0")
    changes, joint = bp.explain(network, "n0", evidence), oracle.weighted(network, evidence)
    assert list(changes.index) == list(evidence)
    for node in evidence:
        assert changes.loc[node].to_numpy() == pytest.approx(
            answer(network, "n0", evidence) - answer(network, "n0", without(evidence, node)),
            abs=1e-12,
        )
    information = bp.value_of_information(network, "n0", evidence)
    assert information.is_monotonic_decreasing
    assert set(information.index) == {
        v for v in network.nodes if not isinstance(evidence.get(v), str)
    } - {"n0"}
    for node, value in information.items():
        pair = oracle.margin(network, joint, ["n0", node]) / joint.sum()
        assert value == pytest.approx(
            stats.entropy(pair.ravel(), np.outer(pair.sum(1), pair.sum(0)).ravel()), abs=1e-12
        )


def test_information_between_numbers_is_that_of_their_correlation():
    graph = bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", bp.kinds.Gaussian()))
    network = bp.Network(
        graph,
        {"x": {"intercept": 5, "sd": 2}, "y": {"intercept": 0, "coefficients": {"x": 1}, "sd": 1}},
    )
    assert bp.value_of_information(network, "x")["y"] == pytest.approx(np.log(5) / 2)


@pytest.mark.parametrize(
    "constraints", [[], [bp.constraints.Between("asia", "yes", 0, 1)]], ids=["slopes", "draws"]
)
def test_sensitivity_is_each_rows_share_of_the_variance(asia, constraints):
    model = bp.fit(asia, bp.sample(asia, 3000, seed=0), prior=K2, constraints=constraints)
    got, evidence, want = bp.sensitivity(model, "lung", "yes", {"xray": "yes"}), {"xray": "yes"}, {}
    tables = {v: model.cpt(v).values for v in model.nodes}
    for v in model.nodes:
        for row in np.ndindex(tables[v].shape[:-1]):
            moved = tables[v].copy()
            moved[row] += [1e-7, -1e-7]
            slope = (
                answer(bp.Network(model, tables | {v: moved}), "lung", evidence)
                - answer(model, "lung", evidence)
            )[0] / 1e-7
            given_text = ", ".join(
                f"{u}={model.states(u)[x]}" for u, x in zip(model.parents(v), row, strict=True)
            )
            want[v, given_text] = slope**2 * stats.beta(*model.counts[v][row] + 1).var()
    assert got["share"].is_monotonic_decreasing
    shares = {key: x / sum(want.values()) for key, x in want.items()}
    assert got.set_index(["node", "given"])["share"].to_dict() == pytest.approx(
        shares, abs=0.04 if constraints else 1e-5
    )


def test_aic_and_bic_do_not_charge_for_fixed_nodes():
    graph = bp.Structure(
        "[a][b|a][x|b]", states={"a": [0, 1], "b": [0, 1, 2]}, kinds={"x": bp.kinds.Gaussian()}
    )
    b, x = [[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]], {"intercept": [0, 1, 2], "sd": [1, 1, 1]}
    network = bp.Network(graph, {"a": [0.4, 0.6], "b": b, "x": x})
    data = bp.sample(network, 90, seed=0)
    for fixed, free in ([], 1 + 4 + 6), (["b"], 1 + 6), (["a", "x"], 4):
        scores = bp.evaluate(bp.fit(network, data, method="mle", fixed=fixed), data)
        penalties = scores[["aic", "bic"]] + 2 * scores["log_likelihood"]
        assert penalties.tolist() == pytest.approx([2 * free, np.log(90) * free])
