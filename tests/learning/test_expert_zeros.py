"""Gaps do not break an expert's zeros, and cases do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnlearn_params as bp
from tests.clinic import cases_of


def refined(asia, cases, **options):
    return bp.fit(asia, cases, prior=bp.priors.Expert(asia, 1, per_row=True), **options)


@pytest.mark.parametrize("method", ["bayes", "map"])
@pytest.mark.parametrize("hidden", [[], ["either"]])
def test_zeros_that_every_case_allows_are_kept(asia, method, hidden):
    cases = cases_of(asia, 300, seed=11, gaps=0.5, hidden=hidden)
    model = refined(asia, cases, method=method, hidden=hidden)
    assert np.array_equal(model.cpt("either").values, asia.cpt("either").values)
    held = refined(
        asia, cases, method=method, hidden=hidden, constraints=[bp.constraints.Zeros(asia)]
    )
    assert_allclose(model.cpt("xray").values, held.cpt("xray").values, atol=1e-3)


def test_later_cases_may_still_overrule_them(asia):
    model = refined(asia, cases_of(asia, 300, seed=11, gaps=0.5))
    kept = bp.update(model, cases_of(asia, 300, seed=12, gaps=0.5))
    assert np.array_equal(kept.cpt("either").values, asia.cpt("either").values)
    odd = cases_of(asia, 20, seed=0, gaps=0.1).assign(lung="no", tub="no", either="yes")
    with pytest.warns(bp.BayesNetWarning) as caught:
        table = bp.update(model, odd).cpt("either").values
    assert "the data wins" in " ".join(str(x.message) for x in caught)
    assert table[1, 1, 0] > 0.05
    assert table[0, 0, 1] == 0  # a zero that no case is against


def test_a_case_that_is_impossible_only_through_its_gaps_counts(asia):
    cases = cases_of(asia, 300, seed=0)
    odd = cases[:30].assign(lung="yes", tub=None, either="no")
    with pytest.warns(bp.BayesNetWarning, match="the data wins"):
        model = refined(asia, pd.concat([cases, odd]))
    assert bp.query(model, "either", {"lung": "yes"})["no"] > 0.4


def test_one_zero_gives_way_and_the_others_stay(asia):
    odd = cases_of(asia, 5, seed=0).assign(lung="yes", tub="no", either="no")
    with pytest.warns(bp.BayesNetWarning, match="the data wins"):
        model = refined(asia, pd.concat([cases_of(asia, 300, seed=11, gaps=0.5), odd]))
    assert np.count_nonzero(model.cpt("either").values == 0) == 3
