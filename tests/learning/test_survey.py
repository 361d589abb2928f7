"""A survey's intervals follow its design: against the textbook's formula, and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import bnlearn_params as bp
from bnlearn_params.learning import sandwich

GAUSSIAN = bp.kinds.Gaussian()
DESIGN = bp.Survey("w", cluster="school", strata="region")


@pytest.fixture(scope="module")
def pupils():
    """Forty schools in four regions. Both matter to y, and so does the school's treatment t."""
    random, school = np.random.default_rng(0), np.repeat(range(40), 50)
    data = pd.DataFrame({"school": school, "region": school % 4, "t": school // 20})
    data["age"] = random.normal(10 + random.normal(size=40)[school])
    data["score"] = random.normal(data["age"] + random.normal(size=40)[school] + data["region"], 2)
    data["y"] = 1 * (random.logistic(data["score"] - 12) > 0)
    return data.assign(w=random.uniform(1e3, 9e3, 2000) * (1 + data["y"]))


def standard_error(data, values, cluster="school", strata="region", domain=True):
    """Return a weighted mean within a domain, and its linearised standard error."""
    weights = data["w"] * domain
    mean = np.average(values, weights=weights)
    keys = [data[strata] if strata else 0 * data["t"], data[cluster] if cluster else data.index]
    totals = (weights * (values - mean) / weights.sum()).groupby(keys).sum().groupby(level=0)
    return mean, (totals.size() * totals.var()).sum() ** 0.5


@pytest.mark.parametrize("cluster", [None, "school"])
@pytest.mark.parametrize("strata", [None, "region"])
@pytest.mark.parametrize("method", ["bayes", "mle"])
def test_a_prevalence_has_the_designs_standard_error(pupils, cluster, strata, method):
    design = bp.Survey("w", cluster=cluster, strata=strata)
    model = bp.fit("[t][y|t]", pupils, weights=design, method=method)
    for evidence, domain in ((None, True), ({"t": 1}, pupils["t"] == 1)):
        mean, error = standard_error(pupils, pupils["y"], cluster, strata, domain)
        got = bp.credible_interval(model, "y", evidence).loc[1]
        assert got["probability"] == pytest.approx(mean, abs=0.003)
        assert got["std"] == pytest.approx(error, rel=0.025)


def test_a_mean_has_the_designs_standard_error_and_students_interval(pupils):
    few = pupils[pupils["school"] < 12]
    model = bp.fit(bp.Structure("[age]", kinds={"age": GAUSSIAN}), few, weights=DESIGN)
    mean, error = standard_error(few, few["age"])
    want = [mean, error, *stats.t(12 - 4, mean, error).interval(0.95)]
    assert model.posterior("age").to_frame().iloc[0].tolist() == pytest.approx(
        want, abs=0.02 * error
    )
    got = bp.credible_interval(model, "age").iloc[0]
    assert got["std"] == pytest.approx(error, rel=0.02)
    assert got.tolist() == pytest.approx(want, abs=0.2 * error)


def test_few_clusters_widen_a_probabilitys_interval_as_students_t_does(pupils):
    model = bp.fit("[y]", pupils[pupils["school"] < 12], weights=DESIGN)
    for got in (bp.credible_interval(model, "y").loc[1], model.posterior("y").to_frame().iloc[1]):
        width = 2 * stats.t.ppf(0.975, 12 - 4) * got["std"]
        assert got["upper"] - got["lower"] == pytest.approx(width, rel=0.02)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
@pytest.mark.parametrize(
    ("node", "kind", "family"),
    [
        ("score", GAUSSIAN, sm.families.Gaussian()),
        ("y", bp.kinds.Logistic(), sm.families.Binomial()),
    ],
)
def test_a_regression_has_cluster_robust_standard_errors(pupils, node, kind, family):
    graph = bp.Structure([("age", node)], kinds={"age": GAUSSIAN, node: kind})
    got = bp.fit(graph, pupils, weights=bp.Survey("w", cluster="school")).posterior(node).to_frame()
    model = smf.glm(f"{node} ~ age", pupils, family=family, var_weights=pupils["w"] / 5e3)
    want = model.fit(cov_type="cluster", cov_kwds={"groups": pupils["school"]})
    assert got["mean"][:2].to_numpy() == pytest.approx(want.params, rel=0.01)
    assert got["std"][:2].to_numpy() == pytest.approx(want.bse, rel=0.02)


def test_gaps_in_an_outcome_give_the_standard_errors_of_the_rows_that_have_it(pupils):
    is_seen = np.random.default_rng(1).random(2000) < 0.3 + 0.4 * pupils["t"]
    model = bp.fit("[t][y|t]", pupils.assign(y=pupils["y"].where(is_seen)), weights=DESIGN)
    mean, error = standard_error(pupils, pupils["y"], domain=is_seen & (pupils["t"] == 0))
    got = bp.credible_interval(model, "y", {"t": 0}).loc[1]
    assert got[["probability", "std"]].tolist() == pytest.approx([mean, error], rel=0.04)


def test_an_effect_in_a_sparse_table_allows_for_the_clusters(pupils):
    """The learned prior carries most of this effect, so its part must follow the design too."""
    idle = pd.DataFrame(np.random.default_rng(2).integers(2, size=(2000, 7))).add_prefix("c")
    data = pupils.join(idle)
    model = bp.fit([(v, "y") for v in [*idle, "t"]], data, weights=bp.Survey(cluster="school"))
    want = smf.ols("y ~ t", data).fit(cov_type="cluster", cov_kwds={"groups": data["school"]})
    got = bp.effect(model, "y", "t").loc[(1, 1)]
    assert got["upper"] - got["lower"] == pytest.approx(2 * 2.02 * want.bse["t"], rel=0.3)


def test_an_event_that_never_occurs_keeps_an_upper_bound(pupils):
    graph = bp.Structure("[y]", states={"y": [0, 1]})
    model = bp.fit(graph, pupils.assign(y=0), weights=bp.Survey(), method="mle")
    upper = stats.beta(0.5, 2000.5).ppf(0.975)
    assert bp.credible_interval(model, "y")["upper"][1] == pytest.approx(upper, rel=0.01)


def test_a_state_that_never_occurs_in_clusters_draws_a_warning_for_its_own_node(pupils):
    data = pupils.assign(y=pupils["y"] * pupils["t"])
    model = bp.fit("[t][y|t]", data, weights=bp.Survey("w", cluster="school"))
    bp.credible_interval(model, "t")
    with pytest.warns(bp.BayesNetWarning, match="A state of 'y' never occurs"):
        bp.credible_interval(model, "y", {"t": 0})


def summary(model):
    return bp.credible_interval(model, "y", {"t": 1}).to_numpy()


def test_the_scale_the_form_of_the_parts_and_the_source_change_nothing(
    pupils, tmp_path, monkeypatch
):
    model = bp.fit("[t][y|t]", pupils, weights=DESIGN)
    pupils.to_csv(tmp_path / "pupils.csv", index=False)
    bp.save(model, tmp_path / "model.json")
    shuffled = pupils.sample(frac=1, random_state=0)
    in_strata = shuffled["school"] // 4  # numbered anew in each region
    arrays = bp.Survey(1e200 * shuffled["w"], cluster=in_strata, strata=list(pupils["region"]))
    others = [
        bp.load(tmp_path / "model.json"),
        bp.fit("[t][y|t]", tmp_path / "pupils.csv", weights=DESIGN),
        bp.fit("[t][y|t]", [shuffled[:700], shuffled[700:]], weights=DESIGN),
        bp.fit("[t][y|t]", pupils, weights=arrays),
    ]
    for other in others:
        assert summary(other) == pytest.approx(summary(model), rel=1e-5)
    monkeypatch.setattr(sandwich, "_MOST_SCORES", 500)
    assert summary(bp.fit("[t][y|t]", pupils, weights=DESIGN)) == pytest.approx(
        summary(model), rel=1e-5
    )
    assert others[0].report == model.report


@pytest.mark.filterwarnings("ignore:No sequence has two values")
def test_sequences_are_cases_within_their_clusters(pupils):
    """Each pupil's rows are a sequence with a skipped step, and y keeps no memory in it."""
    data = pupils.assign(id=np.arange(2000) // 2, time=[0, 2] * 1000)
    data["w"] = data.groupby("id")["w"].transform("first")
    visits = bp.Sequences(data.sample(frac=1, random_state=0), id="id", time="time", step=1)
    model = bp.fit("[t|t(t-1)][y]", visits, weights=DESIGN)
    got = model.posterior("y").to_frame().iloc[1, :2]
    assert got.tolist() == pytest.approx(standard_error(data, data["y"]), rel=0.02)
    with pytest.raises(bp.DataError, match="cluster differs from the subject's last"):
        bp.fit("[t|t(t-1)][y]", visits, weights=bp.Survey(cluster="time"))


def test_the_report_says_how_the_rows_were_weighted(pupils):
    kish = pupils["w"].sum() ** 2 / (pupils["w"] ** 2).sum()
    model = bp.fit("[y]", pupils, weights=DESIGN)
    assert model.counts["y"].sum() == pytest.approx(kish)
    facts = f"('w'), worth {kish:,.0f} equally weighted cases; 40 clusters ('school'); 4 strata"
    assert facts in repr(model.report)
    twice = bp.update(bp.fit("[y]", pupils, weights=[2] * 2000), pupils[:10])
    assert "Weights: counts of cases, 4,010 in all" in repr(twice.report)
    assert "Weights" not in repr(bp.fit("[y]", pupils).report)


def test_weights_that_are_not_whole_draw_a_warning_with_an_interval_alone(pupils, tmp_path):
    bp.save(model := bp.fit("[t][y|t]", pupils, weights="w"), tmp_path / "model.json")
    for own in (bp.load(tmp_path / "model.json"), bp.update(model, pupils[:5])):
        for ask in (summary, lambda x: x.posterior("y"), lambda x: bp.effect(x, "y", "t")):
            with pytest.warns(bp.BayesNetWarning, match="not whole numbers.*Survey"):
                ask(own)
    summary(bp.update(bp.fit("[t][y|t]", pupils, weights=[3] * 2000), pupils, decay=0.3))


def test_rows_of_a_table_that_lie_in_one_cluster_draw_a_warning_and_keep_a_variance(pupils):
    model = bp.fit("[school][y|school][t]", pupils, weights=bp.Survey(cluster="school"))
    bp.credible_interval(model, "t")
    with pytest.warns(bp.BayesNetWarning, match="cannot allow for the survey's clusters in .*'y'"):
        got = bp.credible_interval(model, "y", {"school": 1}).loc[1]
    p = got["probability"]
    assert got["std"] == pytest.approx((p * (1 - p) / 50) ** 0.5, rel=0.15)


def test_past_the_limit_the_largest_table_is_left_out_with_a_warning(pupils, monkeypatch):
    monkeypatch.setattr(sandwich, "MOST_AXES", 2)
    model = bp.fit("[y][t|y:region][region]", pupils, weights=bp.Survey("w", cluster="school"))
    error = standard_error(pupils, pupils["y"], strata=None)[1]
    assert bp.credible_interval(model, "y")["std"][1] == pytest.approx(error, rel=0.02)
    with pytest.warns(bp.BayesNetWarning, match="cannot allow for the survey's clusters"):
        bp.credible_interval(model, "t")


def test_a_stratum_of_one_cluster_is_measured_from_the_whole(pupils):
    strata = np.where(pupils["school"] == 0, "alone", "rest")
    with pytest.warns(bp.BayesNetWarning, match="1 of the survey's strata .* row 0"):
        model = bp.fit("[y]", pupils, weights=bp.Survey(cluster="school", strata=strata))
    totals = (pupils["y"] - pupils["y"].mean()).groupby(pupils["school"]).sum() / 2000
    want = (totals[0] ** 2 + 39 * totals[1:].var()) ** 0.5
    assert bp.credible_interval(model, "y")["std"][1] == pytest.approx(want, rel=0.01)


@pytest.mark.parametrize(
    ("design", "message"),
    [
        (bp.Survey(cluster="class"), "'class'"),
        (bp.Survey(cluster=[0] * 2000), "only one cluster"),
        (bp.Survey(cluster=[0, 1]), "2 cluster labels for 2,000 rows"),
        (bp.Survey(strata=[None] + [1] * 1999), "row 0, the stratum is missing"),
        (bp.Survey([-1] * 2000), "not negative"),
        (bp.Survey([0] * 2000), "none that has any weight"),
    ],
)
def test_a_faulty_design_is_refused(pupils, design, message):
    with pytest.raises(bp.DataError, match=message):
        bp.fit("[y]", pupils, weights=design)


def test_what_cannot_follow_a_design_refuses_it(pupils):
    plain, surveyed = bp.fit("[y]", pupils), bp.fit("[y]", pupils, weights=DESIGN)
    with_a_gap = pupils.assign(y=pupils["y"][1:])
    for call in (
        lambda: bp.update(surveyed, pupils),
        lambda: bp.update(plain, pupils, weights=DESIGN),
        lambda: bp.count("[y]", pupils, weights=DESIGN),
        lambda: bp.sample_posterior("[y]", pupils, weights=DESIGN),
        lambda: bp.check_tables(plain, pupils, weights=DESIGN),
        lambda: bp.fit("[y]", with_a_gap, weights=DESIGN, missing="available"),
    ):
        with pytest.raises(bp.BayesNetError, match=r"[Ss]urvey"):
            call()


def test_validation_weighs_by_the_survey_and_holds_its_clusters_out_whole(pupils):
    scale = pupils["w"].sum() / (pupils["w"] ** 2).sum()
    want = bp.cross_validate(
        "[t][y|t]", pupils, weights=scale * pupils["w"], groups="school", seed=0
    )
    got = bp.cross_validate("[t][y|t]", pupils, weights=bp.Survey("w", cluster="school"), seed=0)
    pd.testing.assert_frame_equal(got, want)
    model = bp.fit("[t][y|t]", pupils, weights=DESIGN)
    by_design, plain = (bp.evaluate(model, pupils, "y", weights=own) for own in (DESIGN, "w"))
    pd.testing.assert_series_equal(by_design, plain, rtol=1e-10)
    with pytest.warns(bp.BayesNetWarning, match="these rows have none"):
        bp.evaluate(model, pupils, "y")
    with pytest.warns(bp.BayesNetWarning, match=r"survey.*independent"):
        bp.check_tables(model, pupils)


@pytest.mark.parametrize("kind", [None, GAUSSIAN])
def test_a_subgroup_in_four_clusters_has_three_degrees_of_freedom(pupils, kind):
    data = pupils.assign(few=pupils["school"] < 4)
    graph = bp.Structure("[few][y|few]", kinds={"y": kind} if kind else {})
    by_evidence = bp.fit(graph, data, weights=bp.Survey(cluster="school"))
    by_weight = bp.fit(
        graph, data.assign(few=True), weights=bp.Survey(data["few"], cluster="school")
    )
    for model in (by_evidence, by_weight):
        got = bp.credible_interval(model, "y", {"few": True}).iloc[-1]
        assert got["upper"] - got["lower"] == pytest.approx(2 * 3.18 * got["std"], rel=0.12)
    got = bp.credible_interval(by_evidence, "y", {"few": False}).iloc[-1]
    assert got["upper"] - got["lower"] == pytest.approx(2 * 2.03 * got["std"], rel=0.05)


def test_a_few_cases_or_no_events_leave_a_survey_as_unsure_as_a_plain_fit():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"rare": np.arange(205) < 5, "x": random.normal(size=205)})
    data = data.assign(n=random.normal(data["x"]), y=(random.random(205) < 0.4) & ~data["rare"])
    kinds = {"x": GAUSSIAN, "n": GAUSSIAN, "y": bp.kinds.Logistic()}
    graph = bp.Structure("[rare][x][n|rare:x][y|rare]", kinds=kinds)
    surveyed, plain = (bp.fit(graph, data, weights=own) for own in (bp.Survey(), None))
    for node, rows in (("n", slice(3, 5)), ("y", slice(1, None))):
        got, want = (
            own.posterior(node).to_frame()["std"].to_numpy()[rows] for own in (surveyed, plain)
        )
        assert got == pytest.approx(want, rel=0.1)


def test_imputations_and_counts_that_lose_the_clusters_draw_a_warning(pupils):
    data = pupils.assign(y=pupils["y"][500:])
    bp.impute(bp.fit("[y]", data, weights=bp.Survey("w")), data, draws=2)
    with pytest.warns(bp.BayesNetWarning, match="completions ignore the survey's clusters"):
        bp.impute(bp.fit("[y]", data, weights=DESIGN), data, draws=2)
    counts = bp.fit("[y]", pupils, weights=bp.Survey(cluster="school")).counts
    with pytest.warns(bp.BayesNetWarning, match="too narrow.*comes from counts"):
        bp.credible_interval(bp.fit("[y]", counts), "y")
