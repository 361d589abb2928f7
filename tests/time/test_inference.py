"""Dynamic networks against their unrolled joint, hmmlearn and statsmodels."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import CategoricalHMM
from hypothesis import given
from statsmodels.tsa.statespace.structural import UnobservedComponents

import bnlearn_params as bp
from bnlearn_params import jit
from tests import mixed, oracle

GAUSSIAN = bp.kinds.Gaussian()


def random_dynamic(seed, discrete, continuous):
    random = np.random.default_rng(seed)
    states = {f"d{i}": list(range(random.integers(2, 4))) for i in range(discrete)}
    names, edges = [*states, *(f"x{i}" for i in range(continuous))], []
    for i, v in enumerate(names):
        pool = [*names[:i], *map(bp.previous, states if v in states else names)]
        edges += [(pool[k], v) for k in random.permutation(len(pool))[: random.integers(1, 4)]]
    graph = bp.Structure(
        edges, nodes=names, states=states, kinds=dict.fromkeys(names[discrete:], GAUSSIAN)
    )

    def entry(v, parents):
        shape = [len(states[u]) for u in (getattr(p, "node", p) for p in parents) if u in states]
        if v in states:
            return random.dirichlet([1] * len(states[v]), shape)
        slopes = {
            p: random.uniform(-0.8, 0.8, shape)
            for p in parents
            if getattr(p, "node", p) not in states
        }
        return {
            "intercept": random.normal(size=shape),
            "coefficients": slopes,
            "sd": 0.5 + random.random(shape),
        }

    within = {v: [p for p in graph.parents(v) if p in names] for v in names}
    initial = {v: entry(v, own) for v, own in within.items() if len(own) < len(graph.parents(v))}
    return bp.Network(graph, {v: entry(v, graph.parents(v)) for v in names}, initial=initial)


def long(data, **options):
    return bp.Sequences(data, id="id", time="time", **options)


def gappy(network, sequences, steps, seed, share=0.4):
    data, nodes = bp.sample(network, sequences, steps=steps, seed=seed), list(network.nodes)
    return data.assign(**oracle.blanked(data[nodes], share, seed))


def as_evidence(rows, nodes):
    return {(v, row["time"]): row[v] for row in rows.to_dict("records") for v in nodes}


@pytest.mark.parametrize("sizes", [(2, 0), (0, 3), (1, 2)], ids=["discrete", "linear", "mixed"])
@given(seed=oracle.seeds)
def test_every_answer_is_that_of_the_unrolled_joint(sizes, seed):
    network = random_dynamic(seed, *sizes)
    data = gappy(network, 2, 3, seed).iloc[:5].sample(frac=1, random_state=seed)
    target, ahead = network.nodes[seed % len(network.nodes)], [None, 0, 1, 2][seed // 7 % 4]
    if network.states(target):
        got = bp.predict_proba(network, long(data), target, ahead=ahead)
    else:
        got = bp.predict_interval(network, long(data), target, ahead=ahead)[["mean", "std"]] ** [
            1,
            2,
        ]
    logs = pd.Series(bp.log_likelihood(network, long(data)), data.index)
    for label, (subject, t) in data[["id", "time"]][:2].iterrows():
        own = data[data["id"] == subject]
        past = own[own["time"] <= t]
        assert np.exp(logs[past.index].sum()) == pytest.approx(
            mixed.likelihood(bp.unroll(network, t + 1), as_evidence(past, network.nodes))
        )
        plain, rows = (
            (bp.unroll(network, 3), own)
            if ahead is None
            else (bp.unroll(network, t + ahead + 1), past)
        )
        want = mixed.answer(plain, (target, t + (ahead or 0)), as_evidence(rows, network.nodes))
        assert got.loc[label].to_numpy() == pytest.approx(want, abs=1e-9)


@pytest.mark.parametrize("sizes", [(3, 0), (1, 1), (0, 2)])
@given(seed=oracle.seeds)
def test_imputing_gives_the_most_probable_path(sizes, seed):
    network = random_dynamic(seed, *sizes)
    data = gappy(network, 1, 4, seed, 0.6)
    want = bp.most_probable(bp.unroll(network, 4), as_evidence(data, network.nodes))
    assert as_evidence(bp.impute(network, long(data)), network.nodes) == pytest.approx(want)


@pytest.mark.parametrize("sizes", [(2, 0), (0, 2), (1, 1)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_em_ends_at_the_top_of_the_likelihood_near_the_truth(sizes, seed):
    truth = random_dynamic(seed, *sizes)
    data = long(gappy(truth, 600, 4, seed, 0.15))
    model = bp.fit(truth, data, method="mle")
    best, true = (bp.log_likelihood(x, data).sum() for x in (model, truth))
    assert model.report.objective[-1] == pytest.approx(best)
    assert 0 < best - true < 40
    draws = (
        bp.sample_posterior(truth, data, draws=60, chains=1, start=model, seed=0)
        if seed == 0
        else None
    )
    assert draws is None or bp.log_likelihood(draws.mean, data).sum() > best - 8


def hmm(seed, hidden=3, symbols=4):
    random = np.random.default_rng(seed)
    graph = bp.Structure("[h|h(t-1)][o|h]", states={"h": range(hidden), "o": range(symbols)})
    tables = {
        "h": random.dirichlet([1] * hidden, hidden),
        "o": random.dirichlet([1] * symbols, hidden),
    }
    return bp.Network(graph, tables, initial={"h": random.dirichlet([1] * hidden)})


@pytest.mark.parametrize("steps", [1, 2, 5])
@pytest.mark.parametrize("hidden", [3, 11])
def test_em_equals_hmmlearns_after_each_iteration(steps, hidden):
    start, data = hmm(1, hidden), bp.sample(hmm(0), 5, steps=40, seed=0).drop(columns="h")
    theirs = CategoricalHMM(
        hidden, n_iter=steps, tol=-np.inf, init_params="", implementation="scaling"
    )
    theirs.startprob_, theirs.transmat_, theirs.emissionprob_ = (
        x.values.copy() for x in (start.initial.cpt("h"), start.cpt("h"), start.cpt("o"))
    )
    theirs.fit(data[["o"]].astype(int), [40] * 5)
    found = []
    for compiled in (False, True):
        jit.force(compiled)
        try:
            with warnings.catch_warnings(action="ignore", category=bp.ConvergenceWarning):
                found.append(
                    bp.fit(
                        start,
                        long(data),
                        method="mle",
                        hidden=["h"],
                        em=bp.EMOptions(start=start, max_iter=steps, accelerate=False),
                    )
                )
        finally:
            jit.force(None)
    model = found[0]
    assert model == found[1]
    for ours, want in (
        (model.initial.cpt("h"), theirs.startprob_),
        (model.cpt("h"), theirs.transmat_),
        (model.cpt("o"), theirs.emissionprob_),
    ):
        assert ours.values == pytest.approx(want, abs=1e-8)


def test_a_million_steps_do_not_underflow():
    network, symbols = hmm(0), np.random.default_rng(0).integers(4, size=1_000_000)
    theirs = CategoricalHMM(3, implementation="scaling")
    theirs.startprob_, theirs.transmat_, theirs.emissionprob_ = (
        x.values.copy() for x in (network.initial.cpt("h"), network.cpt("h"), network.cpt("o"))
    )
    assert bp.log_likelihood(network, bp.Sequences({"o": symbols})).sum() == pytest.approx(
        theirs.score(symbols[:, None]), rel=1e-10
    )


def test_a_local_level_model_equals_statsmodels_smoother():
    graph = bp.Structure(
        "[level|level(t-1)][y|level]", kinds=dict.fromkeys(["level", "y"], GAUSSIAN)
    )
    entries = {
        "level": {"intercept": 0, "coefficients": {bp.previous("level"): 1}, "sd": 0.5},
        "y": {"intercept": 0, "coefficients": {"level": 1}, "sd": 2},
    }
    network = bp.Network(graph, entries, initial={"level": {"intercept": 10, "sd": 3}})
    data = gappy(network, 1, 300, 0, 0.2).drop(columns="level")
    theirs = UnobservedComponents(data["y"].to_numpy(), "llevel")
    theirs.ssm.initialize_known(np.array([10.0]), np.array([[9.0]]))
    theirs.ssm.tolerance = 0
    want = theirs.smooth([4, 0.25])
    for ahead, mean, variance in (
        (None, want.smoothed_state, want.smoothed_state_cov),
        (0, want.filtered_state, want.filtered_state_cov),
    ):
        got = bp.predict_interval(network, long(data), "level", ahead=ahead)
        assert got["mean"].to_numpy() == pytest.approx(mean[0], abs=1e-9)
        assert got["std"].to_numpy() ** 2 == pytest.approx(variance[0, 0], abs=1e-9)
    assert bp.log_likelihood(network, long(data)) == pytest.approx(
        want.filter_results.llf_obs, abs=1e-9
    )


def test_an_autoregression_on_one_series_is_least_squares():
    x = np.random.default_rng(0).normal(size=200).cumsum()
    model = bp.fit(
        bp.Structure("[x|x(t-1)]", kinds={"x": GAUSSIAN}), bp.Sequences({"x": x}), method="mle"
    )
    assert mixed.flat(model)[:2] == pytest.approx(np.polyfit(x[:-1], x[1:], 1)[::-1])
