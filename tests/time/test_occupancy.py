"""`occupancy` against statsmodels' survival curves, and queries of the unrolled network."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import CumIncidenceRight, SurvfuncRight

import bnlearn_params as bp
from bnlearn_params.inference.occupancy import verb
from bnlearn_params.model.network import joint_of, network_of
from tests.time.cohorts import (
    DEATH,
    TRIAL,
    fitted_marked,
    fitted_trial,
    marked,
    risk_bounds,
    trial,
    visits,
)


@pytest.fixture(params=["recursion", "simulation"])
def tolerance(request, monkeypatch):
    """Run a test on each engine, and give the error that it may have."""
    if request.param == "recursion":
        return 1e-10
    monkeypatch.setattr(verb, "is_small_chain", lambda *arguments: False)
    return 0.008


def mean_forecast(model, firsts, node, t):
    """The mean over some first rows of a query each."""
    unrolled, static = bp.unroll(model, t + 1), model.structure.static
    cases = firsts.drop(columns=["id", "t"]).to_dict("records")
    cases = [{x if x in static else (x, 0): value for x, value in case.items()} for case in cases]
    target = node if node in static else (node, t)
    return np.mean([bp.query(unrolled, target, case) for case in cases], axis=0)


def stages():
    """A chain with two absorbing states."""
    structure = bp.Structure("[s|s(t-1)]", states={"s": ["well", "ill", "moved", "dead"]})
    moves = [[0.7, 0.2, 0.05, 0.05], [0.1, 0.6, 0.1, 0.2], [0, 0, 1, 0], [0, 0, 0, 1]]
    return bp.Network(structure, {"s": moves}, initial={"s": [0.7, 0.3, 0, 0]})


def test_the_observed_deaths_are_kaplan_and_meiers():
    rows = trial()
    model = fitted_trial(rows)
    ends = rows.groupby("id").tail(1)
    rows = rows[(rows["t"] == 0) | rows.index.isin(ends.index) | (rows.index % 3 == 0)]
    rows = rows.assign(t=rows["t"] + rows["id"], w=1 + rows["id"] % 3)  # entries differ
    frame = bp.occupancy(model, visits(rows), "dead", by="arm", steps=12, weights="w")
    for arm, own in ends.groupby("arm"):
        want = SurvfuncRight(own["t"], own["dead"] == "yes", freq_weights=1 + own["id"] % 3)
        alive = frame.loc[arm].xs("no", level="dead")
        assert alive["observed"][want.surv_times].tolist() == pytest.approx(want.surv_prob)
        dead = frame["observed"][arm].xs("yes", level="dead")
        assert dead[want.surv_times].tolist() == pytest.approx(1 - want.surv_prob)
        assert alive["at_risk"][want.surv_times].tolist() == pytest.approx(want.n_risk)
        assert alive["observed"][9:].isna().all()


def test_competing_ends_are_aalen_and_johansens_and_the_rest_share_the_survival():
    rows = bp.sample(stages(), 150, steps=7, seed=0).rename(columns={"time": "t"})
    has_ended = rows["s"].isin(["moved", "dead"]).groupby(rows["id"]).cumsum() > 1
    rows = rows[~has_ended & (rows["t"] <= 2 + rows["id"] % 5)]
    got = bp.occupancy(stages(), visits(rows), "s")["observed"].unstack()
    ends = rows.groupby("id").tail(1)
    want = CumIncidenceRight(ends["t"], (ends["s"] == "moved") + 2 * (ends["s"] == "dead"))
    assert got.loc[want.times, ["moved", "dead"]].T.to_numpy() == pytest.approx(np.array(want.cinc))
    assert got.sum(axis=1).tolist() == pytest.approx([1] * 7)
    seen = pd.crosstab(rows["t"], rows["s"])
    assert (got["ill"] / got["well"]).tolist() == pytest.approx(
        (seen["ill"] / seen["well"]).tolist()
    )


def test_between_visits_a_subject_is_in_the_state_last_seen():
    rows = pd.DataFrame({"id": [1, 1, 2, 2, 2], "t": [0, 900, 0, 400, 5000]})
    rows["s"] = ["well", "dead", "well", "ill", "ill"]
    frame = bp.occupancy(stages(), visits(rows), "s")
    got = frame["observed"].unstack()[["well", "ill", "dead"]].loc[[399, 899, 900, 5000]]
    assert got.to_numpy().tolist() == [[1, 0, 0], [0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]]
    for t in (0, 1, 7, 130, 5000):
        want = np.linalg.matrix_power(stages().cpt("s").values, t)[0]
        assert frame["probability"][t].to_numpy() == pytest.approx(want, rel=1e-9, abs=1e-300)


@pytest.mark.parametrize("node", ["y", "h", "kind"])
def test_hidden_nodes_are_inferred_from_the_first_row_alone(tolerance, node):
    random, states = (
        np.random.default_rng(0),
        {"kind": [0, 1], "arm": [0, 1], "h": [0, 1, 2], "y": [0, 1]},
    )
    text = "[kind][arm][h|h(t-1):kind:arm:y(t-1)][y|h:kind]"
    structure = bp.Structure(text, states=states, static=["kind", "arm"])

    def table(*shape):
        return random.dirichlet(np.ones(shape[-1]), shape[:-1])

    tables = {"kind": table(2), "arm": table(2), "h": table(3, 2, 2, 2, 3), "y": table(3, 2, 2)}
    model = bp.Network(structure, tables, initial={"h": table(2, 2, 3)})
    rows = bp.sample(model, 12, steps=3, seed=0).rename(columns={"time": "t"})
    rows = rows.drop(columns=["h", "kind"])
    frame = bp.occupancy(model, visits(rows), node, by="y", steps=4)
    for first, own in rows[rows["t"] == 0].groupby("y", observed=True):
        for t in (0, 1, 3):
            got = frame["probability"][first][t].to_numpy()
            assert got == pytest.approx(mean_forecast(model, own, node, t), abs=tolerance)
    assert frame["observed"].isna().all() == (node != "y")


def test_the_band_is_that_of_the_hazard(tolerance):
    model = fitted_trial(trial(), prior=bp.priors.Symmetric(1))
    frame = bp.occupancy(model, visits(trial()), "dead", by="arm", steps=6)
    for arm in (0, 1):
        got = frame.loc[(arm, 5, "yes"), ["lower", "upper"]].tolist()
        assert got == pytest.approx(risk_bounds(model, arm, 5), abs=0.025)
        assert frame.loc[(arm, 0, "yes")].tolist() == [0, 0, 0, 0, 100]


def test_draws_give_the_mean_and_the_quantiles_of_their_curves():
    data = visits(trial(40))
    draws = bp.sample_posterior(TRIAL, data, constraints=[DEATH], draws=100, seed=0)
    risks = 1 - draws["dead"][:, :, 0, 1, 0] ** 3
    want = pytest.approx([risks.mean(), *np.quantile(risks, [0.025, 0.975])])
    columns = ["probability", "lower", "upper"]
    assert bp.occupancy(draws, data, "dead", by="arm").loc[(1, 3, "yes"), columns].tolist() == want
    assert bp.transition_table(draws, "dead", 3).loc[(1, "no", "yes"), columns].tolist() == want


@pytest.mark.filterwarnings("ignore::bnlearn_params.ApproximationWarning")
def test_a_marker_is_simulated_from_its_first_value_or_a_completion_of_that():
    rows = marked()
    model, rows = (
        network_of(joint_of(fitted_marked(rows))),
        rows[rows["id"] < 6].copy(),
    )  # with no band
    rows.loc[0, "x"] = np.nan
    frame = bp.occupancy(model, visits(rows), "dead", by="arm", steps=4)
    for arm, own in rows[rows["t"] == 0].groupby("arm"):
        want = mean_forecast(model, own, "dead", 3)
        assert frame["probability"][arm][3].to_numpy() == pytest.approx(want, abs=0.008)


def test_a_static_number_gives_each_subject_a_chain(tolerance):
    kinds = {"age": bp.kinds.Gaussian(), "dead": bp.kinds.Logistic()}
    structure = bp.Structure("[age][dead|dead(t-1):age]", kinds=kinds, static=["age"])
    rows = marked().drop(columns=["arm", "x"])
    model = bp.fit(structure, visits(rows), constraints=[DEATH])
    rows = rows[rows["id"] < 8]
    got = bp.occupancy(model, visits(rows), "dead", steps=5)["probability"][4].to_numpy()
    assert got == pytest.approx(
        mean_forecast(model, rows[rows["t"] == 0], "dead", 4), abs=tolerance
    )


def test_what_cannot_be_compared_is_pointed_out():
    rows = trial(40)
    model = fitted_trial(rows)
    with pytest.warns(bp.BayesNetWarning, match="1 of 40 subjects have no 'arm'"):
        bp.occupancy(
            model, visits(rows.assign(arm=rows["arm"].mask(rows["id"] == 0))), "dead", by="arm"
        )
    with pytest.raises(bp.DataError, match="no groups"):
        bp.occupancy(model, visits(rows.drop(columns="arm")), "dead", by="arm")
    with pytest.warns(bp.BayesNetWarning, match="have not ended by 'dead'"):
        bp.occupancy(model, visits(rows), "arm")
    with pytest.raises(bp.TooLargeError, match="fewer steps"):
        bp.occupancy(model, visits(rows), "dead", steps=10**12)
    with pytest.raises(bp.StructureError, match="across time"):
        bp.occupancy(bp.example("asia"), visits(rows), "lung")


def test_the_plot_draws_the_frame():
    rows = trial(40)
    model = fitted_trial(rows)
    frame = bp.occupancy(model, visits(rows), "dead", by="arm").xs("yes", level="dead")
    ax = bp.plot.occupancy(model, visits(rows), "dead", by="arm")
    for arm in (0, 1):
        for line, column in zip(ax.lines[2 * arm :], ["probability", "observed"], strict=False):
            np.testing.assert_array_equal(line.get_ydata(), frame[column][arm])
    labels = [text.get_text() for text in ax.get_legend().get_texts()]
    assert labels == ["arm=0", "arm=1", "observed", "95% credible band"]
    ax = bp.plot.occupancy(stages(), bp.Sequences({"s": ["well", "ill"]}), "s", by="s")
    assert ax.get_legend().get_texts()[1].get_text() == "ill, first s=well"
    plt.close("all")


def three_subjects(*dead):
    rows = pd.DataFrame({"id": [1, 1, 1, 2, 2, 3, 3], "t": [0, 1, 2, 0, 1, 0, 1], "dead": dead})
    return bp.Sequences(
        rows.assign(w=rows["id"].map({1: 1000, 2: 1000, 3: 4000})), id="id", time="t"
    )


MORTAL = bp.Network(
    bp.Structure("[dead|dead(t-1)]", states={"dead": [0, 1]}),
    {"dead": [[0.8, 0.2], [0, 1]]},
    initial={"dead": [1, 0]},
)


def test_a_surveys_subjects_at_risk_are_its_effective_number():
    curves = bp.occupancy(
        MORTAL, three_subjects(0, 0, 1, 0, 0, 0, 1), "dead", weights=bp.Survey("w")
    )
    assert curves["at_risk"].iloc[0] == pytest.approx(6**2 / 18)
    assert curves.loc[(1, 1), "observed"] == pytest.approx(4 / 6)


def test_a_subject_who_leaves_an_absorbing_state_draws_a_warning():
    bp.occupancy(MORTAL, three_subjects(0, 1, 1, 0, 0, 0, None), "dead")
    with pytest.warns(bp.BayesNetWarning, match="In 1 rows, 'dead' has left a state"):
        bp.occupancy(MORTAL, three_subjects(0, 1, 0, 0, 0, 0, 1), "dead")


def test_several_later_targets_may_be_a_tuple():
    model, targets = fitted_trial(trial()), [("dead", 1), "arm"]
    want = bp.credible_interval(model, targets)
    assert bp.credible_interval(model, tuple(targets)).equals(want)
    assert len(bp.credible_interval(model, (("dead", 1), ("dead", 2)))) == 4


def test_exact_times_of_death_in_two_rows_draw_a_warning_whose_remedy_gives_the_rate():
    random = np.random.default_rng(0)
    death, lost = random.geometric(0.02, 300) + 1, random.integers(20, 100, 300)
    ends = pd.DataFrame({"id": range(300), "t": np.minimum(death, lost)})
    ends["dead"] = np.where(death <= lost, "yes", "no")

    def hazard(*rows):
        rows = pd.concat([ends.assign(t=0, dead="no"), *rows])
        model = bp.fit("[dead|dead(t-1)]", visits(rows), method="mle", constraints=[DEATH])
        return model.cpt("dead").values[0, 1]

    want = (death <= lost).sum() / ends["t"].sum()
    with pytest.warns(bp.BayesNetWarning, match="add a row for the step before"):
        assert hazard(ends) > 1.3 * want
    assert hazard(ends, ends.assign(t=ends["t"] - 1, dead="no")) == pytest.approx(want, rel=1e-4)
    # Two waves of a panel are rightly read as they stand.
    hazard(ends.assign(t=40, dead=np.where(death <= 40, "yes", "no")))
