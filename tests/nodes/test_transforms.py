"""A transformed node is the plain node on a transformed column, with answers in its own units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bnlearn_params as bp
from bnlearn_params.graph.transforms import YeoJohnson
from bnlearn_params.kinds import Gaussian, Logistic
from tests import mixed, oracle

TEXT = "[g][x|g][y|x:g]"
PLAIN = bp.Structure(TEXT, kinds=dict.fromkeys("xy", Gaussian()))
LOGGED = bp.Structure(TEXT, kinds=dict.fromkeys("xy", Gaussian("log")))


def logs(rows=400, seed=0):
    random = np.random.default_rng(seed)
    g = random.integers(2, size=rows)
    x = g + random.normal(0, 0.7, rows)
    return pd.DataFrame({"g": g, "x": x, "y": 1 + 0.5 * x - g + random.normal(0, 0.6, rows)})


def amounts(frame):
    return frame.assign(x=np.exp(frame["x"]), y=np.exp(frame["y"]))


def lone(transform, **options):
    return bp.Structure("[x]", kinds={"x": Gaussian(transform, **options)})


@pytest.fixture(scope="module")
def pair():
    frame = oracle.blanked(logs(), 0.15)
    return frame, bp.fit(PLAIN, frame), bp.fit(LOGGED, amounts(frame))


def test_parameters_are_those_of_the_logged_columns(pair):
    _, plain, logged = pair
    assert_allclose(mixed.flat(logged), mixed.flat(plain), rtol=1e-6)
    assert list(logged.cpd("y").to_frame()) == ["(intercept)", "log(x)", "(sd)"]


def test_the_likelihood_has_the_jacobian_of_the_observed_cells(pair):
    frame, plain, logged = pair
    want = bp.log_likelihood(plain, frame) - frame[["x", "y"]].sum(axis=1)
    assert_allclose(bp.log_likelihood(logged, amounts(frame)), want, atol=1e-6)
    mle = bp.fit(LOGGED, amounts(frame), method="mle")
    assert mle.report.objective[-1] == pytest.approx(bp.log_likelihood(mle, amounts(frame)).sum())


def test_a_query_is_lognormal(pair):
    _, plain, logged = pair
    z = bp.query(plain, "y", {"g": 1, "x": np.log(3)})
    want = stats.lognorm(z.standard_deviation(), scale=np.exp(z.mean()))
    got, x = bp.query(logged, "y", {"g": 1, "x": 3}), np.array([-1, 0, 0.5, 2, 9])
    assert_allclose([got.mean(), got.variance()], [want.mean(), want.var()], rtol=1e-5)
    assert_allclose([got.pdf(x), got.cdf(x)], [want.pdf(x), want.cdf(x)], rtol=1e-5)
    assert_allclose(got.icdf([0.025, 0.975]), want.interval(0.95), rtol=1e-5)


def test_intervals_are_mapped_and_stay_positive(pair):
    frame, plain, logged = pair
    want = bp.predict_interval(plain, frame, "y")[["lower", "upper"]]
    got = bp.predict_interval(logged, amounts(frame), "y")
    assert_allclose(got[["lower", "upper"]], np.exp(want), rtol=1e-4)
    assert_allclose(got["mean"], bp.predict(logged, amounts(frame), "y"), rtol=0.02)


def test_gaps_are_filled_in_own_units_and_observed_cells_keep_their_bits(pair):
    frame, _, logged = pair
    data = amounts(frame)
    filled, is_gap = bp.impute(logged, data), data["y"].isna()
    assert filled["y"][~is_gap].equals(data["y"][~is_gap])
    with_g = is_gap & data["g"].notna()
    assert_allclose(filled["y"][with_g], bp.predict(logged, data, "y")[with_g])
    drawn = bp.impute(logged, data, draws=3).loc[1, "y"]
    assert drawn[~is_gap].equals(data["y"][~is_gap])
    assert np.log(drawn[is_gap]).mean() == pytest.approx(frame["y"].mean(), abs=0.3)


def test_samples_and_settings_are_in_own_units(pair):
    _, plain, logged = pair
    want = amounts(bp.sample(plain, 50, evidence={"x": np.log(2)}, seed=1))
    got = bp.sample(logged, 50, evidence={"x": 2}, seed=1)
    assert_allclose(got[["x", "y"]], want[["x", "y"]], rtol=1e-5)
    by_do = [bp.query(bp.do(logged, {"x": x}), "y").mean() for x in (1, 4)]
    assert_allclose(bp.effect(logged, "y", "x", values=[1, 4])["mean"], by_do, rtol=1e-6)
    assert bp.query(bp.do(logged, {"x": 4}), "x").mean() == pytest.approx(4)


@pytest.mark.filterwarnings("ignore::bnlearn_params.ApproximationWarning")
def test_a_logistic_child_reads_the_transformed_value():
    frame = logs()[["g", "x"]]
    graph = lambda x: bp.Structure("[x][g|x]", kinds={"x": x, "g": Logistic()})  # noqa: E731
    plain = bp.fit(graph(Gaussian()), frame)
    logged = bp.fit(graph(Gaussian("log")), frame.assign(x=np.exp(frame["x"])))
    assert_allclose(bp.query(logged, "g", {"x": np.e}), bp.query(plain, "g", {"x": 1}))


@pytest.mark.parametrize("shift", [0, -2])
def test_the_power_is_scipys(shift):
    x = np.random.default_rng(0).gamma(3, size=500) + shift
    z, power = stats.yeojohnson(x)
    model = bp.fit(lone("yeo-johnson"), {"x": x}, method="mle")
    assert model.structure.kind("x").power == pytest.approx(power, abs=1e-4)
    want = stats.norm.logpdf(z, z.mean(), z.std()) + (power - 1) * np.sign(x) * np.log1p(abs(x))
    assert_allclose(bp.log_likelihood(model, {"x": x}), want, atol=2e-3)


@pytest.mark.parametrize("power", [-2, -0.6, 0, 0.5, 2, 2.7, 5])
def test_any_power_gives_a_density_with_the_stated_mean(power):
    span = (-3.0, 6.0) if -1 <= power <= 3 else (-0.3, 0.6)
    transform = YeoJohnson(power, span)
    x = np.linspace(-20, 30, 101)
    assert_allclose(transform.inverse(transform.forward(x)), x, atol=1e-9)
    graph = lone("yeo-johnson", power=power, span=span)
    answer = bp.query(bp.Network(graph, {"x": {"intercept": 0.3, "sd": 0.5}}), "x")
    u = np.linspace(-12, 12, 200_001)
    x, dx = np.sinh(u), np.cosh(u)
    assert integrate.trapezoid(answer.pdf(x) * dx, u) == pytest.approx(1, abs=1e-4)
    mean = integrate.trapezoid(x * answer.pdf(x) * dx, u)
    assert answer.mean() == pytest.approx(mean, rel=2e-3)


def test_the_power_is_the_same_from_weights_and_from_a_stream(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": random.gamma(2, size=300).round(3), "w": random.integers(4, size=300)}
    )
    repeated = frame.loc[frame.index.repeat(frame["w"]), ["x"]]
    repeated.to_csv(tmp_path / "a.csv", index=False)
    want = bp.fit(lone("yeo-johnson"), repeated)
    chunks = (repeated[k : k + 50] for k in range(0, len(repeated), 50))
    for data, weights in (frame, "w"), (tmp_path / "a.csv", None), (chunks, None):
        got = bp.fit(lone("yeo-johnson"), data, weights=weights)
        assert got.structure.kind("x") == want.structure.kind("x")
        assert_allclose(mixed.flat(got), mixed.flat(want))


def test_updates_and_files_keep_the_power(tmp_path):
    x = np.random.default_rng(0).gamma(2, size=400)
    model = bp.fit(lone("yeo-johnson"), {"x": x[:100]})
    bp.save(model, tmp_path / "a.json")
    updated = bp.update(bp.load(tmp_path / "a.json"), {"x": x[100:]})
    assert updated.structure.kind("x") == model.structure.kind("x")
    assert_allclose(mixed.flat(updated), mixed.flat(bp.fit(model.structure, {"x": x})))
    with pytest.raises(bp.FormatError, match="cannot hold the transform of 'x'"):
        bp.save(model, tmp_path / "a.net")


def test_each_fold_learns_its_own_power():
    frame = pd.DataFrame({"x": np.random.default_rng(0).gamma(2, size=12)})
    scores = bp.cross_validate(lone("yeo-johnson"), frame, ["mle"], folds=12)
    fits = (bp.fit(lone("yeo-johnson"), frame.drop(k), method="mle") for k in range(12))
    want = np.mean([bp.log_likelihood(fit, frame.loc[[k]]) for k, fit in enumerate(fits)])
    assert abs(scores["held_out"][0]) == pytest.approx(abs(want))


def test_a_value_outside_the_domain_is_named_with_its_row(pair, tmp_path):
    data = amounts(logs(20))
    data.loc[7, "y"] = 0
    for call in bp.fit, bp.log_likelihood, bp.impute, bp.update:
        with pytest.raises(bp.DataError, match=r"row 7.*'y'.* 0.*yeo-johnson"):
            call(pair[2], data)
    data.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(bp.DataError, match="csv, row 8"):
        bp.fit(LOGGED, tmp_path / "a.csv")
    with pytest.raises(bp.DataError, match="above zero"):
        bp.query(pair[2], "y", {"x": -1})
    with pytest.raises(bp.DataError, match="above zero"):
        bp.do(pair[2], {"x": 0})


def test_a_chain_over_time_reads_its_own_logarithm():
    random = np.random.default_rng(0)
    z = random.normal(0, 0.4, (30, 8)).cumsum(1)
    frame = pd.DataFrame({"id": np.arange(30).repeat(8), "x": z.ravel()})
    frame.loc[random.random(240) < 0.1, "x"] = np.nan
    as_logs, raw = (
        bp.Sequences(own, id="id") for own in (frame, frame.assign(x=np.exp(frame["x"])))
    )
    plain = bp.fit(bp.Structure("[x|x(t-1)]", kinds={"x": Gaussian()}), as_logs)
    logged = bp.fit(bp.Structure("[x|x(t-1)]", kinds={"x": Gaussian("log")}), raw)
    want = bp.log_likelihood(plain, as_logs) - frame["x"].fillna(0)
    assert_allclose(bp.log_likelihood(logged, raw), want, atol=1e-6)
    want = bp.predict_interval(plain, as_logs, "x", ahead=2)["upper"]
    assert_allclose(
        bp.predict_interval(logged, raw, "x", ahead=2)["upper"], np.exp(want), rtol=1e-4
    )


def test_a_hidden_class_is_found_on_the_log_scale():
    frame = logs().assign(x=lambda d: d["x"] + 3 * d["g"])[["x"]]
    graph = bp.Structure("[g][x|g]", states={"g": [0, 1]}, kinds={"x": Gaussian("log")})
    means = bp.fit(graph, np.exp(frame), hidden=["g"]).cpd("x").parameters["intercept"]
    assert_allclose(np.sort(means), [0, 4], atol=0.15)


@pytest.mark.parametrize(
    "options", [{"transform": "sqrt"}, {"power": 1}, {"transform": "yeo-johnson", "power": -1}]
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(bp.StructureError, match=r"transform must|power"):
        Gaussian(**options)
