"""Gaps cost what they hide: both engines against enumeration, and sampling past the limit."""

import itertools

import numpy as np
import pytest
from hypothesis import given

import bnlearn_params as bp
from tests import oracle

ONE_STEP = {"max_iter": 1, "accelerate": False}


def grid(side, seed=0):
    names = {cell: "n{}_{}".format(*cell) for cell in itertools.product(range(side), repeat=2)}
    edges = [
        (names[u], v) for (i, j), v in names.items() for u in ((i - 1, j), (i, j - 1)) if u in names
    ]
    graph = bp.Structure(
        edges, nodes=names.values(), states=dict.fromkeys(names.values(), ("a", "b"))
    )
    random = np.random.default_rng(seed)
    return bp.Network(
        graph, {v: random.dirichlet([2, 2], [2] * len(graph.parents(v))) for v in graph.nodes}
    )


def expected_counts(network, data, weights=None):
    options = bp.EMOptions(start=network, **ONE_STEP)
    return bp.fit(network, data, method="mle", weights=weights, em=options)


@pytest.mark.filterwarnings("ignore::bnlearn_params.ConvergenceWarning")
@given(oracle.networks(), oracle.seeds)
def test_expected_counts_equal_the_enumerated_joint(engine, network, seed):
    data = oracle.mixed_gaps(bp.sample(network, 15, seed=seed), seed)
    weights = np.random.default_rng(seed).integers(1, 4, 15) / 2
    got = expected_counts(network, data, weights).counts
    for node, want in oracle.expected_counts(network, data, weights).items():
        np.testing.assert_allclose(got[node], want, rtol=0, atol=1e-10)


def test_a_grid_of_any_treewidth_is_exact_at_scattered_gaps():
    truth = grid(36)
    complete = bp.sample(truth, 200, seed=0)
    data = oracle.blanked(complete, 0.1)
    assert bp.fit(truth, data, em=bp.EMOptions(tol=1e-5)).report.approximate_rows == 0
    assert (
        bp.log_likelihood(truth, bp.impute(truth, data)) >= bp.log_likelihood(truth, complete)
    ).all()


@pytest.mark.filterwarnings("ignore::bnlearn_params.ConvergenceWarning")
def test_a_piece_past_the_limit_is_refused_by_name_or_sampled(monkeypatch):
    network = grid(6)
    data = oracle.blanked(bp.sample(network, 6, seed=0), 0.05)
    data.iloc[4, :-1] = np.nan
    want, counts = bp.query(network, "n3_3", {"n5_5": "a"}), expected_counts(network, data).counts
    monkeypatch.setattr(bp.settings, "tree_cells", 150)
    with pytest.raises(bp.TooLargeError, match=r"row 4.*'n0_0'.*approximate_draws"):
        bp.log_likelihood(network, data)
    monkeypatch.setattr(bp.settings, "approximate_draws", 20_000)
    with pytest.warns(bp.ApproximationWarning):
        got = bp.query(network, "n3_3", {"n5_5": "a"})
    assert 0 < abs(got["a"] - want["a"]) < 4 * got.attrs["std_error"]["a"] < 0.03
    model = expected_counts(network, data)
    assert model.report.approximate_rows == 1
    np.testing.assert_allclose(model.counts["n3_3"], counts["n3_3"], atol=0.02)
