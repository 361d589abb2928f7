"""Simulated studies with a known truth, which cross a kind of node with a way of collecting data.

In each, x confounds a treatment t and an outcome y, which is of the kind under study. y has a child
z, so that rows which lack y still tell something of it. Where x is hidden, three tests stand in for
it. Over time, x is a Markov chain.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

import bnlearn_params as bp

GAUSSIAN = bp.kinds.Gaussian()
ROWS, STEPS, CLUSTER_SIZE = 600, 5, 15
TESTS = "m1", "m2", "m3"

OUTCOMES = {
    "Table": (None, [[[0.8, 0.2], [0.65, 0.35]], [[0.55, 0.45], [0.3, 0.7]]]),
    "Table, rare events": (None, [[[0.995, 0.005], [0.99, 0.01]], [[0.99, 0.01], [0.97, 0.03]]]),
    "Noisy-OR": (
        bp.kinds.NoisyMax(0),
        {"leak": [0.85, 0.15], "links": {"x": [[1, 0], [0.6, 0.4]], "t": [[1, 0], [0.7, 0.3]]}},
    ),
    "Logistic": (
        bp.kinds.Logistic(),
        {"intercept": [-1.2], "coefficients": {"x": [[1.0]], "t": [[0.7]], "age": [0.6]}},
    ),
    "Gaussian": (
        GAUSSIAN,
        {
            "intercept": [[0, 0.5], [1, 1.8]],
            "coefficients": {"age": [[0.5, 0.5], [0.8, 0.3]]},
            "sd": [[1, 1.2], [0.8, 1]],
        },
    ),
}
"""The kind of y, and its true parameters."""


def truth_of(outcome, is_hidden=False, over_time=False):
    kind, of_y = OUTCOMES[outcome]
    entries = {"x": [0.6, 0.4], "t": [[0.65, 0.35], [0.35, 0.65]], "y": of_y}
    edges, kinds = [("x", "t"), ("x", "y"), ("t", "y"), ("y", "z")], {"y": kind} if kind else {}
    entries["z"] = [[0.85, 0.15], [0.25, 0.75]]
    if outcome in ("Logistic", "Gaussian"):
        edges.append(("age", "y"))
        kinds["age"], entries["age"] = GAUSSIAN, {"intercept": 0, "sd": 1}
    if outcome == "Gaussian":
        kinds["z"], entries["z"] = GAUSSIAN, {"intercept": 0, "coefficients": {"y": 1}, "sd": 1.5}
    if is_hidden:
        edges += [("x", test) for test in TESTS]
        entries |= {test: [[0.85, 0.15], [0.2, 0.8]] for test in TESTS}
    if over_time:
        edges.append((bp.previous("x"), "x"))
        entries["x"] = [[0.85, 0.15], [0.2, 0.8]]
    states = {v: [0, 1] for v in entries if kinds.get(v) != GAUSSIAN}
    structure = bp.Structure(edges, states=states, kinds=kinds)
    return bp.Network(structure, entries, initial={"x": [0.6, 0.4]} if over_time else None)


def blanked(rows, random, share=0.3):
    """Blank cells at random. The age, and a row's subject and time, are always known."""
    columns = rows.columns.intersection(["x", "t", "y", "z", *TESTS])
    return rows.assign(**rows[columns].mask(random.random((len(rows), len(columns))) < share))


def losing_outcomes(rows, random):
    """Lose most outcomes where z is high, so that the complete cases mislead."""
    z = rows["z"].astype(float)
    return rows.assign(y=rows["y"].mask(random.random(len(z)) < np.where(z > z.mean(), 0.7, 0.2)))


def surveyed(truth, random):
    """Draw clusters in which some rows copy one case, and keep fewer rows of high y or t."""
    rows = bp.sample(truth, 2 * ROWS, seed=random)
    cluster = np.arange(len(rows)) // CLUSTER_SIZE
    source = np.where(random.random(len(rows)) < 0.4, cluster * CLUSTER_SIZE, rows.index)
    rows = rows.iloc[source].reset_index(drop=True).assign(cluster=cluster, stratum=cluster % 4)
    weights = np.where(rows["y"].astype(float) > 0.5, 2000, 1000) * (1 + rows["t"].astype(float))
    return rows.assign(weight=weights)[random.random(len(rows)) < 1000 / weights]


def plain(change=lambda rows, random: rows, rows=ROWS, **options):
    def learn(truth, random):
        data = change(bp.sample(truth, rows, seed=random), random)
        return bp.fit(truth.structure, data, **options)

    return learn


def with_hidden_x(truth, random):
    """EM starts at the truth only so that the hidden states keep their names."""
    data, em = bp.sample(truth, ROWS, seed=random), bp.EMOptions(start=truth)
    return bp.fit(truth.structure, blanked(data, random, 0.1), hidden=["x"], em=em)


def over_time(truth, random):
    data = blanked(bp.sample(truth, ROWS // STEPS, steps=STEPS, seed=random), random)
    hidden = {"hidden": ["x"], "em": bp.EMOptions(start=truth)} if "m1" in truth.nodes else {}
    return bp.fit(truth.structure, bp.Sequences(data, id="id", time="time"), **hidden)


def in_batches(truth, random):
    data = blanked(bp.sample(truth, ROWS, seed=random), random, 0.4)
    model = bp.fit(truth.structure, data[: ROWS // 3])
    return bp.update(bp.update(model, data[ROWS // 3 : -ROWS // 3]), data[-ROWS // 3 :])


def survey(change=lambda rows, random: rows):
    def learn(truth, random):
        design = bp.Survey("weight", cluster="cluster", strata="stratum")
        return bp.fit(truth.structure, change(surveyed(truth, random), random), weights=design)

    return learn


def by_gibbs(truth, random):
    data = blanked(bp.sample(truth, ROWS, seed=random), random)
    return bp.sample_posterior(truth.structure, data, draws=200, chains=2, seed=random)


class Design(NamedTuple):
    """`learn` draws data from a truth, and returns what was learned from it."""

    learn: Callable
    is_hidden: bool = False
    over_time: bool = False


DESIGNS = {
    "Complete": Design(plain()),
    "Complete, 60 rows": Design(plain(rows=60)),
    "30% gaps": Design(plain(blanked)),
    "Outcomes lost, given z": Design(plain(losing_outcomes)),
    "40% gaps, in 3 updates": Design(in_batches),
    "x hidden": Design(with_hidden_x, is_hidden=True),
    "Over time, 30% gaps": Design(over_time, over_time=True),
    "Over time, x hidden": Design(over_time, is_hidden=True, over_time=True),
    "Survey": Design(survey()),
    "Survey, 30% gaps": Design(survey(blanked)),
    "MLE": Design(plain(method="mle")),
    "MLE, 30% gaps": Design(plain(blanked, method="mle")),
    "Gibbs, 30% gaps": Design(by_gibbs),
}


def trial_at_sites(random, sites=40, rows=1500):
    """A trial whose sites differ. Each of these three returns a graph, rows and the true effect."""
    risks, site = random.uniform(0.15, 0.55, sites), random.integers(sites, size=rows)
    data = pd.DataFrame({"site": [f"site {k}" for k in site], "t": random.integers(2, size=rows)})
    data["y"] = 1 * (random.random(rows) < risks[site] + 0.1 * data["t"])
    return "[site][t][y|site:t]", data, 0.1


def trial_with_idle_covariates(random, covariates=8, rows=1000):
    data = pd.DataFrame(random.integers(2, size=(rows, covariates + 1)))
    data.columns = [*(f"c{k}" for k in range(covariates)), "t"]
    edges = [(v, "y") for v in data]
    return edges, data.assign(y=1 * (random.random(rows) < 0.3 + 0.08 * data["t"])), 0.08


def confounded_with_no_effect(random, confounders=5, rows=1200):
    data = pd.DataFrame(random.integers(3, size=(rows, confounders))).add_prefix("c")
    edges, risks = [(v, u) for v in data for u in "ty"], 0.1 + 0.4 * data.mean(axis=1).to_numpy()
    t, y = 1 * (random.random((2, rows)) < risks)
    return [*edges, ("t", "y")], data.assign(t=t, y=y), 0.0


SPARSE_STUDIES = {
    "A trial at 40 sites": trial_at_sites,
    "A trial with 8 idle covariates": trial_with_idle_covariates,
    "5 confounders and no effect": confounded_with_no_effect,
}
