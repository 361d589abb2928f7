"""How close the estimates come to the truth, and whether the intervals hold it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bnlearn_params as bp
from benchmarks.coverage import coverage
from benchmarks.tools import NO_R, duration, geometric_mean, run_r, table, timed
from bnlearn_params.constraints import Monotone
from bnlearn_params.priors import BDeu, Hierarchical, Symmetric
from tests.nodes.test_noisy_max import noisy_or
from tests.oracle import blanked
from tests.standard import standard

MAIN = "asia", "sachs", "alarm", "insurance", "water", "hailfinder", "hepar2", "win95pts"
TUNED_ON = "cancer", "earthquake", "survey", "child", "andes", "pigs", "munin1"
UNSEEN = "barley", "mildew", "pathfinder", "link", "diabetes"
RIVALS = Symmetric(1), BDeu(1), BDeu(5), BDeu(10)
KNOWLEDGE_ROWS = 50, 200, 1000
CORONARY = (
    "[Smoking][P. Work|Smoking][Pressure|Smoking][M. Work|Smoking:P. Work:Pressure]"
    "[Proteins|Smoking:M. Work][Family|M. Work]"
)


def divergences(network, rows, choices):
    """Return the KL divergence from the truth for each choice of options, averaged over 5 seeds."""
    samples = [bp.count(network, bp.sample(network, rows, seed=seed)) for seed in range(5)]
    fits = ([bp.fit(network, counts, **options) for counts in samples] for options in choices)
    return [np.mean([bp.kl_divergence(network, model) for model in models]) for models in fits]


def curves():
    choices = {
        "MLE": {"method": "mle"},
        "MAP": {"method": "map"},
        "Bayes, BDeu(1)": {"prior": BDeu(1)},
        "Bayes, default": {},
    }
    rows = (
        [name, f"{n:,}", *(f"{kl:.3g}" for kl in divergences(standard(name), n, choices.values()))]
        for name in ("asia", "alarm")
        for n in (100, 1000, 10_000, 100_000)
    )
    table("KL divergence from the true network, in nats", ["Network", "Rows", *choices], rows)


def relative_divergence(name, rows):
    default, *others = divergences(standard(name), rows, [{"prior": p} for p in (None, *RIVALS)])
    return default / min(others)


def prior():
    rows = []
    for title, names in (
        ("Main", MAIN),
        ("Tuned on", TUNED_ON),
        ("Unseen", UNSEEN),
    ):
        found = {name: [relative_divergence(name, n) for n in (100, 1000)] for name in names}
        cells = "; ".join(f"{name} {a:.2f}, {b:.2f}" for name, (a, b) in found.items())
        values = list(found.values())
        rows.append([title, f"{geometric_mean(values):.3f}", f"{np.max(values):.2f}", cells])
    header = ["Networks", "Geometric mean", "Worst", "At 100 and 1,000 rows"]
    table("The default prior's KL divergence over that of the best fixed prior", header, rows)
    table(
        "Coronary data: held-out log-likelihood per case",
        ["Prior", "Mean of 100 subsets of 200 rows"],
        coronary(),
    )
    coverage()


def monotone_relations(network):
    """Yield the relations that hold in the network's own tables, in its files' order of states."""
    for v in network.nodes:
        for axis, parent in enumerate(network.parents(v)):
            steps = np.diff(network.cpt(v).values.cumsum(-1), axis=axis)
            if (steps <= 1e-12).all() != (steps >= -1e-12).all():
                yield Monotone(v, parent, bool((steps <= 1e-12).all()))


def monotone_row(name, prior):
    network = standard(name)
    relations = list(monotone_relations(network))
    pairs = (
        divergences(network, n, [{"prior": prior, "constraints": x} for x in (relations, ())])
        for n in KNOWLEDGE_ROWS
    )
    return [
        f"{name}, {len(relations)} of {len(network.structure.edges)} edges monotone",
        prior,
        *(f"{a / b:.2f}" for a, b in pairs),
    ]


def noisy_row(title, truth):
    graphs = [
        bp.Structure(truth, kinds={"y": kind})
        for kind in (bp.kinds.NoisyMax("no"), bp.kinds.Table())
    ]

    def divergence(graph, rows):
        return np.mean(
            [
                bp.kl_divergence(truth, bp.fit(graph, bp.sample(truth, rows, seed=s)))
                for s in range(10)
            ]
        )

    return [
        title,
        Hierarchical(),
        *(f"{divergence(graphs[0], n) / divergence(graphs[1], n):.2f}" for n in KNOWLEDGE_ROWS),
    ]


def knowledge():
    rows = [
        monotone_row(name, prior)
        for name in ("asia", "alarm", "insurance", "hepar2")
        for prior in (Hierarchical(), Symmetric(1))
    ]
    rows += [noisy_row(f"noisy-OR of {n} causes, as that kind", noisy_or(n)[0]) for n in (3, 8)]
    header = ["Knowledge", "Prior of the tables", *(f"{n:,} rows" for n in KNOWLEDGE_ROWS)]
    table("KL divergence with knowledge, over that without", header, rows)


def coronary():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "coronary.csv")
        if run_r("coronary", path) is None:
            return [["R bnlearn, which has the data", NO_R]]
        data = pd.read_csv(path, dtype="category")
    subsets = [data.sample(200, random_state=seed) for seed in range(100)]

    def held_out(prior, subset):
        return bp.log_likelihood(
            bp.fit(CORONARY, subset, prior=prior), data.drop(subset.index)
        ).mean()

    priors = Hierarchical(), BDeu(1), BDeu(5)
    return [[p, f"{np.mean([held_out(p, subset) for subset in subsets]):.4f}"] for p in priors]


def covers(trial, share, rows=200):
    """Draw asia's tables from the prior, and see whether a 90% interval holds a query's truth."""
    asia, random, flat = standard("asia"), np.random.default_rng(trial), Symmetric(1)
    tables = {v: random.dirichlet([1, 1], asia.cpt(v).values.shape[:-1]) for v in asia.nodes}
    truth = bp.Network(asia, tables)
    data = bp.sample(truth, rows + 1, seed=random)
    target, *others = random.permutation(asia.nodes).tolist()
    evidence, data = {v: data.loc[rows, v] for v in others[:2]}, blanked(data[:rows], share, trial)
    if share:
        source = bp.sample_posterior(asia, data, prior=flat, draws=500, chains=2, seed=random)
    else:
        source = bp.fit(asia, data, prior=flat)
    interval = bp.credible_interval(source, target, evidence, level=0.9).iloc[0]
    return interval["lower"] <= bp.query(truth, target, evidence).iloc[0] <= interval["upper"]


def intervals():
    cases = {
        "Complete data, 20 rows": (1000, 0, 20),
        "Complete data, 200 rows": (1000, 0, 200),
        "30% gaps, 200 rows, `sample_posterior`": (200, 0.3, 200),
    }
    rows = (
        [name, f"{trials:,}", f"{np.mean([covers(k, *case) for k in range(trials)]):.1%}"]
        for name, (trials, *case) in cases.items()
    )
    table("Coverage of 90% intervals", ["Data", "Trials", "Truth inside"], rows)
    alarm = standard("alarm")
    question = (
        bp.fit(alarm, bp.sample(alarm, 2000, seed=0)),
        "VENTLUNG",
        {"BP": "LOW", "PRESS": "HIGH"},
    )
    plain, full = (
        timed(lambda f=f: f(*question), 200)[0] for f in (bp.query, bp.credible_interval)
    )
    print(f"\nAn interval on alarm takes {duration(full)}, which is {full / plain:.0f} queries.")
