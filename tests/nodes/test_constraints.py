import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import optimize, stats
from sklearn.isotonic import IsotonicRegression

import bnlearn_params as bp
from bnlearn_params.constraints import Between, Monotone
from tests import oracle

K2 = bp.priors.Symmetric(1)


def counts_for(table):
    names = "abc"[: table.ndim - 1]
    graph = bp.Structure(
        [(v, "y") for v in names],
        nodes=[*names, "y"],
        states=dict(zip([*names, "y"], map(range, table.shape), strict=True)),
    )
    return bp.Counts(
        graph, {v: np.ones(n) for v, n in zip(names, table.shape, strict=False)} | {"y": table}
    )


def fitted(table, constraints, **options):
    counts = counts_for(np.asarray(table, dtype=float))
    return bp.fit(
        counts.structure, counts, constraints=constraints, **(options or {"method": "mle"})
    )


@given(oracle.seeds)
def test_a_monotone_rate_is_isotonic_regression(seed):
    random = np.random.default_rng(seed)
    totals, increasing = random.integers(1, 30, 8), bool(seed % 2)
    hits = random.binomial(totals, random.random(8))
    want = IsotonicRegression(increasing=increasing).fit_transform(
        range(8), hits / totals, sample_weight=totals
    )
    model = fitted(np.column_stack([totals - hits, hits]), [Monotone("y", "a", increasing)])
    assert model.cpt("y").values[:, 1] == pytest.approx(want, abs=1e-6)


@given(oracle.seeds)
def test_constraints_together_give_the_maximum_of_a_general_solver(seed):
    table = np.random.default_rng(seed).integers(0, 12, (3, 2, 3))
    constraints = [
        Monotone("y", "a"),
        Monotone("y", "b", False),
        Between("y", 1, 0.2, 0.3, {"b": 0}),
        Between("y", 0, 0.25, 0.25, {"a": 1, "b": 1}),
    ]
    got, weights = fitted(table, constraints, prior=K2).cpt("y").values, (table + 1.0).ravel() / 100

    def slack(flat):
        theta = flat.reshape(table.shape)
        sums = theta.cumsum(2)[..., :-1]
        return np.concatenate(
            [
                -np.diff(sums, axis=0),
                np.diff(sums, axis=1),
                theta[:, 0, 1] - 0.2,
                0.3 - theta[:, 0, 1],
            ],
            axis=None,
        )

    rules = [
        {"type": "ineq", "fun": slack},
        {"type": "eq", "fun": lambda x: np.append(x.reshape(-1, 3).sum(1) - 1, x[9] - 0.25)},
    ]
    options = {
        "method": "SLSQP",
        "bounds": [(1e-6, 1)] * 18,
        "constraints": rules,
        "tol": 1e-15,
        "options": {"maxiter": 500},
    }
    want = optimize.minimize(
        lambda x: -weights @ np.log(x), np.full(18, 1 / 3), jac=lambda x: -weights / x, **options
    ).x
    assert slack(got.ravel()).min() > -1e-9
    assert got.ravel() == pytest.approx(want, abs=1e-6)


def test_bounds_alone_have_a_closed_form_and_the_report_names_them():
    model = fitted(
        [[6, 3, 1], [0, 0, 0], [5, 0, 0]], [Between("y", 0, 0.1, 0.2), Between("y", 1, 0, 0.9)]
    )
    assert model.cpt("y").values[:2] == pytest.approx(np.array([[0.2, 0.6, 0.2], [0.2, 0.4, 0.4]]))
    assert model.report.notes == ("Between('y', 0, 0.1, 0.2) binds.",)


def test_a_zero_stays_exact_and_the_cases_against_it_are_reported():
    data = pd.DataFrame({"a": [0, 0, 0, 1, None], "y": [0, 0, 1, 1, 1]})
    with pytest.warns(bp.BayesNetWarning, match="1 of the rows contradict.*row 2"):
        model = bp.fit("[a][y|a]", data, constraints=[Between("y", 1, 0, 0, {"a": 0})])
    assert model.cpt("y").values[0].tolist() == [1, 0]
    assert "1 cases have y=1 for a=0" in str(model.report)


@pytest.mark.parametrize(
    "constraints",
    [
        [Between("y", 0, 0.6, 1), Between("y", 1, 0.6, 1)],
        [Between("y", 0, 0, 0.2), Between("y", 0, 0.3, 1, {"a": 1})],
        [Monotone("y", "a"), Between("y", 1, 0.6, 1, {"a": 0}), Between("y", 1, 0, 0.4, {"a": 1})],
    ],
)
def test_contradictions_are_refused(constraints):
    with pytest.raises(bp.StructureError, match=r"on 'y' contradict.*Between\('y'"):
        fitted([[1, 1], [1, 1]], constraints)


def test_monotone_needs_a_declared_order_also_after_saving(tmp_path):
    data = pd.DataFrame({"a": ["low", "high", "mid"], "y": [0, 1, 1]})
    bp.save(bp.fit("[a][y|a]", data), tmp_path / "a.json")
    for graph in ("[a][y|a]", bp.load(tmp_path / "a.json")):
        with pytest.raises(bp.StructureError, match=r"'a' in order.*states="):
            bp.fit(graph, data, constraints=[Monotone("y", "a")])


def test_draws_are_the_posterior_cut_down_to_the_constraints():
    table, random = np.array([[4, 3, 5], [5, 2, 2], [1, 2, 6]]), np.random.default_rng(0)
    free = np.stack([random.dirichlet(row + 1, 300_000) for row in table], axis=1)
    kept = free[
        (np.diff(free.cumsum(2)[..., :2], axis=1) <= 0).all((1, 2)) & (free[:, :, 1] <= 0.3).all(1)
    ]
    counts, constraints = counts_for(table), [Monotone("y", "a"), Between("y", 1, 0, 0.3)]
    drawn = bp.sample_posterior(
        counts.structure, counts, prior=K2, constraints=constraints, seed=0
    )["y"]
    assert np.diff(drawn.cumsum(3), axis=2).max() < 1e-9
    assert drawn.mean((0, 1)) == pytest.approx(kept.mean(0), abs=0.012)
    assert drawn.std((0, 1)) == pytest.approx(kept.std(0), rel=0.1)


def test_an_interval_is_that_of_the_truncated_beta():
    model, beta = fitted([8, 2], [Between("y", 1, 0.01, 0.2)], prior=K2), stats.beta(3, 9)
    want = beta.ppf(beta.cdf(0.01) + np.array([0.025, 0.975]) * (beta.cdf(0.2) - beta.cdf(0.01)))
    assert bp.credible_interval(model, "y").loc[1, ["lower", "upper"]].to_numpy() == pytest.approx(
        want, abs=0.008
    )
