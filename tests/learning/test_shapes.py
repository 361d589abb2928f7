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


def test_a_covariates_warning_says_that_its_child_is_unharmed():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.lognormal(size=500), "y": random.normal(size=500)})
    graph = bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", Gaussian()))
    with pytest.warns(bp.BayesNetWarning, match=r"roots .* 'x' \(skewness .* no harm"):
        bp.fit(graph, frame)
    with pytest.warns(bp.BayesNetWarning, match="badly skewed in 'x'"):
        bp.fit(graph, frame.assign(x=frame["x"].mask(frame.index < 50)))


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
