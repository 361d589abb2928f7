"""Effects over the user's rows, on each scale and under lotteries, against statsmodels."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian, Logistic

FORMULA = "~ t + x + C(g)"


def cases(rows=500, seed=0):
    random = np.random.default_rng(seed)
    g = random.integers(3, size=rows)
    x = g + random.normal(size=rows)
    t = 1 * (random.random(rows) < expit(x - 1))
    e = 1 * (random.random(rows) < expit(0.7 * t + 0.5 * x - 0.3 * g - 1))
    y = 4 + 0.4 * t + 0.3 * x + random.normal(0, 0.6, rows)
    return pd.DataFrame({"g": g, "x": x, "t": t, "e": e, "y": y, "cost": np.exp(y)})


def fitted(target, kind, frame=None, method="mle", **options):
    graph = bp.Structure(f"[g][x][t][{target}|g:x:t]", kinds={"x": Gaussian(), target: kind})
    return bp.fit(graph, cases() if frame is None else frame, method=method, **options)


def test_a_small_regression_gives_students_interval():
    frame = cases(15)
    got = bp.effect(fitted("y", Gaussian(terms="additive"), frame), "y", "t")
    peer = smf.ols("y " + FORMULA, frame).fit()
    assert_allclose(got.loc[1][1:], [peer.params["t"], *peer.conf_int().loc["t"]], rtol=1e-5)


def test_a_slope_by_state_is_averaged_over_the_rows():
    frame = cases(60)
    model = fitted("y", Gaussian(terms=["g", "x", "t", ("t", "x")]), frame)
    treated = frame[frame["t"] == 1]
    peer = smf.ols(f"y {FORMULA} + t:x", frame).fit().t_test(f"t + {treated['x'].mean()} * t:x")
    got = bp.effect(model, "y", "t", data=treated).loc[1][1:]
    assert_allclose(got, [*peer.effect, *peer.conf_int()[0]], rtol=1e-5)
    by_x = bp.effect(model, "y", "x", values=[0, 2], data=frame[frame["t"] == 0]).loc[2][1:]
    peer = smf.ols(f"y {FORMULA} + t:x", frame).fit()
    assert_allclose(by_x, [2 * peer.params["x"], *2 * peer.conf_int().loc["x"]], rtol=1e-5)


def test_the_ratio_of_a_logged_outcome_is_the_exponential_of_its_coefficient():
    got = bp.effect(
        fitted("cost", Gaussian("log", "additive")), "cost", "t", data=cases(), scale="ratio"
    )
    peer = smf.ols("y " + FORMULA, cases()).fit()
    want = np.exp([peer.params["t"], *peer.conf_int().loc["t"]])
    assert_allclose(got.loc[1, ["ratio", "lower", "upper"]], want, rtol=1e-4)
    assert got.loc[0].tolist()[1:] == [1, 1, 1]


def test_a_ratio_of_means_has_fiellers_interval():
    random, t = np.random.default_rng(0), np.arange(2).repeat(200)
    frame = pd.DataFrame({"t": t, "y": random.normal(0.3 + t, 1)})
    graph = bp.Structure("[t][y|t]", kinds={"y": Gaussian(terms="additive")})
    got = bp.effect(bp.fit(graph, frame, method="mle"), "y", "t", scale="ratio").loc[1]
    peer = smf.ols("y ~ 0 + C(t)", frame).fit()
    for bound in got[["lower", "upper"]]:
        assert peer.t_test([-bound, 1]).pvalue == pytest.approx(0.05, abs=1e-3)
    with pytest.raises(bp.BayesNetError, match="not always above zero"):
        bp.effect(bp.fit(graph, frame.assign(y=frame["y"] - 1)), "y", "t", scale="ratio")
    near_zero = bp.fit(graph, frame.assign(y=frame["y"] - 0.28))
    assert bp.effect(near_zero, "y", "t", scale="ratio").loc[1, "upper"] == np.inf


def test_a_logistic_model_gives_the_average_marginal_effect_and_walds_odds_ratio():
    model, peer = (
        fitted("e", Logistic(terms="additive")),
        smf.logit("e " + FORMULA, cases()).fit(disp=0),
    )
    want = peer.get_margeff(dummy=True).summary_frame().loc["t"]
    got = bp.effect(model, "e", "t", data=cases()).loc[(1, 1)]
    assert got["difference"] == pytest.approx(want["dy/dx"])
    assert_allclose(got[["lower", "upper"]], want.iloc[-2:], atol=2e-3)
    got = bp.effect(model, "e", "t", {"g": 1, "x": 3}, scale="odds_ratio").loc[(1, 1)]
    assert_allclose(got[1:], np.exp([peer.params["t"], *peer.conf_int().loc["t"]]), rtol=1e-5)
    risks = [peer.predict(cases().assign(t=t)).mean() for t in (0, 1)]
    got = bp.effect(model, "e", "t", data=cases(), scale="ratio").loc[(1, 1)]
    assert_allclose(got[:2], [risks[1], risks[1] / risks[0]])


@pytest.mark.parametrize("scale", ["difference", "ratio", "odds_ratio"])
def test_the_delta_method_agrees_with_draws(scale):
    frame = cases(1500).assign(m=lambda d: 1 * (d["y"] > 4.5))
    frame["g"] = frame["g"].mask(frame.index % 5 == 0)
    graph = "[g][t|g][m|t:g][e|m:t:g]"
    draws = bp.sample_posterior(graph, frame, draws=400, chains=2, seed=0)
    got, want = (
        bp.effect(x, "e", "t", data=frame[:60], scale=scale) for x in (bp.fit(graph, frame), draws)
    )
    assert_allclose(got, want, atol=0.08 * (want["upper"] - want["lower"]).max())


def test_a_rows_own_treatment_is_evidence_about_its_gaps():
    network = bp.Network(
        bp.Structure("[u][t|u][y|u:t]", states=dict.fromkeys("uty", (0, 1))),
        {
            "u": [0.5, 0.5],
            "t": [[0.9, 0.1], [0.2, 0.8]],
            "y": [[[0.9, 0.1]] * 2, [[0.8, 0.2], [0.2, 0.8]]],
        },
    )
    rows = pd.DataFrame({"u": [None, 0], "t": [1, 0], "y": [0, 1], "w": [3, 1]})
    got = bp.effect(network, "y", "t", data=rows, weights="w").loc[(1, 1), "difference"]
    assert got == pytest.approx(3 / 4 * 0.8 / 0.9 * 0.6)


def test_mediators_are_not_held_fixed_and_files_serve(tmp_path):
    asia = bp.example("asia")
    rows = bp.sample(asia, 50, seed=0)
    rows.to_csv(tmp_path / "a.csv", index=False)
    before = rows[["asia", "tub"]]
    want = [
        bp.predict_proba(bp.do(asia, {"smoke": x}), before, "dysp")["yes"].mean()
        for x in ("yes", "no")
    ]
    for data in rows, tmp_path / "a.csv":
        assert_allclose(bp.effect(asia, "dysp", "smoke", data=data)["probability"][::2], want)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_files_empty_rows_are_not_people(suffix, tmp_path):
    model, rows = fitted("cost", Gaussian("log", "additive")), cases(6)
    spaced, path = rows.reindex([0, 1, -1, -2, 2, 3, 4, 5]), tmp_path / f"a.{suffix}"
    (spaced.to_csv if suffix == "csv" else spaced.to_excel)(path, index=False)
    assert_allclose(*(bp.effect(model, "cost", "t", data=data) for data in (path, rows)))


def test_a_misnamed_column_of_a_confounder_draws_a_warning():
    model = fitted("y", Gaussian(terms="additive"), cases().assign(x=cases(seed=1)["x"]))
    with pytest.warns(bp.BayesNetWarning, match="no values of 'g', on which 'y' depends"):
        bp.effect(model, "y", "t", data=cases().rename(columns={"g": "group"}))
    with pytest.warns(bp.BayesNetWarning, match="no values of 'g', 'x', on which"):
        bp.effect(model, "y", "t", data=cases()[["t", "y"]])


def test_a_lottery_mixes_the_settings():
    model, lottery = fitted("e", Logistic(terms="additive")), {0: 0.25, 1: 0.75}
    plain = bp.effect(model, "e", "t", data=cases()).loc[(1, 1)]
    got = bp.effect(model, "e", "t", data=cases(), values=[0, lottery]).loc[("0:0.25|1:0.75", 1)]
    assert_allclose(got[1:], 0.75 * plain[1:], atol=2e-3)
    asia = bp.example("asia")
    mixed = bp.do(asia, {"lung": {"yes": 0.3, "no": 0.7}})
    risks = bp.effect(asia, "dysp", "lung")["probability"][::2]
    assert bp.query(mixed, "dysp")["yes"] == pytest.approx(risks @ [0.3, 0.7])
    assert_allclose(bp.query(mixed, "smoke", {"lung": "yes"}), 0.5)
    with pytest.raises(bp.BayesNetError, match=r"sum to 1, not to 0\.9"):
        bp.do(asia, {"lung": {"yes": 0.3, "no": 0.6}})


def test_no_events_leave_a_ratio_unbounded_by_its_estimate_only():
    frame = pd.DataFrame({"t": np.arange(2).repeat(50), "y": 1 * (np.arange(100) > 92)})
    got = bp.effect(bp.fit("[t][y|t]", frame, method="mle"), "y", "t", scale="ratio").loc[(1, 1)]
    assert got["ratio"] == got["upper"] == np.inf
    assert 1 < got["lower"] < 5


@pytest.mark.filterwarnings("ignore::bnlearn_params.ApproximationWarning")
@pytest.mark.parametrize(
    ("target", "kind"),
    [("e", Logistic()), ("y", Gaussian()), ("cost", Gaussian("log", "additive"))],
)
def test_dependent_roots_draw_a_warning_that_names_data(target, kind, tmp_path):
    bp.save(fitted(target, kind, method="bayes"), tmp_path / "a.json")
    model = bp.load(tmp_path / "a.json")
    with pytest.warns(bp.BayesNetWarning, match=r"'g' and 'x' as if .* \(correlation 0.6.*data="):
        bp.effect(model, target, "t")
    with pytest.warns(bp.BayesNetWarning, match="a column for each"):
        bp.effect(model, target, "t", data=cases()[["g"]])
    bp.effect(model, target, "t", data=cases())
    bp.effect(model, target, "t", {"g": 1, "x": 0})
    shuffled = cases().assign(x=cases(seed=1)["x"])
    bp.effect(fitted(target, kind, shuffled, "bayes"), target, "t")


def test_tables_warn_too_unless_an_edge_joins_the_roots():
    frame = cases().assign(x=lambda d: 1 * (d["x"] > 1))
    with pytest.warns(bp.BayesNetWarning, match="as if they were independent"):
        bp.effect(bp.fit("[g][x][t][e|g:x:t]", frame), "e", "t")
    bp.effect(bp.fit("[g][x|g][t][e|g:x:t]", frame), "e", "t")


def test_positivity_is_judged_among_the_users_rows():
    frame = cases().assign(t=lambda d: d["t"] * (d["g"] > 0))
    model = bp.fit("[g][t|g][e|g:t]", frame)
    with pytest.warns(bp.BayesNetWarning, match="no case with the same 'g'"):
        bp.effect(model, "e", "t", data=frame)
    with warnings.catch_warnings(action="error"):
        bp.effect(model, "e", "t", data=frame[frame["t"] == 1])


def test_weights_are_repeats_and_are_asked_for():
    frame = cases().assign(w=lambda d: 1 + d["g"])
    model = fitted("e", Logistic(terms="additive"), frame, weights="w")
    with pytest.warns(bp.BayesNetWarning, match="fitted with weights"):
        want = bp.effect(model, "e", "t", data=frame.loc[frame.index.repeat(frame["w"])])
    assert_allclose(bp.effect(model, "e", "t", data=frame, weights="w"), want)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "risk"}, "scale must be"),
        ({"data": {"asia": ["yes"]}, "evidence": {"tub": "no"}}, "evidence or data, not both"),
        ({"weights": "w"}, "give data too"),
        ({"data": pd.DataFrame({"asia": []})}, "no rows"),
        ({"values": {"yes": 0.5, "no": 0.5}}, "put a lottery in a list"),
        ({"data": {"tub": ["no", "yes"], "either": ["no", "no"]}}, "row 1.*impossible"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(bp.BayesNetError, match=message):
        bp.effect(bp.example("asia"), "dysp", "bronc", **options)


@pytest.mark.parametrize("sd", [0.5, 4.0])
def test_a_long_tailed_mean_has_its_closed_form_gradient(sd):
    """With no other parent, log of a mean is m + s²/2, whose variance is s²/n + s⁴/(2 df)."""
    random, t = np.random.default_rng(0), np.arange(4000) % 2
    frame = pd.DataFrame({"t": t, "cost": random.lognormal(t, sd)})
    graph = bp.Structure("[t][cost|t]", kinds={"cost": Gaussian("log")})
    got = bp.effect(bp.fit(graph, frame), "cost", "t", data=frame, scale="ratio").loc[1]
    squares = np.log(frame["cost"]).groupby(t).var()
    error = np.sqrt((squares / 2000 + squares**2 / 4000).sum())
    assert np.log(got["upper"] / got["lower"]) == pytest.approx(2 * 1.96 * error, rel=0.03)


def test_a_ratio_to_a_mean_that_may_be_zero_has_no_bounds():
    z = np.random.default_rng(1).normal(size=(2, 10))
    y = z - z.mean(1, keepdims=True) + [[0.3], [3]]
    frame = pd.DataFrame({"t": np.repeat([0, 1], 10), "y": y.ravel()})
    model = bp.fit(bp.Structure("[t][y|t]", kinds={"y": Gaussian()}), frame)
    for data in None, frame:
        got = bp.effect(model, "y", "t", scale="ratio", data=data)
        assert_allclose(got[["ratio", "lower", "upper"]], [[1, 1, 1], [10, -np.inf, np.inf]])


def test_data_with_no_column_to_read_is_refused():
    with pytest.raises(bp.DataError, match="No column of the data"):
        bp.effect(bp.example("asia"), "dysp", "smoke", data={"other": [1, 2]})


@pytest.mark.filterwarnings("ignore::bnlearn_params.ApproximationWarning")
@pytest.mark.parametrize("kind", [Gaussian(terms="additive"), Logistic(terms="additive"), None])
def test_gaps_in_a_confounder_need_its_edge_to_the_treatment(kind, tmp_path):
    whole = cases(3000).assign(x=lambda d: 1 * (d["x"] > 1))
    frame = whole.assign(x=whole["x"].mask(np.arange(3000) % 3 == 0))
    target = "y" if isinstance(kind, Gaussian) else "e"
    kinds = {target: kind} if kind else {}

    def effect(edges, rows):
        graph = bp.Structure(f"[x]{edges}[{target}|x:t]", kinds=kinds)
        bp.save(bp.fit(graph, rows), tmp_path / "a.json")
        return bp.effect(bp.load(tmp_path / "a.json"), target, "t", data=rows)["difference"].iloc[
            -1
        ]

    with pytest.warns(bp.BayesNetWarning, match="gaps in 'x' .* independent of 't'.* an edge"):
        effect("[t]", frame)
    assert effect("[t|x]", frame) == pytest.approx(effect("[t]", whole), abs=0.025)


def test_one_coincidence_of_rare_states_is_no_dependence():
    """χ² is 100 for it, yet it happens by chance once in a hundred such samples."""
    rare = np.arange(100) == 0
    rows = pd.DataFrame({"a": rare, "b": rare, "y": np.arange(100) % 2}).astype(int)
    with_gaps = pd.concat([rows, rows[1:30].assign(a=None)], ignore_index=True)
    bp.credible_interval(bp.fit("[a][b][y|a:b]", with_gaps), "y")
    with pytest.warns(bp.BayesNetWarning, match="as if it were independent"):
        bp.credible_interval(
            bp.fit(
                "[a][b][y|a:b]",
                with_gaps.assign(b=with_gaps["y"], a=with_gaps["y"].where(with_gaps["a"].notna())),
            ),
            "y",
        )
