"""`impute(draws=)` draws the parameters and then the gaps, and keeps all that was observed."""

import numpy as np
import pandas as pd
import pytest

import bnlearn_params as bp
from bnlearn_params.data.readers import text as text_reader
from tests import oracle

FLAT = bp.priors.Symmetric(1)
COIN = bp.Structure("[coin]", states={"coin": [0, 1]})
BLANK = pd.DataFrame({"coin": [np.nan] * 500})


def shares(filled, column="coin"):
    return filled[column].astype(float).groupby(level="draw").mean()


def test_a_network_draws_the_gaps_given_the_row(asia):
    rows = pd.DataFrame({"xray": ["yes"] * 500, "lung": None})
    filled = bp.impute(asia, rows, draws=20)
    got = filled.value_counts(["lung", "tub"], normalize=True)
    want = bp.query(asia, ["lung", "tub"], {"xray": "yes"})
    assert [got.get(key, 0) for key in want.index] == pytest.approx(want.tolist(), abs=0.015)


@pytest.mark.parametrize("learn", [bp.fit, lambda *x, **y: bp.sample_posterior(*x, **y, seed=0)])
def test_completions_vary_as_the_beta_binomial_does(learn):
    model = learn(COIN, {"coin": [0] * 3 + [1] * 7}, prior=FLAT)
    got = shares(bp.impute(model, BLANK, draws=300))
    assert got.mean() == pytest.approx(8 / 12, abs=0.025)
    assert got.var() == pytest.approx(8 * 4 / 12**2 * (12 + 500) / 13 / 500, rel=0.25)


@pytest.mark.parametrize("method", ["bayes", "mle"])
def test_rows_that_are_blank_do_not_make_the_parameters_look_certain(method):
    rows = pd.concat([pd.DataFrame({"a": 0, "coin": [0, 1] * 20}), BLANK.assign(a=0)])
    model = bp.fit(bp.Structure("[coin][a|coin]", states={"a": [0, 1]}), rows, method=method)
    assert shares(bp.impute(model, rows, draws=200)).std() == pytest.approx(0.075, rel=0.2)


def test_stored_draws_are_taken_from_every_chain_and_never_twice():
    draws = bp.sample_posterior(COIN, {"coin": [0, 1]}, prior=FLAT, draws=8, chains=4, seed=0)
    got = shares(bp.impute(draws, pd.concat([BLANK] * 20), draws=4))
    assert got.to_numpy() == pytest.approx(draws["coin"][:, 4, 1], abs=0.02)
    with pytest.raises(bp.BayesNetError, match="holds only 32"):
        bp.impute(draws, BLANK, draws=33)


def test_a_gap_in_a_sequence_is_drawn_given_both_neighbours():
    graph = bp.Structure("[s|s(t-1)]", states={"s": [0, 1]})
    chain = bp.Network(graph, {"s": [[0.9, 0.1], [0.3, 0.7]]}, initial={"s": [0.5, 0.5]})
    rows = pd.DataFrame({"id": np.arange(600) // 3, "t": [2, 1, 0] * 200, "s": [1, None, 0] * 200})
    filled = bp.impute(chain, bp.Sequences(rows, id="id", time="t"), draws=20)
    assert filled["s"][filled["t"] == 1].mean() == pytest.approx(0.07 / 0.16, abs=0.025)
    assert filled.loc[7, "t"].equals(rows["t"])


def test_the_data_is_kept_as_in_a_single_imputation(asia, cases):
    rows = oracle.blanked(cases[:40], 0.3).drop(columns="tub").assign(note=np.arange(40))
    rows = rows.astype({"smoke": "string"}).set_index([[*"ab"] * 20, np.arange(40)])
    filled, single = bp.impute(asia, rows, draws=3, seed=1), bp.impute(asia, rows)
    assert filled.index.names == ["draw", None, None]
    assert filled.dtypes.equals(single.dtypes)
    assert filled.notna().all(axis=None)
    assert all(filled.loc[k, rows.columns].mask(rows.isna()).equals(rows) for k in range(3))
    assert filled.equals(bp.impute(asia, rows, draws=3, seed=1))
    assert not filled.equals(bp.impute(asia, rows, draws=3, seed=2))


def test_a_file_is_stacked_by_draw_and_each_keeps_its_parameters(tmp_path, monkeypatch):
    monkeypatch.setattr(text_reader, "CHUNK_CHARACTERS", 3000)
    pd.DataFrame({"n": range(2000), "coin": None}).to_csv(tmp_path / "a.csv", index=False)
    filled = bp.impute(bp.fit(COIN, {"coin": [0, 1]}, prior=FLAT), tmp_path / "a.csv", draws=8)
    assert filled.index.equals(pd.MultiIndex.from_product([range(8), range(2000)]))
    halves = filled["coin"].astype(float).to_numpy().reshape(8, 2, -1).mean(-1)
    assert halves[:, 0] == pytest.approx(halves[:, 1], abs=0.07)


def test_a_binned_column_keeps_its_numbers_and_gets_labels():
    rows = pd.DataFrame({"age": [20.5, 70.0, 30.0, np.nan]})
    model = bp.fit(bp.Structure("[age]", states={"age": bp.Bins([40])}), rows)
    filled = bp.impute(model, rows, draws=30)["age"].unstack()
    assert (filled[[0, 1, 2]] == [20.5, 70.0, 30.0]).all(axis=None)
    assert set(filled[3]) == set(model.states("age"))


def test_only_what_the_model_rules_out_keeps_its_gaps(asia):
    rows = pd.DataFrame({"tub": ["yes", "no"], "either": "no", "xray": None})
    with pytest.warns(bp.BayesNetWarning, match="1 row is impossible"):
        assert bp.impute(asia, rows, draws=2)["xray"].isna().tolist() == [True, False] * 2
    # Under this prior most draws of an unseen state underflow to zero.
    graph = bp.Structure("[a][b|a]", states={"a": [0, 1], "b": [0, 1]})
    model = bp.fit(graph, {"a": [0, 0], "b": [0, 1]}, prior=bp.priors.Symmetric(1e-5))
    assert bp.impute(model, pd.DataFrame({"a": [1], "b": None}), draws=10)["b"].notna().all()


def test_sizes_past_the_limits_are_refused(monkeypatch):
    model = bp.fit(COIN, {"coin": [0, 1]})
    with pytest.raises(bp.TooLargeError, match="limit of 10,000 completions"):
        bp.impute(model, BLANK, draws=10**12)
    with pytest.raises(bp.BayesNetError, match="whole number"):
        bp.impute(model, BLANK, draws=0)
    monkeypatch.setattr(bp.settings, "tree_cells", 4999)
    with pytest.raises(bp.TooLargeError, match=r"5,000 cells.*tree_cells"):
        bp.impute(model, BLANK, draws=10)
