import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnlearn_params as bp
from bnlearn_params import priors
from tests import oracle

COIN = bp.Structure([], nodes=["coin"], states={"coin": ["heads", "tails"]})
TOSSES = pd.DataFrame({"coin": ["heads"] * 12 + ["tails"] * 8})


def test_the_textbook_coin():
    def heads(**options):
        return bp.fit(COIN, TOSSES, **options).cpt("coin").values[0]

    beta = priors.Symmetric(5)
    assert heads(method="mle") == pytest.approx(0.6)
    assert heads(method="map", prior=beta) == pytest.approx(16 / 28)
    assert heads(method="bayes", prior=beta) == pytest.approx(17 / 30)
    assert heads(method="map") == pytest.approx(13 / 22)
    assert round(bp.fit(COIN, TOSSES, prior=beta).posterior("coin").variance[0], 4) == 0.0079


@given(oracle.networks(), oracle.seeds, st.booleans(), st.sampled_from([0, 0.001, 0.3]))
def test_counts_equal_those_of_a_plain_loop(network, seed, is_weighted, share):
    frame = oracle.blanked(bp.sample(oracle.shuffled(network, seed), 2503, seed=seed), share, seed)
    weights = np.random.default_rng(seed).random(len(frame)) if is_weighted else None
    counts = bp.count(network, frame, weights=weights)
    for node in network.nodes:
        family = [*network.parents(node), node]
        want = np.zeros(counts[node].shape)
        for at, *labels in frame[family].dropna().itertuples():
            cell = tuple(network.states(v).index(x) for v, x in zip(family, labels, strict=True))
            want[cell] += weights[at] if is_weighted else 1
        np.testing.assert_allclose(counts[node], want)


def test_nodes_with_hundreds_of_states():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": random.integers(300, size=9000), "b": random.integers(200, size=9000)}
    )
    structure = bp.Structure([("a", "b")], states={"a": range(300), "b": range(200)})
    model = bp.fit(structure, frame, method="mle")
    assert (model.counts["b"] == pd.crosstab(frame["a"], frame["b"]).to_numpy()).all()
    want = frame["a"][frame["b"] == 199].value_counts(normalize=True)
    assert bp.query(model, "a", {"b": {199}})[want.index].tolist() == pytest.approx(want.tolist())
    assert np.exp(bp.log_likelihood(model, frame[["b"]][:2]))[0] == pytest.approx(
        (frame["b"] == frame["b"][0]).mean()
    )


def test_rows_without_data_are_uniform_and_reported():
    structure = bp.Structure([("a", "b")], states={"a": ["x", "y"], "b": [0, 1]})
    data = pd.DataFrame({"a": ["x"], "b": [1]})
    model = bp.fit(structure, data, method="mle")
    assert model.cpt("b").values.tolist() == [[0, 1], [0.5, 0.5]]
    assert model.report.unseen == {"b": [("y",)]}
    assert "Rows: 1\n" in str(model.report)
    thin = bp.fit(
        structure, data, method="map", prior=priors.PseudoCounts({"a": [1, 1], "b": [0.2, 0.6]})
    )
    assert thin.cpt("b").values == pytest.approx(np.array([[0, 1], [0.25, 0.75]]))


def test_bdeu_agrees_with_pgmpy(alarm):
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    data, theirs = bp.sample(alarm, 500, seed=0), bp.to_pgmpy(alarm)
    states = {v: list(alarm.states(v)) for v in alarm.nodes}
    theirs.cpds = []
    theirs.fit(data, DiscreteBayesianEstimator(states, prior_type="BDeu", equivalent_sample_size=7))
    ours = bp.fit(alarm, data, prior=priors.BDeu(7))
    assert bp.kl_divergence(ours, bp.from_pgmpy(theirs)) < 1e-12


@given(oracle.networks(), oracle.seeds)
def test_the_marginal_likelihood_is_the_product_of_successive_predictions(network, seed):
    data, prior = bp.sample(network, 6, seed=seed), priors.BDeu(3)
    models = [
        bp.fit(network, data, prior=prior, weights=(np.arange(6) < i) + 1e-300) for i in range(6)
    ]
    want = sum(bp.log_likelihood(model, data)[i] for i, model in enumerate(models))
    assert bp.log_marginal_likelihood(network, data, prior) == pytest.approx(want)


@given(oracle.networks(), oracle.seeds)
def test_updates_equal_one_fit_under_every_prior(network, seed):
    data = bp.sample(network, 60, seed=seed)
    vectors = {v: np.arange(1.0, len(network.states(v)) + 1) for v in network.nodes}
    choices = [
        priors.BDeu(2),
        priors.Hierarchical(),
        priors.PseudoCounts(vectors),
        priors.Expert(network, 5),
    ]
    for options in [{"method": "mle"}, {"method": "map"}, *({"prior": prior} for prior in choices)]:
        model = pickle.loads(pickle.dumps(bp.fit(network, data[:1], **options)))
        model = bp.update(bp.update(model, data[1:30]), bp.count(network, data[30:]))
        whole = bp.fit(network, data, **options)
        assert (model, model.report) == (whole, whole.report)


def test_decay_fades_old_counts_and_a_new_state_says_how_to_declare_it():
    model = bp.fit(COIN, TOSSES, method="mle")
    assert bp.update(model, TOSSES[:2], decay=0.5).counts["coin"].tolist() == [8, 4]
    with pytest.raises(bp.DataError, match=r"'edge'.*states=\{'coin'"):
        bp.update(model, pd.DataFrame({"coin": ["edge"]}))
    with pytest.raises(bp.BayesNetError, match="from 0 to 1"):
        bp.update(model, TOSSES, decay=2)


@given(oracle.networks(), oracle.seeds, st.booleans())
def test_an_expert_is_matched_by_name_and_keeps_rows_without_data(expert, seed, per_row):
    data, table = bp.sample(expert, 3, seed=seed), oracle.joint(expert)
    ess = {node: 2.0 + i for i, node in enumerate(expert.nodes)}
    model = bp.fit(
        expert, data, prior=priors.Expert(oracle.shuffled(expert, seed), ess, per_row=per_row)
    )
    for node in expert.nodes:
        given_rows, counts = expert.cpt(node).values, model.counts[node]
        share = (
            given_rows if per_row else oracle.margin(expert, table, [*expert.parents(node), node])
        )
        np.testing.assert_allclose(
            model.posterior(node).alpha, counts + ess[node] * share, atol=1e-12
        )
        empty = counts.sum(-1) == 0
        np.testing.assert_allclose(model.cpt(node).values[empty], given_rows[empty], atol=1e-12)


def test_an_expert_who_does_not_match_is_named(asia, cases):
    fewer = bp.Structure(
        asia.structure.edges[1:], states={v: asia.states(v) for v in asia.nodes}, nodes=asia.nodes
    )
    with pytest.raises(bp.StructureError, match="parents of 'tub' differ"):
        bp.fit(fewer, cases, prior=priors.Expert(asia, 5))
    wider = bp.Structure(asia, states={"xray": ["yes", "no", "unclear"]})
    with pytest.raises(bp.StructureError, match=r"states of 'xray' differ.*lacks 'unclear'"):
        bp.fit(wider, cases, prior=priors.Expert(asia, 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mle", "prior": priors.BDeu(1)}, "takes no prior"),
        ({"method": "ml"}, "method must be one of"),
        ({"prior": "bdeu"}, "prior must be one of"),
        ({"weights": [1.0] * 19 + [-1.0]}, "row 19, the weight is '-1.0'"),
        ({"weights": [math.nan] * 20}, "finite"),
        ({"weights": [1.0] * 19}, "19 weights for 20 rows"),
        ({"weights": "w"}, "no column 'w'"),
        ({"fixed": ["coin"]}, "pass a Network"),
        ({"threads": 0}, "threads"),
        ({"prior": priors.PseudoCounts({"coin": [1, 2, 3]})}, r"shape \(2,\)"),
    ],
)
def test_bad_arguments_name_the_cause(options, message):
    with pytest.raises(bp.BayesNetError, match=message):
        bp.fit(COIN, TOSSES, **options)


@pytest.mark.parametrize("bad", [-1, math.nan, math.inf])
def test_bad_pseudo_counts_are_refused(bad):
    for make in (priors.Symmetric, priors.BDeu, lambda x: priors.PseudoCounts({"coin": [1, x]})):
        with pytest.raises(bp.BayesNetError, match="finite number, not negative"):
            make(bad)


def test_gaps_can_be_refused_by_row_and_column():
    data = pd.DataFrame({"coin": ["heads", "?"]}, index=["first", "second"])
    with pytest.raises(bp.DataError, match="row 'second', column 'coin' has a gap"):
        bp.fit(COIN, data, missing="error")
    with pytest.raises(bp.DataError, match="needs complete data"):
        bp.log_marginal_likelihood(COIN, data, priors.BDeu(1))


def test_an_empty_frame_leaves_an_expert_or_an_old_model_as_it_was(asia, cases):
    oracle.assert_same_tables(bp.fit(asia, cases[:0], prior=priors.Expert(asia, 5)), asia)
    assert bp.update(bp.fit(asia, cases), cases[:0]) == bp.fit(asia, cases)
    with pytest.raises(bp.DataError, match="no rows"):
        bp.fit(asia, cases[:0])


def test_small_and_large_tables_count_the_gaps_of_a_shared_column_once():
    random = np.random.default_rng(0)
    sizes = {"a": 30, "b": 30, "c": 2}
    frame = oracle.blanked(
        pd.DataFrame({v: random.integers(r, size=20_001) for v, r in sizes.items()})
    )
    model = bp.fit("[a][b|a][c|b]", frame, method="mle", missing="available")
    assert model.report.missing_by_column == frame.isna().sum().to_dict()
    for parent, child in ("ab", "bc"):
        assert (model.counts[child] == pd.crosstab(frame[parent], frame[child]).to_numpy()).all()
