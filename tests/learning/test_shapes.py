"""The warnings that a column is far from normal, and their silence where it is not."""

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.kinds import Gaussian


def lone(x, transform=None, **options):
    return bp.fit(bp.Structure("[x]", kinds={"x": Gaussian(transform)}), {"x": x}, **options)


def test_skew_names_the_transform_that_the_column_can_take():
    x = np.random.default_rng(0).lognormal(1, 0.8, 10_000)
    with pytest.warns(bp.BayesNetWarning, match=r"'x' \(skewness \d.*transform=\"log\"\), or Bins"):
        model = lone(x)
    with pytest.warns(bp.BayesNetWarning, match=r'skewness -\d.*"yeo-johnson"'):
        lone(5 - x)
    with pytest.warns(bp.BayesNetWarning, match="skewed"):
        bp.sample_posterior(model.structure, {"x": x}, draws=8)
    lone(x, "log")
    lone(x, "yeo-johnson")


def test_it_is_the_residuals_that_are_judged():
    random = np.random.default_rng(0)
    g = 1 * (random.random(1000) < 0.1)
    frame = pd.DataFrame({"g": g, "x": 8 * g + random.normal(size=1000)})
    bp.fit(bp.Structure("[g][x|g]", kinds={"x": Gaussian()}), frame)
    with pytest.warns(bp.BayesNetWarning, match="skewed"):
        lone(frame["x"])


@pytest.mark.parametrize("transform", [None, "yeo-johnson"])
def test_a_heap_names_bins(transform):
    random = np.random.default_rng(0)
    with pytest.warns(bp.BayesNetWarning, match=r"'x' is \(4\d% of its cases are 0\).*Bins"):
        lone(np.maximum(random.normal(0.15, 1, 500), 0), transform)


def test_a_power_that_cannot_reach_the_tail_is_named():
    x = np.random.default_rng(0).lognormal(-1, 2.5, 2000)
    with pytest.warns(bp.BayesNetWarning, match="cannot reach"):
        lone(x, "yeo-johnson")


@pytest.mark.filterwarnings("error")
def test_ordinary_columns_draw_no_warning():
    random = np.random.default_rng(0)
    for rows in [20, 30, 100] * 50:
        lone(random.normal(size=rows))
    lone(random.normal(3, 1, 2000).round())
    lone(np.append(random.normal(size=500), 15))
    sizes = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
    for edges in [], [("species", size) for size in sizes]:
        graph = bp.Structure(
            edges, nodes=["species", *sizes], kinds=dict.fromkeys(sizes, Gaussian())
        )
        bp.fit(graph, "datasets/penguins.csv")


def test_values_that_were_set_by_hand_are_no_heap():
    is_set = np.arange(200) < 80
    frame = pd.DataFrame(
        {"x": np.where(is_set, 2, np.random.default_rng(0).normal(size=200)), "set": is_set}
    )
    graph = bp.Structure("[x]", kinds={"x": Gaussian()})
    bp.fit(graph, frame, interventions={"x": "set"})
    with pytest.warns(bp.BayesNetWarning, match="heaped"):
        bp.fit(graph, frame)


@pytest.mark.parametrize(
    ("name", "values", "are_codes"),
    [
        ("g", np.arange(1, 161), True),
        ("g", np.random.default_rng(0).choice(np.arange(1000, 9999), 160, replace=False), True),
        ("siteID", np.arange(101, 180), True),
        ("age", np.arange(18, 90), False),
        ("age", np.arange(90), False),
        ("cost_per_patient", np.arange(100, 400), False),
        ("grams", np.arange(2700, 6300, 25), False),
        ("days", np.delete(np.arange(90), [70, 81]), False),
    ],
)
def test_site_codes_are_told_from_whole_amounts(name, values, are_codes):
    fit = lambda: bp.fit(f"[{name}]", {name: values.repeat(8)})  # noqa: E731
    if are_codes:
        assert len(fit().states(name)) == len(values)
    else:
        with pytest.warns(bp.BayesNetWarning, match="looks continuous"):
            fit()


@pytest.fixture(scope="module")
def with_covariate():
    """A skewed x is always observed. It acts on y and z, and not on t."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.lognormal(size=500), "t": random.integers(2, size=500)})
    frame["y"] = frame["x"] + frame["t"] + random.normal(size=500)
    frame["z"] = (frame["x"] + frame["t"] + random.logistic(size=500) > 2) * 1
    kinds = {"x": Gaussian(), "y": Gaussian(terms="additive"), "z": bp.kinds.Logistic()}
    return bp.fit(bp.Structure("[x][t][y|x:t][z|x:t]", kinds=kinds), frame), frame


def test_a_skewed_covariate_is_noted_and_draws_no_warning_while_it_is_observed(with_covariate):
    model, frame = with_covariate
    assert any("'x' (skewness" in note for note in model.report.notes)
    bp.query(model, "t"), bp.query(model, "y", {"x": 2}), bp.query(bp.do(model, {"x": 2}), "y")
    bp.credible_interval(model, "z", {"x": 2}), bp.marginals(model, {"x": 2, "t": 0})
    bp.effect(model, "z", "t", data=frame), bp.effect(model, "y", "x", values=[0, 1])
    bp.effect(model, "y", "t")  # an additive mean needs only the mean of x
    bp.predict(model, frame, "y"), bp.predict_proba(model, frame, "z")
    bp.impute(model, frame.assign(y=None)), bp.sample(model, 2, evidence={"x": 2})
    with pytest.warns(bp.BayesNetWarning, match="badly skewed in 'x'"):
        bp.fit(
            model.structure, frame.assign(x=frame["x"].mask(frame.index < 50)), missing="available"
        )


@pytest.mark.filterwarnings("ignore::bnlearn_params.ApproximationWarning")
@pytest.mark.parametrize(
    "ask",
    [
        lambda model, rows: bp.query(model, "y"),
        lambda model, rows: bp.query(model, "t", {"y": 3}),
        lambda model, rows: bp.query(model, "t", {"z": 1}),
        lambda model, rows: bp.query(bp.do(model, {"t": 1}), "y"),
        lambda model, rows: bp.marginals(model),
        lambda model, rows: bp.credible_interval(model, "z"),
        lambda model, rows: bp.effect(model, "z", "t"),
        lambda model, rows: bp.effect(model, "z", "t", data=rows),
        lambda model, rows: bp.predict(model, rows, "y"),
        lambda model, rows: bp.predict_proba(model, rows, "t"),
        lambda model, rows: bp.predict_interval(model, rows, "x"),
        lambda model, rows: bp.impute(model, rows),
        lambda model, rows: bp.impute(model, rows, draws=2),
        lambda model, rows: bp.sample(model, 2),
        lambda model, rows: bp.explain(model, "t", {"y": 3}),
        lambda model, rows: bp.value_of_information(model, "y"),
        lambda model, rows: bp.most_probable(model, {"y": 3}),
        lambda model, rows: bp.evaluate(model, rows, "y"),
        lambda model, rows: bp.evaluate(model, rows[:5], "x"),
    ],
)
def test_an_answer_that_needs_a_covariates_shape_warns(with_covariate, ask, tmp_path):
    model, frame = with_covariate
    bp.save(bp.update(model, frame[:5]), tmp_path / "model.json")
    rows = frame[:20].assign(x=frame["x"][:19])
    with pytest.warns(bp.BayesNetWarning, match="takes 'x' to be normal"):
        ask(bp.load(tmp_path / "model.json"), rows)


def test_a_lazy_prediction_warns_of_a_covariates_shape(with_covariate):
    dd = pytest.importorskip("dask.dataframe")
    model, frame = with_covariate
    lazy = bp.predict(model, dd.from_pandas(frame[["t"]], npartitions=1), "y")
    with pytest.warns(bp.BayesNetWarning, match="takes 'x' to be normal"):
        lazy.compute(scheduler="synchronous")


def test_a_covariate_that_the_evidence_separates_draws_no_warning_and_any_other_one():
    random = np.random.default_rng(0)
    x, noise, more = random.lognormal(size=300), *random.normal(size=(2, 300))
    frame = pd.DataFrame({"x": x, "y": x + noise, "w": x + noise + more, "u": np.arange(300) % 2})
    model = bp.fit(bp.Structure("[x][y|x][w|y][u]", kinds=dict.fromkeys("xyw", Gaussian())), frame)
    without = frame.drop(columns="x")
    bp.query(model, "w", {"y": 3}), bp.query(model, "u", {"y": 3}), bp.predict(model, without, "w")
    with pytest.warns(bp.BayesNetWarning, match="takes 'x' to be normal") as heard:
        bp.predict(model, [without, without, without], "y")
    assert len(heard) == 1


def test_over_time_a_static_covariate_is_known_and_any_other_is_not_in_a_forecast():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": np.arange(200).repeat(3), "t": [0, 1, 2] * 200})
    rows = rows.assign(age=random.lognormal(size=200).repeat(3), x=random.lognormal(size=600))
    visits = bp.Sequences(rows.assign(y=random.normal(size=600)), id="id", time="t")
    kinds = dict.fromkeys(["age", "x", "y"], Gaussian())
    model = bp.fit(bp.Structure("[age][x][y|age:x:y(t-1)]", kinds=kinds, static=["age"]), visits)
    bp.predict(model, visits, "y", ahead=0)
    with pytest.warns(bp.BayesNetWarning, match="takes 'x' to be normal"):
        bp.predict(model, visits, "y", ahead=2)


def test_draws_warn_of_a_skewed_covariate_at_once(with_covariate):
    _, frame = with_covariate
    graph = bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", Gaussian()))
    with pytest.warns(bp.BayesNetWarning, match=r"roots .* 'x' \(skewness .* no harm"):
        bp.sample_posterior(graph, frame, draws=20, seed=0)


def test_a_frequency_table_is_judged_as_its_rows_are():
    with pytest.warns(bp.BayesNetWarning, match="51% of its cases are 0"):
        lone(np.arange(30.0), weights=[300] + [10] * 29)
    with pytest.warns(bp.BayesNetWarning, match="skewed"):
        lone(2.0 ** np.arange(7), weights=[60, 150, 200, 150, 60, 40, 10])


def test_a_mean_that_the_transform_biases_draws_a_warning():
    random, g = np.random.default_rng(0), np.arange(3000) % 2
    frame = pd.DataFrame({"g": g, "x": random.lognormal(0, np.where(g, 1.2, 0.5))})

    def fit(terms):
        return bp.fit(bp.Structure("[g][x|g]", kinds={"x": Gaussian("log", terms)}), frame)

    seen = frame["x"][g == 0].mean()
    with pytest.warns(bp.BayesNetWarning, match=rf"given g=0 has the mean 1\.4.* have {seen:.4g}"):
        fit("additive")
    fit(None)  # which has an sd for each state
    for rows in [60, 300] * 40:
        lone(random.lognormal(0, 2, rows), "log")
