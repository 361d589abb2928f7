"""A fit's error bars allow for its gaps: against closed forms and the likelihood's own Hessian."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnlearn_params as bp
from bnlearn_params.learning import information
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.fitted import fit_of
from bnlearn_params.model.network import network_of
from tests import oracle
from tests.own_kinds import Poisson

K2, GAUSSIAN, BINARY = bp.priors.Symmetric(1), bp.kinds.Gaussian(), [0, 1]
NORMAL = {"intercept": 0, "sd": 1}
SENSOR = [[0.85, 0.15], [0.25, 0.75]]


def network(text, entries, kinds=None, initial=None, **states):
    kinds = kinds or {}
    discrete = [v for v in entries if not (v in kinds and kinds[v].is_continuous)]
    structure = bp.Structure(text, states=dict.fromkeys(discrete, BINARY) | states, kinds=kinds)
    return bp.Network(structure, entries, initial=initial)


def line(slope, parent):
    return {"intercept": 5, "coefficients": {parent: slope}, "sd": 1}


TRUTHS = {
    "tables": network(
        "[x][y|x][z|y]",
        {"x": [0.4, 0.6], "y": [[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]], "z": [*SENSOR, [0.5, 0.5]]},
        y=[0, 1, 2],
    ),
    "gaussian": network(
        "[x][y|x][z|y]",
        {"x": NORMAL | {"intercept": 3}, "y": line(0.8, "x"), "z": line(-1, "y")},
        dict.fromkeys("xyz", GAUSSIAN),
    ),
    "mixture": network(
        "[x][y|x]", {"x": [0.4, 0.6], "y": {"intercept": [0, 2], "sd": [1, 0.7]}}, {"y": GAUSSIAN}
    ),
    "counted logistic": network(
        "[x][y|x][z|y]",
        {"x": [0.4, 0.6], "y": {"intercept": [-1], "coefficients": {"x": [[1.5]]}}, "z": SENSOR},
        {"y": bp.kinds.Logistic()},
    ),
    "ordinal logistic": network(
        "[n][y|n][z|y]",
        {
            "n": NORMAL,
            "y": {"thresholds": [-0.5, 1], "coefficients": {"n": 1}},
            "z": [*SENSOR, [0.5, 0.5]],
        },
        {"n": GAUSSIAN, "y": bp.kinds.Logistic(ordinal=True)},
        y=[0, 1, 2],
    ),
    "noisy-OR": network(
        "[x][y|x][z|y]",
        {
            "x": [0.4, 0.6],
            "y": {"leak": [0.7, 0.3], "links": {"x": [[1, 0], [0.5, 0.5]]}},
            "z": SENSOR,
        },
        {"y": bp.kinds.NoisyMax(0)},
    ),
    "a kind of one's own": network(
        "[x][y|x]", {"x": [0.4, 0.6], "y": {"rate": [1, 3]}}, {"y": Poisson()}
    ),
    "markov chain": network(
        "[y|y(t-1)][z|y]", {"y": [[0.8, 0.2], [0.3, 0.7]], "z": SENSOR}, initial={"y": [0.5, 0.5]}
    ),
    "autoregression": network(
        "[y|y(t-1)]", {"y": line(0.6, bp.previous("y"))}, {"y": GAUSSIAN}, initial={"y": NORMAL}
    ),
}


def with_gaps(truth, rows=3000):
    """Return data in which 40% of the cells are blank, but for those of a node n."""
    is_dynamic = truth.initial is not truth
    data = bp.sample(
        truth, rows // 5 if is_dynamic else rows, steps=5 if is_dynamic else None, seed=0
    )
    columns = data.columns.intersection(["x", "y", "z"])
    data = data.assign(**oracle.blanked(data[columns], 0.4))
    return bp.Sequences(data, id="id", time="time") if is_dynamic else data


def free_directions(joint):
    """Return a basis of the changes to θ that keep its rows' sums, with small steps as its rows."""
    assembly, unit, directions = joint.assembly, np.eye(len(joint.theta)), []
    for v, kind in enumerate(joint.graph.kinds):
        places = np.r_[assembly.part(v)]
        if isinstance(kind, bp.kinds.Table | bp.kinds.NoisyMax):
            rows = places.reshape(-1, joint.graph.cards[v])
            free = (row for row in rows if joint.theta[row].min() > 0)
            directions += [unit[cell] - unit[row[-1]] for row in free for cell in row[:-1]]
        else:
            directions += list(unit[places])
    return 3e-4 * np.array(directions)


def sds_by_the_hessian(model, data):
    """Return the sds of y's parameters, by second differences of the log-likelihood."""
    joint = fit_of(model).joint
    steps = free_directions(joint)

    def at(step):
        return bp.log_likelihood(network_of(Joint(joint.graph, joint.theta + step)), data).sum()

    def bend(step):
        return 2 * top - at(step) - at(-step)

    top, hessian = at(0), np.empty((len(steps), len(steps)))
    own = [bend(step) for step in steps]
    for i, j in zip(*np.triu_indices(len(steps)), strict=True):
        both = own[i] if i == j else (bend(steps[i] + steps[j]) - own[i] - own[j]) / 2
        hessian[i, j] = hessian[j, i] = both
    variances = np.diag(steps.T @ np.linalg.inv(hessian) @ steps)
    return np.sqrt(variances[joint.assembly.part(joint.graph.position("y"))])


@pytest.mark.parametrize("name", TRUTHS)
def test_the_sds_of_every_kind_are_those_of_the_observed_likelihood(name):
    truth = TRUTHS[name]
    data = with_gaps(truth)
    model = bp.fit(truth.structure, data)
    got = model.posterior("y").to_frame()["std"].to_numpy()
    assert got == pytest.approx(sds_by_the_hessian(model, data), rel=0.025, abs=1e-12)


def test_a_hidden_nodes_sds_are_those_of_the_observed_likelihood():
    truth = network("[h][x|h][y|h][z|h]", {"h": [0.7, 0.3], **dict.fromkeys("xyz", SENSOR)})
    data = bp.sample(truth, 20_000, seed=0).drop(columns="h")
    model = bp.fit(truth.structure, data, hidden=["h"], prior=K2)
    got = np.sqrt(model.posterior("y").variance.ravel())
    assert got == pytest.approx(sds_by_the_hessian(model, data), rel=0.03)


def few_among_many(values):
    """Return rows in which a is seldom seen, and a child b says nothing of it."""
    graph = bp.Structure("[a][b|a]", states={"a": range(max(values) + 2), "b": BINARY})
    cards = len(graph.states("a"))
    given = bp.Network(graph, {"a": [1 / cards] * cards, "b": [[0.5, 0.5]] * cards})
    return given, pd.DataFrame({"a": [*values, *[None] * (1000 - len(values))], "b": BINARY * 500})


@pytest.mark.parametrize("values", [[0] * 10, [0, 0, 0, 1, 2, 2, 0, 2]])
def test_a_few_values_among_many_rows_have_their_own_dirichlet(values, tmp_path):
    given, data = few_among_many(values)
    model = bp.fit(given, data, fixed=["b"], prior=K2)
    alpha = np.bincount(values, minlength=len(given.states("a"))) + 1
    marginal = stats.beta(alpha, alpha.sum() - alpha)
    want = np.column_stack([marginal.mean(), marginal.std(), *marginal.interval(0.95)])
    assert model.posterior("a").alpha == pytest.approx(alpha, rel=2e-3)
    assert model.posterior("a").to_frame().to_numpy() == pytest.approx(want, rel=2e-3)
    assert bp.credible_interval(model, "a").to_numpy() == pytest.approx(want, rel=2e-3)
    assert bp.sensitivity(model, "a", 0)["cases"][0] == pytest.approx(len(values), rel=2e-3)

    draws = fit_of(model).uncertainty.draws(np.random.default_rng(0), 4000)
    assert stats.kstest(marginal.cdf(draws[:, : len(alpha)])[:, -1], "uniform").pvalue > 0.01
    assert draws[:, : len(alpha)].std(0) == pytest.approx(marginal.std(), rel=0.06)

    bp.save(model, tmp_path / "a.dne")  # whose experience is the effective number of cases
    assert bp.load(tmp_path / "a.dne").counts["a"] == pytest.approx(alpha, rel=2e-3)


def test_draws_have_the_covariance_that_the_delta_method_has(asia):
    data = oracle.blanked(bp.sample(asia, 3000, seed=0), 0.5)
    model = bp.fit(asia, data)
    thetas = fit_of(model).uncertainty.draws(np.random.default_rng(0), 1500)
    graph = fit_of(model).joint.graph
    drawn = [bp.query(network_of(Joint(graph, theta)), "dysp")["yes"] for theta in thetas]
    assert np.std(drawn) == pytest.approx(
        bp.credible_interval(model, "dysp")["std"]["yes"], rel=0.06
    )


def asked(model):
    return bp.credible_interval(model, "lung", {"xray": "yes", "dysp": "yes"}).to_numpy()


@pytest.fixture(scope="module")
def gappy(asia):
    return oracle.blanked(bp.sample(asia, 1000, seed=1), 0.4)


@pytest.mark.parametrize("method", ["bayes", "map", "mle"])
def test_the_information_survives_a_file_a_pickle_and_an_empty_update(
    asia, gappy, method, tmp_path
):
    bp.save(model := bp.fit(asia, gappy, method=method), tmp_path / "model.json")
    unasked = [pickle.loads(pickle.dumps(bp.fit(asia, gappy, method=method))), copy.deepcopy(model)]
    for same in (bp.load(tmp_path / "model.json"), *unasked):
        np.testing.assert_array_equal(asked(same), asked(model))
    assert asked(bp.update(model, gappy[:0])) == pytest.approx(asked(model), rel=1e-3)
    assert "'yes'" not in json.dumps(json.loads((tmp_path / "model.json").read_text())["fit"])


def test_setting_a_node_keeps_the_information_of_the_others(asia, gappy):
    model = bp.fit(asia, gappy, prior=K2)
    got = bp.credible_interval(bp.do(model, {"smoke": "yes"}), "dysp")
    # Smoking has no parents, so to set it is to see it.
    assert got.to_numpy() == pytest.approx(
        bp.credible_interval(model, "dysp", {"smoke": "yes"}), rel=1e-5
    )


def test_streams_spools_and_dask_give_the_same_intervals(asia, gappy, monkeypatch):
    dask_frames = pytest.importorskip("dask.dataframe")
    want = asked(bp.fit(asia, gappy))
    for em_bytes in (bp.settings.em_bytes, 0):  # with 0, on disk, and at once on the workers
        monkeypatch.setattr(bp.settings, "em_bytes", em_bytes)
        stream = (gappy[start : start + 300] for start in range(0, 1000, 300))
        for data in (stream, dask_frames.from_pandas(gappy, npartitions=3)):
            assert asked(bp.fit(asia, data)) == pytest.approx(want, rel=1e-4)


def test_a_fit_pays_for_no_information_until_it_is_asked(asia, gappy, monkeypatch):
    calls, find = [], information.MissingInformation.__call__
    monkeypatch.setattr(
        information.MissingInformation, "__call__", lambda *own: calls.append(1) or find(*own)
    )
    model = bp.fit(asia, gappy)
    bp.query(model, "lung"), bp.predict(model, gappy, "lung"), repr(model.report)
    assert not calls
    asked(model)
    first = len(calls)
    asked(model), model.posterior("lung")
    assert len(calls) == first > 0


def test_changing_the_frame_after_the_fit_changes_no_interval():
    truth = TRUTHS["gaussian"]
    data = with_gaps(truth, 300)
    numbers, weights = data.to_numpy(copy=True), np.full(300, 2.0)
    want = bp.fit(truth.structure, data, weights=weights).posterior("y").to_frame()
    columns = {v: np.ascontiguousarray(numbers[:, k]) for k, v in enumerate(data)}
    model = bp.fit(truth.structure, pd.DataFrame(columns, copy=False), weights=weights)
    for column in (*columns.values(), weights):
        column *= 3
    assert model.posterior("y").to_frame().equals(want)


@pytest.fixture(scope="module")
def alarm_with_gaps(alarm):
    return oracle.blanked(bp.sample(alarm, 300, seed=0), 0.3)


def test_conjugate_gradients_give_what_the_matrix_does(alarm, alarm_with_gaps, monkeypatch):
    model = bp.fit(alarm, alarm_with_gaps)
    with monkeypatch.context() as patch:
        patch.delattr(information.ObservedInformation, "matrix")
        first = bp.credible_interval(model, "CVP", {"BP": "LOW"})
    model.posterior("CVP")
    assert bp.credible_interval(model, "CVP", {"BP": "LOW"}).to_numpy() == pytest.approx(
        first, rel=1e-5
    )


def test_past_the_limit_a_table_counts_only_its_complete_families(asia, gappy, monkeypatch):
    exact = bp.fit(asia, gappy, prior=K2).posterior("dysp")
    monkeypatch.setattr(information, "MOST_AXES", 5)
    cheap = bp.fit(asia, gappy, prior=K2).posterior("dysp")
    assert cheap.alpha.sum(-1) == pytest.approx(bp.count(asia, gappy)["dysp"].sum(-1) + 2)
    assert cheap.mean == pytest.approx(exact.mean)
    assert cheap.variance.sum() > exact.variance.sum()


def test_past_the_limit_hidden_nodes_come_first_and_then_draw_a_warning(asia, gappy, monkeypatch):
    def fitted(most):
        monkeypatch.setattr(information, "MOST_AXES", most)
        return bp.fit(asia, gappy, hidden=["bronc"], fixed=["dysp"], em=bp.EMOptions(start=asia))

    want = fitted(100).posterior("bronc").variance
    assert fitted(3).posterior("bronc").variance == pytest.approx(want, rel=0.15)
    with pytest.warns(bp.BayesNetWarning, match="too narrow.*sample_posterior"):
        fitted(1).posterior("bronc")


def test_a_ridge_draws_a_warning_for_the_hidden_node_and_leaves_the_observed_ones_alone():
    truth = network("[h][x|h][y|h]", {"h": [0.7, 0.3], "x": SENSOR, "y": SENSOR})
    data = bp.sample(truth, 2000, seed=0)
    with pytest.warns(bp.BayesNetWarning, match="cannot identify"):
        model = bp.fit(truth.structure, data, hidden=["h"])
    for ask in (lambda: bp.credible_interval(model, "h"), lambda: model.posterior("x")):
        with pytest.warns(bp.BayesNetWarning, match="hardly identifies.*sample_posterior"):
            ask()
    want = bp.credible_interval(bp.fit("[x][y|x]", data), "y", {"x": 1})["std"].to_numpy()
    assert bp.credible_interval(model, "y", {"x": 1})["std"].to_numpy() == pytest.approx(
        want, rel=0.05
    )
    graph, thetas = (
        fit_of(model).joint.graph,
        fit_of(model).uncertainty.draws(np.random.default_rng(0), 800),
    )
    drawn = [bp.query(network_of(Joint(graph, theta)), "y", {"x": 1})[1] for theta in thetas]
    assert np.std(drawn) == pytest.approx(want[1], rel=0.1)


def test_two_columns_that_never_meet_draw_a_warning():
    data = bp.sample(network("[x][y|x]", {"x": [0.5, 0.5], "y": SENSOR}), 2000, seed=0)
    data.loc[:999, "x"], data.loc[1000:, "y"] = np.nan, np.nan
    model = bp.fit("[x][y|x]", data)
    assert bp.credible_interval(model, "x")["std"][0] == pytest.approx(0.5 / 1000**0.5, rel=0.02)
    with pytest.warns(bp.BayesNetWarning, match="hardly identifies the parameters of 'y'"):
        bp.credible_interval(model, "y", {"x": 1})


def test_draws_with_gaps_keep_to_the_constraints_and_are_as_wide_as_the_values_allow():
    given, data = few_among_many([0] * 6 + [1] * 4)
    bound = [bp.constraints.Between("a", 0, 0.4, 1)]
    model = bp.fit(given, data, fixed=["b"], prior=K2, constraints=bound)
    free = np.random.default_rng(0).dirichlet([7, 5, 1], 200_000)[:, 0]
    got = bp.credible_interval(model, "a").loc[0, ["lower", "upper"]].to_numpy()
    assert got == pytest.approx(np.quantile(free[free >= 0.4], [0.025, 0.975]), abs=0.025)


def test_an_effect_over_time_has_the_interval_of_its_transition():
    truth = TRUTHS["markov chain"]
    model = bp.fit(truth.structure, with_gaps(truth), prior=K2)
    got = bp.effect(model, ("y", 2), ("y", 1)).loc[(1, 1)]
    draws = bp.sample_posterior(
        truth.structure, with_gaps(truth), prior=K2, draws=300, chains=2, seed=0
    )
    differences = np.diff(draws["y"][..., 1]).ravel()
    assert got["difference"] == pytest.approx(np.diff(model.cpt("y").values[:, 1]).item())
    assert got["upper"] - got["lower"] == pytest.approx(3.92 * differences.std(), rel=0.15)
    top = bp.sensitivity(model, ("y", 2), 1, {("y", 1): 1}).iloc[0]
    assert (top["node"], top["given"][-2:], round(top["share"], 6)) == ("y", "=1", 1)


@pytest.mark.parametrize(
    "damage",
    [
        {"places": [0, 0]},
        {"places": [10**6]},
        {"cholesky": ""},
        {"centre": "AAAA"},
        {"design": {"freedom": ""}},
    ],
)
def test_damaged_information_is_refused(asia, gappy, damage, tmp_path):
    bp.save(bp.fit(asia, gappy), path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["fit"]["information"] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(bp.FormatError, match="damaged"):
        bp.load(path)
