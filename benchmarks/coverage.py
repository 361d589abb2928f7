"""Whether the default prior's intervals hold the truth, on rare events too."""

import itertools

import numpy as np
from scipy.special import expit, logit

import bnlearn_params as bp
from benchmarks.tools import table
from tests.standard import standard

NETWORKS = "asia", "sachs", "alarm", "insurance", "hailfinder", "hepar2", "win95pts", "water"


def site_posterior(failures, cases, prior=None):
    """Return the mean, lower and upper end of each site's rate of failure."""
    graph = bp.Structure(
        "[site][failure|site]", states={"site": range(len(failures)), "failure": ["no", "yes"]}
    )
    cases = np.broadcast_to(cases, len(failures))
    counts = bp.Counts(
        graph, {"site": cases, "failure": np.column_stack([cases - failures, failures])}
    )
    posterior = bp.fit(graph, counts, prior=prior).posterior("failure")
    return [x[:, 1] for x in (posterior.mean, *posterior.interval())]


def site_trial(random, sites, cases, rate):
    rates = expit(logit(rate) + random.normal(size=sites))
    failures = random.binomial(cases, rates)
    (_, lower, upper), (_, low, high) = (
        site_posterior(failures, cases, x) for x in (None, bp.priors.Symmetric(0.5))
    )
    inside = (lower <= rates) & (rates <= upper)
    return inside.mean(), inside[rates.argmax()], (upper - lower).mean() / (high - low).mean()


def site_row(*setting):
    random = np.random.default_rng(0)
    return [
        *setting,
        *(f"{x:.2f}" for x in np.mean([site_trial(random, *setting) for _ in range(200)], axis=0)),
    ]


def query_trials(name, rows):
    """Yield each answer's truth, and whether its interval holds it. A query has two findings."""
    network = standard(name)
    for seed in range(10):
        random, data = np.random.default_rng(seed), bp.sample(network, rows + 20, seed=seed)
        model = bp.fit(network, data[:rows])
        for case in data[rows:].to_dict("records"):
            target, *others = random.permutation(network.nodes)[:3].tolist()
            evidence = {v: case[v] for v in others}
            truth = bp.query(network, target, evidence)
            bounds = bp.credible_interval(model, target, evidence)
            yield from zip(truth, truth.between(bounds["lower"], bounds["upper"]), strict=True)


def query_row(rows):
    truth, inside = np.array([pair for name in NETWORKS for pair in query_trials(name, rows)]).T
    is_open = (truth > 1e-12) & (
        truth < 1 - 1e-12
    )  # no interval from a positive prior holds a certainty
    return [
        f"{rows:,}",
        *(f"{inside[is_open & chosen].mean():.3f}" for chosen in (truth >= 0.02, truth < 0.02)),
    ]


def coverage():
    header = ["Sites", "Cases", "Rate", "Coverage", "Of the highest site", "Width over Jeffreys'"]
    settings = itertools.product((20, 50), (30, 300), (0.01, 0.001))
    table(
        "Sites with logit-normal rates: 95% intervals",
        header,
        itertools.starmap(site_row, settings),
    )
    upper = site_posterior(np.zeros(50), 30)[2][0]
    unseen = site_posterior(np.zeros(7), [30] * 6 + [0])[0][-1]
    print(
        f"\n50 sites of 30 cases with no failure: the upper bound is {upper:.1e}. Six give an "
        f"unseen seventh {unseen:.2f}."
    )
    table(
        "Coverage of `credible_interval` at 95%",
        ["Rows", "Answers from 2% up", "Answers under 2%"],
        map(query_row, (200, 2000)),
    )
