import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.special import betaln, expit

import bnlearn_params as bp
from bnlearn_params.nodes.table.hierarchical import (
    batches,
    components,
    learning,
    main_effects,
    shared_factors,
    trends,
)
from bnlearn_params.nodes.table.hierarchical import rows as row_sets
from bnlearn_params.nodes.table.layout import TableLayout
from tests import oracle


def posterior_of(counts):
    counts = np.asarray(counts, dtype=float)
    states = dict(zip("ab", map(range, counts.shape), strict=True))
    structure = bp.Structure([("a", "b")], states=states)
    return bp.fit(structure, bp.Counts(structure, {"a": counts.sum(1), "b": counts})).posterior("b")


@given(oracle.networks(), oracle.seeds)
def test_it_is_positive_and_blind_to_the_order_of_parents_and_of_undeclared_states(network, seed):
    data = "x" + bp.sample(network, 40, seed=seed).astype(str)  # numbers would have an order
    other = oracle.shuffled(network, seed)
    model = bp.fit(bp.Structure(network.structure.edges, nodes=network.nodes), data)
    mirrored = data.map(lambda text: "".join(chr(0x3000 - ord(letter)) for letter in text))
    renamed = bp.fit(bp.Structure(other.structure.edges, nodes=other.nodes), mirrored)
    for node in network.nodes:
        assert (model.posterior(node).alpha > model.counts[node]).all()
        np.testing.assert_allclose(
            *(np.sort(x.posterior(node).alpha, None) for x in (model, renamed)), rtol=1e-6
        )


@given(oracle.networks())
def test_it_vanishes_as_data_grows(network):
    for size in (1e7, 1e15):
        counts = bp.Counts(network, {v: size * network.cpt(v).values for v in network.nodes})
        oracle.assert_same_tables(bp.fit(network, counts), network, atol=1e-4)


def test_it_does_not_depend_on_how_the_rows_are_cut(alarm, monkeypatch):
    data = bp.sample(alarm, 200, seed=0)
    together = bp.fit(alarm, data)
    monkeypatch.setattr(learning, "_CHUNK_CELLS", 14)
    oracle.assert_same_tables(bp.fit(alarm, data), together, atol=1e-10)


@pytest.mark.parametrize("rows", [0, 30, 3000])
def test_it_does_not_depend_on_how_the_tables_are_batched(alarm, rows, monkeypatch):
    """Alone, no stack is padded to more states or predictors than it has."""
    counts = bp.count(alarm, bp.sample(alarm, 3000, seed=0)[:rows])
    together = bp.fit(alarm, counts)
    monkeypatch.setattr(batches, "_kept_batches", lambda x: list(batches._batches(x)))
    monkeypatch.setattr(batches, "_BATCH_CELLS", 0)
    monkeypatch.setattr(row_sets, "_MOST_PRODUCTS", 100)
    apart = bp.fit(alarm, counts)
    for node in alarm.nodes:
        np.testing.assert_allclose(
            apart.posterior(node).alpha, together.posterior(node).alpha, 1e-7
        )


def test_conjugate_gradients_find_the_mode_that_exact_steps_find(alarm, monkeypatch):
    data = bp.sample(alarm, 500, seed=0)
    exact = bp.fit(alarm, data)
    monkeypatch.setattr(batches, "MOST_SOLVED_EXACTLY", 0)
    oracle.assert_same_tables(bp.fit(alarm, data), exact, atol=0.03)


def integrated(counts, trend, strengths):
    """Return each row's mean and sd under the full model, by a grid over its logits.

    Logit(m) is a shared intercept plus the row's effect, and the row is Beta(s m, s (1 - m)).
    """
    points, weights = np.polynomial.hermite_e.hermegauss(61)
    means = expit(2**0.5 * (trend.intercept_sd * points[:, None] + trend.effect_sd * points))
    a, b = (np.multiply.outer(strengths, m).clip(1e-12) for m in (means, 1 - means))

    def moment(yes, no, power):
        return np.exp(betaln(a + yes + power, b + no) - betaln(a, b)) @ weights

    evidence = np.array([moment(yes, no, 0) for no, yes in counts])
    joint = evidence.prod(0) * weights
    first, second = (
        np.array(
            [
                (joint * moment(yes, no, k) / own).sum()
                for (no, yes), own in zip(counts, evidence, strict=True)
            ]
        )
        / joint.sum()
        for k in (1, 2)
    )
    return first, np.sqrt(second - first**2)


@pytest.mark.parametrize(
    "counts", [[[8, 2], [6, 3], [9, 1], [4, 1], [0, 0]], [[5, 5], [2, 7], [12, 3], [1, 1]]]
)
def test_one_trend_agrees_with_numerical_integration(counts, monkeypatch):
    trend, strengths = trends.Trend(1.0, 0.3, 0.0, 20.0), np.array([6.0, 20.0, 64.0])
    constants = {
        "TRENDS": (trend,),
        "STRENGTHS": strengths[:, None],
        "PEAK_WEIGHT": 1e-30,
        "OUTLIER_SHARE": 1e-30,
        "TEMPERING": 1.0,
    }
    for name, value in constants.items():
        monkeypatch.setattr(components, name, value)
    for name in ("TILT_SD", "DOUBT_SD"):
        monkeypatch.setattr(main_effects, name, 1e-6)
    found, (mean, sd) = posterior_of(counts), integrated(counts, trend, strengths)
    np.testing.assert_allclose(found.mean[:, 1], mean, atol=0.02)
    np.testing.assert_allclose(found.variance[:, 1] ** 0.5, sd, rtol=0.1)


def test_no_failure_at_any_site_leaves_the_doubt_that_the_cases_allow():
    found = posterior_of([[30, 0]] * 50)
    assert found.mean[0, 1] < 1.8e-3 < found.interval(0.95)[1][0, 1] < 2e-2
    assert posterior_of([[30, 0]] * 6 + [[0, 0]]).mean[-1, 1] < 0.12


@pytest.mark.parametrize(("rate", "cases"), [(0.01, 30), (0.001, 30), (0.001, 300)])
def test_intervals_cover_rare_rates(rate, cases):
    random, inside = np.random.default_rng(0), []
    for _ in range(30):
        rates = expit(np.log(rate / (1 - rate)) + random.normal(size=50))
        failures = random.binomial(cases, rates)
        lower, upper = posterior_of(np.column_stack([cases - failures, failures])).interval(0.95)
        inside.append((lower[:, 1] <= rates) & (rates <= upper[:, 1]))
    assert np.mean(inside) > 0.92


def test_an_empty_row_borrows_from_rows_that_share_the_parent_that_matters():
    rows = [(a, b, a) for a in range(3) for b in range(4) if (a, b) != (2, 3)] * 20
    model = bp.fit("[a][b][c|a:b]", pd.DataFrame(rows, columns=list("abc")))
    assert model.cpt("c").values[2, 3, 2] > 0.7


def test_an_empty_row_among_sharp_unrelated_rows_gets_a_wide_interval():
    counts = 97.0 * np.eye(4)[[0, 1, 2, 3, 0, 1, 2, 3, 0]] + 1
    counts[-1] = 0
    structure = bp.Structure([("a", "b")], states={"a": range(9), "b": range(4)})
    model = bp.fit(structure, bp.Counts(structure, {"a": counts.sum(1), "b": counts}))
    lower, upper = model.posterior("b").interval(0.95)
    assert lower[-1, 0] < 0.01
    assert upper[-1, 0] > 0.9


@pytest.mark.parametrize("ess", [1, 5, 10])
def test_it_is_closer_to_the_truth_than_bdeu(alarm, ess):
    data = bp.sample(alarm, 500, seed=0)
    fixed = bp.fit(alarm, data, prior=bp.priors.BDeu(ess))
    assert bp.kl_divergence(alarm, bp.fit(alarm, data)) < bp.kl_divergence(alarm, fixed)


def trial(cards, outcomes, cases=1500, seed=0):
    """Return counts by (covariates, arm, outcome). Only the arm matters, by about 3 errors."""
    arms = np.ones((2, outcomes))
    arms[1, 0] += 0.4
    cells = np.broadcast_to(arms / arms.sum(1, keepdims=True), (*cards, 2, outcomes))
    counts = np.random.default_rng(seed).multinomial(cases, cells.ravel() / cells.sum())
    return counts.reshape(cells.shape).astype(float)


def learned(counts):
    """Return one table's n + α by (row, state), and its mean's moves by (row, state, factor)."""
    nodes = [f"x{k}" for k in range(counts.ndim)]
    states = {
        v: [f"s{k}" for k in range(card)] for v, card in zip(nodes, counts.shape, strict=True)
    }
    structure = bp.Structure([(v, nodes[-1]) for v in nodes[:-1]], nodes=nodes, states=states)
    layout, flat = TableLayout(structure._graph, [counts.ndim - 1]), counts.ravel()
    posterior = flat + learning.learned_pseudo_counts(layout, flat)
    posterior = posterior.reshape(-1, counts.shape[-1])
    (moves,) = learning.shared_uncertainty(layout, flat).values()
    return posterior, moves / posterior.sum(1)[:, None, None]


def effect_of_the_arm(counts):
    """Return the mean and sd of the first outcome's risk difference, averaged over the rows."""
    posterior, moves = learned(counts)
    total = posterior.sum(1)
    risk, gradient = posterior[:, 0] / total, np.resize([-2, 2], len(total)) / len(total)
    shared = gradient[:, None] * moves[:, 0]
    variance = gradient**2 @ (risk * (1 - risk) / (total + 1))
    return gradient @ risk, (variance - (shared**2).sum() + (shared.sum(0) ** 2).sum()) ** 0.5


@pytest.mark.parametrize("outcomes", [2, 3])
@pytest.mark.parametrize("cards", [(), (2,), (3, 3), (60,), (150,), (3,) * 6])
def test_idle_covariates_leave_an_effect_and_its_error_as_the_crude_ones(cards, outcomes):
    counts = trial(cards, outcomes)
    arms = counts.reshape(-1, 2, outcomes).sum(0)
    risk = arms[:, 0] / arms.sum(1)
    error = (risk * (1 - risk) / arms.sum(1)).sum() ** 0.5
    found, sd = effect_of_the_arm(counts)
    # By chance, a comparison within 150 sites is about a third of an error from the crude one.
    assert abs(found - (risk[1] - risk[0])) < (0.6 if cards == (150,) else 0.4) * error
    assert 0.9 < sd / error < 1.2


def test_a_flat_prior_on_the_tilt_reproduces_the_counts_of_each_parent(monkeypatch):
    monkeypatch.setattr(main_effects, "TILT_SD", 100.0)
    monkeypatch.setattr(main_effects, "_TOLERANCE", 0.0)
    counts = trial((3, 4), 3, cases=300)
    posterior = learned(counts)[0].reshape(counts.shape)
    expected = counts.sum(-1, keepdims=True) * posterior / posterior.sum(-1, keepdims=True)
    for others in ((0, 1), (0, 2), (1, 2)):
        np.testing.assert_allclose(expected.sum(others), counts.sum(others), atol=0.01)


@pytest.mark.parametrize("cases", [0, 5, 60])
def test_a_row_shares_no_more_variance_than_its_dirichlet_has(cases):
    posterior, moves = learned(trial((4, 3), 3, cases))
    np.testing.assert_allclose(moves.sum(1), 0, atol=1e-9)
    for row, shared in zip(posterior, moves, strict=True):
        mean = row / row.sum()
        own = (np.diag(mean) - np.outer(mean, mean)) / (row.sum() + 1)
        assert np.linalg.eigvalsh(own - shared @ shared.T).min() > -1e-12


def test_the_rows_covariance_is_blind_to_the_order_of_parents_and_states():
    counts = trial((4, 3), 3, cases=80)
    moves = learned(counts)[1].reshape(*counts.shape, -1)
    other = learned(counts.swapaxes(0, 1)[::-1, :, :, ::-1])[1].reshape(3, 4, 2, 3, -1)
    pair = [x.reshape(counts.size, -1) for x in (moves, other[::-1, :, :, ::-1].swapaxes(0, 1))]
    np.testing.assert_allclose(*(x @ x.T for x in pair), atol=1e-9)


@pytest.mark.parametrize(
    ("module", "limits", "factors"),
    [
        (learning, {"_MOST_LOADINGS": 30 * 480, "_LOADINGS_OF_ANY_TABLE": 0}, 30),
        (shared_factors, {"_MOST_COEFFICIENTS": 20, "_CHUNK_NUMBERS": 500}, 7),
    ],
)
def test_a_table_past_the_limits_keeps_about_the_same_error(module, limits, factors, monkeypatch):
    counts = trial((40, 3), 2, cases=400)
    in_full = effect_of_the_arm(counts)
    for name, value in limits.items():
        monkeypatch.setattr(module, name, value)
    assert learned(counts)[1].shape[2] == factors
    np.testing.assert_allclose(effect_of_the_arm(counts), in_full, rtol=0.2)


def test_effect_has_the_crude_interval_in_a_trial_with_idle_covariates():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.integers(3, size=(1200, 6))).add_prefix("z")
    data["t"] = random.integers(2, size=1200)
    data["y"] = (random.random(1200) < 0.3 + 0.08 * data["t"]) * 1
    found = bp.effect(bp.fit([(v, "y") for v in data if v != "y"], data), "y", "t").loc[(1, 1)]
    arms = data.groupby("t")["y"]
    error = arms.sem().pow(2).sum() ** 0.5
    crude = arms.mean().diff()[1] + np.array([-1.96, 1.96]) * error
    np.testing.assert_allclose([found["lower"], found["upper"]], crude, atol=0.5 * error)


@pytest.mark.parametrize("sites", [60, 150])
def test_confounding_by_many_small_sites_leaves_the_effect_within_sites(sites):
    """The reference is Mantel and Haenszel's risk difference."""
    random = np.random.default_rng(0)
    scores = 0.7 * random.normal(size=(sites, 1))
    cases = random.multinomial(13, expit(scores * [-1, 1]))
    events = random.binomial(cases, expit(scores))
    weights = cases.prod(1) / 13
    within = weights @ (events / np.maximum(cases, 1)) @ [-1, 1] / weights.sum()
    found, sd = effect_of_the_arm(np.dstack([events, cases - events]).astype(float))
    assert abs(found - within) < 0.4 * sd


def study_at_400_sites(on_treatment, on_outcome):
    random = np.random.default_rng(0)
    site = np.arange(4000) % 400
    scores = random.normal(size=400)[site]
    t, y = 1 * (random.random((2, 4000)) < expit(np.outer([on_treatment, on_outcome], scores)))
    return pd.DataFrame({"site": site, "t": t, "y": y})


def effect_within_sites(data):
    graph = bp.Structure("[site][t|site][y|site:t]", states={"site": sorted(set(data["site"]))})
    return bp.effect(bp.fit(graph, data), "y", "t").loc[(1, 1)]


def test_a_confounder_past_the_tilts_limit_draws_a_caveat_whose_remedy_covers():
    data = study_at_400_sites(0.6, 0.6)
    with pytest.warns(bp.BayesNetWarning, match="cannot adjust 'y' for 'site'.* ten groups"):
        assert effect_within_sites(data)["lower"] > 0
    shares = data.groupby("site")["t"].transform("mean")
    merged = effect_within_sites(data.assign(site=pd.qcut(shares, 10, False, duplicates="drop")))
    assert merged["lower"] < 0 < merged["upper"]


@pytest.mark.parametrize("slopes", [(0, 0.6), (0.6, 0)])
def test_as_many_sites_that_do_not_confound_draw_none(slopes):
    found = effect_within_sites(study_at_400_sites(*slopes))
    assert found["lower"] < 0 < found["upper"]


def test_the_rule_that_saved_models_depend_on_stays_the_same(alarm):
    """These are Σ log(n + α) by table, as the rule's first implementation gave them."""
    want = {
        "HYPOVOLEMIA": 9.62654,
        "INTUBATION": 9.92592,
        "PVSAT": -6.28577,
        "VENTLUNG": -118.42874,
        "CATECHOL": -36.77964,
        "BP": 33.65572,
    }
    model = bp.fit(alarm, pd.read_csv("datasets/alarm.csv", nrows=300))
    found = {node: np.log(model.posterior(node).alpha).sum() for node in want}
    assert found == pytest.approx(want, abs=1e-4)
