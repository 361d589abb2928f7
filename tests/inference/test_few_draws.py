"""`predict_interval` takes few draws where the parameters add little, and else many."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bnlearn_params as bp
from bnlearn_params.engines.mixtures import Mixtures
from bnlearn_params.engines.sequences.solver import SequenceSolver

GAUSSIAN = bp.kinds.Gaussian()


def switching(steps, seed):
    """Return a series whose mean is 0 or 5, with the state h."""
    random = np.random.default_rng(seed)
    h = (random.random(steps) < 0.1).cumsum() % 2
    return pd.DataFrame({"h": h, "y": random.normal(5 * h)})


def bounds_of(weights, parts):
    def miss(x, level):
        return weights @ [part.cdf(x) for part in parts] - level

    return [optimize.brentq(miss, -1e3, 1e3, (level,)) for level in (0.025, 0.975)]


@pytest.mark.parametrize(("cases", "error"), [(6, 0.2), (60, 0.03), (600, 0.01)])
def test_a_mixture_of_groups_has_the_bounds_of_a_mixture_of_students(cases, error):
    random = np.random.default_rng(cases)
    group = np.arange(2 * cases) % 2
    data = pd.DataFrame({"g": group, "y": random.normal(3 * group, 1 + group)})
    model = bp.fit(bp.Structure("[g][y|g]", kinds={"y": GAUSSIAN}), data)
    mean, std, _, upper = bp.predict_interval(model, {"g": [0, 1]}, "y").to_numpy().T

    def student(k):
        def miss(freedom):
            radius = stats.t.ppf(0.975, freedom) / stats.t.std(freedom)
            return radius * std[k] - (upper[k] - mean[k])

        freedom = optimize.brentq(miss, 5.5, 1e5) if cases > 6 else 6.0
        return stats.t(freedom, mean[k], (upper[k] - mean[k]) / stats.t.ppf(0.975, freedom))

    want = bounds_of(np.array([0.5, 0.5]), [student(0), student(1)])
    got = bp.predict_interval(model, {"g": [None]}, "y").loc[0, ["lower", "upper"]]
    assert got.tolist() == pytest.approx(want, abs=error * std.max())


@pytest.mark.parametrize(("steps", "passes"), [(20, 1 + 8 + 200), (5000, 1 + 8)])
def test_the_passes_over_a_series_follow_what_the_parameters_add(steps, passes, monkeypatch):
    structure = bp.Structure([(bp.previous("h"), "h"), ("h", "y")], kinds={"y": GAUSSIAN})
    model = bp.fit(structure, bp.Sequences(switching(steps, 0)))
    calls, mixtures = [], SequenceSolver.mixtures
    monkeypatch.setattr(SequenceSolver, "mixtures", lambda *x: calls.append(1) or mixtures(*x))
    bp.predict_interval(model, bp.Sequences(switching(30, 1)[["y"]]), "y", ahead=1)
    assert len(calls) == passes


def test_a_far_row_has_its_spread_and_changes_no_other_row():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=2000), "g": random.integers(2, size=2000)})
    data["y"] = random.normal(data["x"])
    kinds = dict.fromkeys("xy", GAUSSIAN)
    model = bp.fit(bp.Structure("[x][g][y|x:g]", kinds=kinds), data)
    rows = pd.DataFrame({"x": [0.0, 300.0]})
    both = bp.predict_interval(model, rows, "y")
    pd.testing.assert_frame_equal(both[:1], bp.predict_interval(model, rows[:1], "y"))
    by_group = bp.predict_interval(model, {"x": [300.0] * 2, "g": [0, 1]}, "y")
    want = np.sqrt((by_group["std"] ** 2).mean() + by_group["mean"].var(ddof=0))
    assert both["std"][1] == pytest.approx(want, rel=0.08)


@pytest.mark.parametrize("level", [1e-6, 0.025, 0.5, 0.975])
def test_quantiles_are_found_between_far_modes_and_across_scales(level):
    random = np.random.default_rng(0)
    rows = np.arange(500).repeat(4)
    means = random.normal(size=2000) * 10.0 ** random.integers(-1, 3, 2000)
    sds = 10.0 ** random.uniform(-3, 6, 2000)
    weights = random.dirichlet([0.3] * 4, 500)
    got = Mixtures(rows, weights.ravel(), means, sds).quantile(level)
    reached = (weights * stats.norm.cdf(got[rows], means, sds).reshape(-1, 4)).sum(1)
    assert reached == pytest.approx(level, rel=1e-7)
