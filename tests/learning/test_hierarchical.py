import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import bnlearn_params as bp
from bnlearn_params.nodes.table import hierarchical
from tests import oracle


@given(oracle.networks(), oracle.seeds)
def test_it_is_positive_and_blind_to_the_order_of_states_and_parents(network, seed):
    data = bp.sample(network, 40, seed=seed)
    model, other = bp.fit(network, data), bp.fit(oracle.shuffled(network, seed), data)
    assert model.prior == bp.priors.Hierarchical()
    for node in network.nodes:
        assert (model.posterior(node).alpha > model.counts[node]).all()
        want = oracle.table_like(other, network.structure, node, other.posterior(node).alpha)
        np.testing.assert_allclose(model.posterior(node).alpha, want, rtol=1e-8)


@given(oracle.networks())
def test_it_vanishes_as_data_grows(network):
    for size in (1e7, 1e15):
        counts = bp.Counts(network, {v: size * network.cpt(v).values for v in network.nodes})
        oracle.assert_same_tables(bp.fit(network, counts), network, atol=1e-4)


def test_a_node_depends_on_its_own_counts_alone_however_the_work_is_cut(alarm, monkeypatch):
    data = bp.sample(alarm, 200, seed=0)
    together = bp.fit(alarm, data).cpt("CATECHOL").values
    monkeypatch.setattr(hierarchical, "_BATCH_CELLS", 14)
    alone = bp.fit([(parent, "CATECHOL") for parent in alarm.parents("CATECHOL")], data)
    np.testing.assert_allclose(alone.cpt("CATECHOL").values, together)


def test_an_empty_row_borrows_from_rows_that_share_the_parent_that_matters():
    rows = [(a, b, a) for a in range(3) for b in range(4) if (a, b) != (2, 3)] * 20
    model = bp.fit("[a][b][c|a:b]", pd.DataFrame(rows, columns=list("abc")))
    assert model.cpt("c").values[2, 3, 2] > 0.9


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
