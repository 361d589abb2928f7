"""A design, a caveat and an old batch's information reach every verb: against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bnlearn_params as bp
from bnlearn_params.inference.causal import effects
from bnlearn_params.model.fitted import fit_of

GAUSSIAN, LAPLACE = bp.kinds.Gaussian(), bp.priors.Symmetric(1)
CLUSTERS = 8
BY_SITE = bp.Survey(cluster="site")


@pytest.fixture(scope="module")
def visits():
    """Subjects with two visits each. Sites differ in y, and in what x does to it."""
    random, row = np.random.default_rng(0), np.arange(400 * CLUSTERS)
    site, x = row // 400, random.integers(2, size=len(row))
    y = random.random(len(row)) < random.uniform(0.4, 0.6, (CLUSTERS, 2))[site, x]
    columns = {"site": site, "id": row // 2, "t": row % 2, "x": x, "y": 1 * y}
    return pd.DataFrame(columns).assign(n=random.normal(x))


def influence(data, domain):
    """Return what each row adds to the error of the mean of y within a domain."""
    return domain * (data["y"] - data["y"][domain].mean()) / domain.sum()


def standard_error(influences, clusters):
    totals = influences.groupby(clusters).sum()
    return (len(totals) * totals.var()) ** 0.5


def students_width(data, influences):
    return 2 * stats.t.ppf(0.975, CLUSTERS - 1) * standard_error(influences, data["site"])


def width(row):
    return row["upper"] - row["lower"]


# A survey's design


def test_a_subjects_rows_are_a_cluster_in_a_network_without_time(visits):
    data = bp.Sequences(visits.assign(t=np.arange(len(visits)) % 400), id="site", time="t")
    got = bp.credible_interval(bp.fit("[y]", data, weights=bp.Survey()), "y")["std"][1]
    want = standard_error(influence(visits, visits["t"] >= 0), visits["site"])
    assert got == pytest.approx(want, rel=0.02)


@pytest.mark.parametrize("most_drawn", [0, 1000], ids=["delta method", "draws"])
def test_few_clusters_widen_an_effect_as_students_t_does(visits, most_drawn, monkeypatch):
    monkeypatch.setattr(effects, "_MOST_DRAWN_CELLS", most_drawn)
    got = bp.effect(bp.fit("[x][y|x]", visits, weights=BY_SITE), "y", "x").loc[(1, 1)]
    influences = influence(visits, visits["x"] == 1) - influence(visits, visits["x"] == 0)
    assert width(got) == pytest.approx(students_width(visits, influences), rel=0.08)


def test_setting_a_node_keeps_the_designs_degrees_of_freedom(visits):
    model = bp.do(bp.fit("[x][y|x]", visits, weights=BY_SITE), {"x": 1})
    want = students_width(visits, influence(visits, visits["x"] == 1))
    assert width(bp.credible_interval(model, "y").loc[1]) == pytest.approx(want, rel=0.03)


def test_few_clusters_widen_an_interval_over_time(visits):
    data = bp.Sequences(visits, id="id", time="t")
    model = bp.fit("[y|y(t-1)]", data, weights=BY_SITE, prior=LAPLACE)
    want = students_width(visits, influence(visits, visits["t"] == 0))
    assert width(bp.credible_interval(model, ("y", 0)).loc[1]) == pytest.approx(want, rel=0.08)


# Caveats


@pytest.mark.parametrize(
    "ask",
    [
        lambda model: bp.sensitivity(model, "y", 1),
        lambda model: bp.predict_interval(model, pd.DataFrame({"x": [1]}), "n"),
    ],
    ids=["sensitivity", "predict_interval"],
)
def test_each_verb_warns_of_weights_that_are_not_whole(visits, ask):
    graph = bp.Structure("[x][y|x][n|x]", kinds={"n": GAUSSIAN})
    model = bp.fit(graph, visits, weights=np.full(len(visits), 1.5))
    with pytest.warns(bp.BayesNetWarning, match="not whole numbers"):
        ask(model)


def test_a_question_over_time_warns_too(visits):
    data = bp.Sequences(visits.assign(w=1.5), id="id", time="t")
    model = bp.fit("[y|y(t-1)]", data, weights="w")
    with pytest.warns(bp.BayesNetWarning, match="not whole numbers"):
        bp.credible_interval(model, ("y", 1))


# Updates


@pytest.mark.parametrize("method", ["bayes", "mle"])
def test_decay_weighs_old_rows_whose_gaps_told_something(method):
    """A proxy tells of x where it is blank. Halving doubled rows gives the rows themselves."""
    random = np.random.default_rng(0)
    x = 1 * (random.random(1600) < np.repeat([0.4, 0.5], [1200, 400]))
    data = pd.DataFrame({"x": x, "y": np.where(random.random(1600) < 0.85, x, 1 - x)})
    data.loc[150:1199, "x"] = np.nan
    how = {"method": method, "prior": LAPLACE if method == "bayes" else None}
    old = bp.fit("[x][y|x]", data[:1200], weights=np.full(1200, 2), **how)
    got, once, whole = (
        bp.credible_interval(model, "x").iloc[1].to_numpy()
        for model in (
            bp.update(old, data[1200:], decay=0.5),
            bp.update(bp.fit("[x][y|x]", data[:1200], **how), data[1200:]),
            bp.fit("[x][y|x]", data, **how),
        )
    )
    assert got == pytest.approx(once, abs=0.1 * once[1])
    # The old rows are summarised by a quadratic, so one fit on all rows is only near.
    assert got == pytest.approx(whole, abs=0.5 * whole[1])


# Differences, shares and draws


def test_a_confidence_interval_holds_an_effect_that_is_as_large_as_can_be():
    data = pd.DataFrame({"x": [0, 1] * 20, "y": [0, 1] * 20})
    got = bp.effect(bp.fit("[x][y|x]", data, method="mle"), "y", "x").loc[(1, 1)]
    assert got["difference"] == got["upper"] == 1


def test_sensitivity_gives_each_row_its_own_variance_where_gaps_tie_the_rows():
    """P(y) = Σ P(x) P(y | x), so a row's variance is its posterior's times a squared derivative."""
    random = np.random.default_rng(0)
    x = 1 * (random.random(2000) < 0.3)
    data = pd.DataFrame({"x": x, "y": np.where(random.random(2000) < 0.8, x, 1 - x)})
    data.loc[200:, "x"] = np.nan
    model = bp.fit("[x][y|x]", data, prior=LAPLACE)
    of_x, of_y = model.posterior("x"), model.posterior("y")
    terms = np.append(
        np.diff(of_y.mean[:, 1]) ** 2 * of_x.variance[1], of_x.mean**2 * of_y.variance[:, 1]
    )
    shares = bp.sensitivity(model, "y", 1).sort_values(["node", "given"])["share"]
    assert shares.to_numpy() == pytest.approx(terms / terms.sum(), abs=0.01)


def test_normal_draws_count_what_a_tables_rows_share_only_once():
    """On the standard axes, complete data leaves a row the variance 1, with its shared part."""
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(40, 4)), columns=list("abcy"))
    model = bp.fit("[a][b][c][y|a:b:c]", data)
    covariance = fit_of(model).uncertainty.covariance
    assert covariance.loadings
    x, _ = covariance.normals(np.random.default_rng(0), 20_000)
    assert x.var(0)[covariance.axes.is_free] == pytest.approx(1, abs=0.04)
