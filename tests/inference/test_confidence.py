"""An MLE fit's intervals are the classical ones; and the quick ways to an interval are true."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import bnlearn_params as bp
from bnlearn_params.inference import surrogate
from bnlearn_params.inference.causal import effects
from bnlearn_params.inference.causal.contrasts import SCALES, beta, contrast_bounds
from tests import oracle

GAUSSIAN, BOUNDS = bp.kinds.Gaussian(), ["lower", "upper"]


@pytest.mark.parametrize("blanks", [0, 900])
@pytest.mark.parametrize("events", [0, 3, 20])
def test_a_proportion_has_jeffreys_interval_however_many_rows_lack_it(events, blanks):
    values = [1] * events + [0] * (40 - events) + [None] * blanks
    graph = bp.Structure("[a][b]", states={"a": [0, 1], "b": [0]})
    got = bp.credible_interval(
        bp.fit(graph, {"a": values, "b": [0] * len(values)}, method="mle"), "a"
    )
    lower, upper = proportion_confint(events, 40, method="jeffreys")
    assert got["probability"][1] == pytest.approx(events / 40, abs=1e-6)
    assert got.loc[1, BOUNDS].tolist() == pytest.approx([lower * bool(events), upper], abs=1e-4)
    assert got.attrs["interval"] == "confidence"
    assert "confidence interval" in repr(got)


def test_a_bayes_fit_is_labelled_apart():
    got = bp.credible_interval(bp.fit("[a]", {"a": [0, 1]}), "a")
    assert (got.attrs["interval"], got.columns.name) == ("credible", None)


def test_a_regressions_effect_has_students_interval():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=8)}).assign(y=lambda own: random.normal(own["x"]))
    model = bp.fit(
        bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", GAUSSIAN)), data, method="mle"
    )
    want = smf.ols("y ~ x", data).fit().conf_int().loc["x"].to_numpy()
    got = bp.effect(model, "y", "x", values=[0, 1])
    assert got.loc[1, BOUNDS].to_numpy() == pytest.approx(want, abs=0.04 * np.ptp(want))
    assert got.attrs["interval"] == "confidence"


def test_a_logistic_effect_has_walds_interval():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"t": random.integers(2, size=400), "age": random.normal(size=400)})
    data["y"] = 1 * (random.logistic(data["t"] + 2 * data["age"]) > 0)
    graph = bp.Structure("[t][age][y|t:age]", kinds={"age": GAUSSIAN, "y": bp.kinds.Logistic()})
    got = bp.effect(bp.fit(graph, data, method="mle"), "y", "t", {"age": 0.2}).loc[(1, 1)]
    theirs, rows = smf.logit("y ~ t + age", data).fit(disp=0), np.array([[1, 0, 0.2], [1, 1, 0.2]])
    p = theirs.model.cdf(rows @ theirs.params)
    gradient = np.diff(rows * (p * (1 - p))[:, None], axis=0)[0]
    radius = 1.96 * np.sqrt(gradient @ theirs.cov_params() @ gradient)
    assert got["difference"] == pytest.approx(p[1] - p[0])
    assert got["upper"] - got["lower"] == pytest.approx(2 * radius, rel=0.02)
    assert got[BOUNDS].mean() == pytest.approx(p[1] - p[0], abs=0.05 * radius)


def test_the_zeros_of_a_start_stay_certain():
    graph = bp.Structure("[a][b|a]", states=dict.fromkeys("ab", (0, 1)))
    start = bp.Network(graph, {"a": [0.5, 0.5], "b": [[1, 0], [0.5, 0.5]]})
    data = oracle.blanked(bp.sample(start, 50, seed=0))
    model = bp.fit(graph, data, method="mle", em=bp.EMOptions(start=start))
    assert bp.credible_interval(model, "b", {"a": 0}).loc[1].tolist() == [0, 0, 0, 0]


def test_many_thin_rows_draw_a_warning_under_mle_for_what_depends_on_them():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 8))).add_prefix("c")
    model = bp.fit([(v, "c0") for v in data.columns[1:]], data, method="mle")
    bp.credible_interval(model, "c1")
    with pytest.warns(bp.BayesNetWarning, match="Many rows of 'c0'.*default method"):
        bp.credible_interval(model, "c0", {"c1": 0})


@pytest.mark.parametrize("gaps", [0, 0.4])
def test_an_effect_by_the_delta_method_is_that_by_draws(asia, gaps, monkeypatch):
    model = bp.fit(asia, oracle.blanked(bp.sample(asia, 2000, seed=0), gaps))
    question = "dysp", "lung", {"xray": "yes"}  # the cause has a parent, and the finding a say
    drawn = bp.effect(model, *question)
    monkeypatch.setattr(effects, "_MOST_DRAWN_CELLS", 0)
    got = bp.effect(model, *question)
    assert got.iloc[:, :2].to_numpy() == pytest.approx(drawn.iloc[:, :2])
    width = (drawn["upper"] - drawn["lower"]).max()
    assert got[BOUNDS].to_numpy() == pytest.approx(drawn[BOUNDS], abs=0.06 * width)


def test_the_bounds_of_a_difference_are_skewed_as_rare_events_are():
    first, second = stats.beta(1, 200), stats.beta(6, 200)
    p, covariance = np.array([first.mean(), second.mean()]), np.diag([first.var(), second.var()])
    drawn = second.rvs(400_000, random_state=0) - first.rvs(400_000, random_state=1)
    want = np.quantile(drawn, [0.025, 0.975])
    assert contrast_bounds(p, covariance, 1.96, SCALES["difference"], beta) == pytest.approx(
        want, abs=0.03 * np.ptp(want)
    )
    as_one = contrast_bounds(
        p[[0, 0]], np.full((2, 2), first.var()), 1.96, SCALES["difference"], beta
    )
    assert as_one == pytest.approx([0, 0], abs=1e-8)


@pytest.mark.parametrize(("centre", "most_solved"), [(100, 50), (0, 1000)])
def test_a_line_answers_for_most_draws_only_where_it_fits(centre, most_solved):
    """A product of two parameters is linear across a posterior that is far from 0."""
    thetas, solved = np.random.default_rng(0).normal(centre, size=(1000, 2)), []

    def product(some):
        solved.extend(some)
        return some.prod(1, keepdims=True)

    got, want = surrogate.answers_by_line(product, thetas), thetas.prod(1, keepdims=True)
    assert got == pytest.approx(want, abs=0.1 * want.std())
    assert most_solved / 2 < len(solved) <= most_solved


@pytest.mark.filterwarnings("ignore:.*The default prior does")
def test_a_logistic_arm_with_no_events_draws_a_warning_with_its_interval():
    data = pd.DataFrame({"x": [0] * 500 + [1] * 20, "y": [1] * 10 + [0] * 510})
    model = bp.fit(bp.Structure("[x][y|x]", kinds={"y": bp.kinds.Logistic()}), data, method="mle")
    bp.credible_interval(model, "x")
    with pytest.warns(bp.BayesNetWarning, match="coefficients of 'y'.*intervals mean nothing"):
        bp.effect(model, "y", "x")
