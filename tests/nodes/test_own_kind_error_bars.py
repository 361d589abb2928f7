"""Kinds that the package has never heard of get error bars with gaps, in surveys and in updates."""

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from tests.own_kinds import Poisson, SharedTable


@pytest.fixture
def twins():
    """Two readings of d share a table, and each is often missing."""
    random = np.random.default_rng(0)
    d = random.integers(2, size=600)
    data = pd.DataFrame({v: 1.0 * (random.random(600) < 0.2 + 0.6 * d) for v in "ab"})
    data = data.mask(random.random(data.shape) < 0.7).assign(d=d)
    kinds = dict.fromkeys("ab", SharedTable())
    return bp.Structure("[d][a|d][b|d]", states=dict.fromkeys("abd", (0, 1)), kinds=kinds), data


def test_a_shared_table_counts_the_values_that_were_seen_of_all_its_nodes(twins):
    graph, data = twins
    seen = data.loc[data["d"] == 0, ["a", "b"]].stack().dropna()
    p = (seen.sum() + 1) / (len(seen) + 2)
    whole, halves = bp.fit(graph, data), bp.update(bp.fit(graph, data[:300]), data[300:])
    for model in (whole, halves, bp.do(whole, {"a": 0})):
        got = model.posterior("b").to_frame().iloc[1]
        assert got["mean"] == pytest.approx(p, abs=0.002)
        assert got["std"] == pytest.approx((p * (1 - p) / (len(seen) + 3)) ** 0.5, rel=0.04)


def test_an_overdispersed_count_has_its_own_spread_in_a_survey():
    counts = np.random.default_rng(0).negative_binomial(1, 0.2, 2000)
    model = bp.fit(bp.Structure("[y]", kinds={"y": Poisson()}), {"y": counts}, weights=bp.Survey())
    error = model.posterior("y").to_frame()["std"].item()
    assert error == pytest.approx(counts.std() / 2000**0.5, rel=0.02)
