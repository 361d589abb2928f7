import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import stats
from sklearn.decomposition import FactorAnalysis
from sklearn.mixture import GaussianMixture

import bnlearn_params as bp
from tests import mixed, oracle

GAUSSIAN = bp.kinds.Gaussian()
TIGHT = bp.EMOptions(tol=1e-14, max_iter=5000)


def gaussians(text, names, **states):
    return bp.Structure(text, kinds=dict.fromkeys(names, GAUSSIAN), states=states)


@given(oracle.seeds)
def test_inference_equals_the_enumerated_mixture(seed):
    network = mixed.random_mixed(seed)
    data = oracle.blanked(bp.sample(network, 4, seed=seed), 0.5, seed)
    logs, filled = bp.log_likelihood(network, data), bp.impute(network, data)
    chances = bp.predict_proba(network, data, "n0")
    numbers = bp.predict_interval(network, data, "x1")
    for at, row in enumerate(data.to_dict("records")):
        assert np.exp(logs[at]) == pytest.approx(mixed.likelihood(network, row), rel=1e-9)
        assert chances.iloc[at].to_numpy() == pytest.approx(
            mixed.answer(network, "n0", row), abs=1e-10
        )
        want, got = mixed.answer(network, "x1", row), bp.query(network, "x1", {**row, "x1": None})
        assert [got.mean(), got.variance()] == pytest.approx(want, abs=1e-9)
        assert [numbers["mean"][at], numbers["std"][at] ** 2] == pytest.approx(want, abs=1e-9)
        assert got.cdf(numbers["upper"][at]) == pytest.approx(0.975)
        assert filled["x1"][at] == pytest.approx(want[0] if np.isnan(row["x1"]) else row["x1"])


def test_samples_follow_the_posterior():
    network, row = mixed.random_mixed(3), {"x3": 0.7, "x2": -1.0}
    drawn = bp.sample(network, 40_000, evidence=row, seed=0)
    for v in ("x0", "x1"):
        assert [drawn[v].mean(), drawn[v].var()] == pytest.approx(
            mixed.answer(network, v, row), abs=0.03, rel=0.04
        )


def test_a_lone_node_gives_the_textbook_results():
    x, prior = np.array([4.1, 5.3, 3.8, 6.0, 5.1]), bp.priors.NormalGamma(4, 2, 3, 1.5)
    graph, data = gaussians("[x]", "x"), pd.DataFrame({"x": x})
    assert mixed.flat(bp.fit(graph, data, method="mle")) == pytest.approx([x.mean(), x.std()])
    mean, shape = (2 * 4 + x.sum()) / 7, 3 + 5 / 2
    rate = 1.5 + 5 * x.var() / 2 + 2 * 5 / 7 * (x.mean() - 4) ** 2 / 2
    assert mixed.flat(bp.fit(graph, data, method="map", prior=prior)) == pytest.approx(
        [mean, (rate / (shape - 0.5)) ** 0.5]
    )
    model = bp.fit(graph, data, prior=prior)
    lower, upper = model.posterior("x").interval()
    assert (lower["intercept"], upper["intercept"]) == pytest.approx(
        stats.t(2 * shape, mean, (rate / shape / 7) ** 0.5).interval(0.95)
    )
    assert (lower["sd"] ** 2, upper["sd"] ** 2) == pytest.approx(
        stats.invgamma(shape, scale=rate).interval(0.95)
    )
    t = stats.t(2 * shape, mean, (rate / shape * 8 / 7) ** 0.5)
    assert bp.predict_interval(model, data, "x").iloc[0].tolist() == pytest.approx(
        [mean, t.std(), *t.interval(0.95)]
    )
    together = stats.multivariate_t([4] * 5, 1.5 / 3 * (np.eye(5) + 1 / 2), 6)
    assert bp.log_marginal_likelihood(graph, data, prior) == pytest.approx(together.logpdf(x))


@pytest.mark.parametrize("seed", range(4))
def test_em_ends_where_the_likelihood_is_flat(seed):
    truth = mixed.random_mixed(seed, 2, 3)
    data = oracle.blanked(bp.sample(truth, 3000, seed=0), 0.2)
    model = bp.fit(truth, data, method="mle", em=TIGHT)
    best = bp.log_likelihood(model, data).sum()
    assert model.report.objective[-1] == pytest.approx(best)
    for name in ("intercept", "sd"):
        for step in (-1e-3, 1e-3):
            entries = {v: model.cpd(v).parameters for v in model.nodes}
            entries["x1"][name] = entries["x1"][name] + step
            assert bp.log_likelihood(bp.Network(model, entries), data).sum() < best


@pytest.mark.parametrize("share", [0, 0.2])
def test_no_origin_or_unit_changes_a_prediction(share):
    truth = mixed.random_mixed(1)
    data = oracle.blanked(bp.sample(truth, 200, seed=0), share)
    moved = data.assign(x0=data["x0"] + 1e11, x1=data["x1"] * 1e-9, x2=data["x2"] * 1e6 - 5)
    first, second = (
        bp.predict(bp.fit(truth, x, em=bp.EMOptions(tol=1e-12)), x, "x3") for x in (data, moved)
    )
    assert first.to_numpy() == pytest.approx(second.to_numpy(), abs=2e-3)


def test_statistics_add_over_weights_batches_and_files(tmp_path):
    truth = mixed.random_mixed(2)
    data, times = bp.sample(truth, 300, seed=0), np.arange(300) % 3
    want = mixed.flat(bp.fit(truth, data.loc[data.index.repeat(times)]))
    data.assign(w=times).to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    for model in (
        bp.fit(truth, tmp_path / "a.csv", weights="w"),
        bp.update(
            bp.fit(truth, data[:99], weights=2 * times[:99]),
            data[99:],
            weights=times[99:],
            decay=0.5,
        ),
        bp.fit(
            truth, bp.count(truth, data[times > 0]) + bp.count(truth, data[times > 1].astype(str))
        ),
    ):
        assert mixed.flat(model) == pytest.approx(want, abs=1e-9)


def test_a_mixture_equals_scikit_learns():
    random = np.random.default_rng(0)
    points = np.vstack(
        [random.normal(0, 1, (300, 2)), random.normal(0, 1, (200, 2)) @ [[1, 0.8], [0, 0.5]] + 3]
    )
    data = pd.DataFrame(points, columns=["x", "y"])
    model = bp.fit(
        gaussians("[h][x|h][y|h:x]", "xy", h=[0, 1]), data, method="mle", hidden=["h"], em=TIGHT
    )
    theirs = GaussianMixture(2, tol=1e-13, reg_covar=0, max_iter=5000, random_state=0).fit(points)
    assert bp.log_likelihood(model, data) == pytest.approx(theirs.score_samples(points), abs=1e-4)


def test_a_factor_model_equals_scikit_learns():
    random = np.random.default_rng(0)
    points = random.normal(size=(500, 1)) * [1, 2, -1, 0.5] + random.normal(size=(500, 4)) + 7
    data = pd.DataFrame(points, columns=list("abcd"))
    model = bp.fit(
        gaussians("[h][a|h][b|h][c|h][d|h]", "habcd"), data, method="mle", hidden=["h"], em=TIGHT
    )
    theirs = FactorAnalysis(1, tol=1e-12, max_iter=50_000, svd_method="lapack").fit(points)
    assert bp.log_likelihood(model, data) == pytest.approx(theirs.score_samples(points), abs=1e-4)


LINE = np.arange(6.0)
NOISE = np.array([0.3, -0.1, 0.2, 0.0, -0.4, 0.1])


@pytest.mark.parametrize(
    "columns",
    [
        {"a": LINE, "b": 2 * LINE, "y": NOISE, "g": [0] * 6},
        {"a": LINE, "b": LINE**2, "y": [3.0] * 6, "g": [0] * 6},
        {"a": LINE, "b": LINE**2, "y": NOISE, "g": [0] * 5 + [1]},
    ],
    ids=["collinear", "constant", "too few"],
)
def test_degenerate_data_is_finite_by_default_and_named_under_mle(columns):
    graph, data = gaussians("[a][b][g][y|a:b:g]", "aby"), pd.DataFrame(columns)
    model = bp.fit(graph, data)
    assert np.isfinite(bp.log_likelihood(model, data)).all()
    design = data[["a", "b", "g"]].assign(one=1)
    fitted = design @ np.linalg.lstsq(design, data["y"], rcond=None)[0]
    assert bp.predict(model, data, "y").tolist() == pytest.approx(fitted.tolist(), abs=0.05)
    with pytest.raises((bp.BayesNetWarning, bp.DataError), match="'y'"):
        bp.fit(graph, data, method="mle")


@pytest.mark.filterwarnings("ignore:A normal cannot be heaped")
def test_a_component_that_collapses_is_named():
    graph = gaussians("[h][x|h]", "x", h=[0, 1])
    data = pd.DataFrame({"x": [0.0] * 30 + [*LINE + 5]})
    assert bp.fit(graph, data, hidden=["h"]).cpd("x").parameters["sd"].min() > 0.01
    with pytest.raises((bp.BayesNetWarning, bp.DataError), match="'x' has no variance"):
        bp.fit(graph, data, hidden=["h"], method="mle")


@pytest.mark.parametrize("cell", ["high", "inf"])
def test_a_cell_that_is_no_number_is_named_with_its_row(write, cell):
    with pytest.raises(bp.DataError, match=rf"row 2.*'x'.*{cell}"):
        bp.fit(gaussians("[x]", "x"), write("a.csv", f"x\n1.5\n{cell}\n2\n"))


def test_predictive_intervals_cover_with_few_rows():
    truth = bp.Network(
        gaussians("[x][y|x]", "xy"),
        {"x": {"intercept": 0, "sd": 1}, "y": {"intercept": 1, "coefficients": {"x": 2}, "sd": 1}},
    )
    inside = []
    for seed in range(150):
        data = bp.sample(truth, 50, seed=seed)
        bounds = bp.predict_interval(bp.fit(truth, data[:8]), data[8:], "y", level=0.9)
        inside.append(data["y"][8:].between(bounds["lower"], bounds["upper"]).mean())
    assert 0.87 < np.mean(inside) < 0.96


@pytest.mark.parametrize("seed", range(3))
def test_hugin_files_keep_continuous_nodes_and_others_refuse_them(tmp_path, seed):
    network = mixed.random_mixed(seed)
    bp.save(network, tmp_path / "a.net")
    assert bp.kl_divergence(network, bp.load(tmp_path / "a.net")) < 1e-12
    with pytest.raises(bp.FormatError, match=r"BIF cannot hold 'x"):
        bp.save(network, tmp_path / "a.bif")
