"""Whether the default prior's intervals hold the truth, on rare events too."""

import itertools
import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

import bnlearn_params as bp
from benchmarks.tools import table
from tests.standard import standard

NETWORKS = "asia", "sachs", "alarm", "insurance", "hailfinder", "hepar2", "win95pts", "water"
GAUSSIAN = bp.kinds.Gaussian()
SD_TRIALS = 2000
"""A coverage near 95% is then known to within ±1%, at two standard errors."""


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


class Study(NamedTuple):
    """A treatment t, an outcome y, and independent covariates with these numbers of states."""

    covariates: tuple[int, ...]
    rows: int
    errors: float
    """The treatment's effect, in standard errors of a crude difference, roughly."""
    risk: float = 0.35
    outcomes: int = 2
    on_outcome: float = 0.0
    """The sd of the effects of a covariate's states on the outcome's logit."""
    on_treatment: float = 0.0
    """The same for the treatment's. The two are in proportion, which confounds the most."""


STUDIES = {
    "No covariate": Study((), 60, 2.5),
    "No covariate, a risk of 4%": Study((), 600, 1.5, risk=0.04),
    "One covariate": Study((5,), 250, 3, on_outcome=0.4),
    "Two idle covariates": Study((2, 4), 300, 2),
    "Two confounders, three outcomes": Study((4, 2), 500, 1.5, 0.25, 3, 0.5, 0.5),
    "A trial at 40 sites": Study((40,), 1200, 3, on_outcome=0.6),
    "A trial at 200 sites": Study((200,), 3000, 2, on_outcome=0.4),
    "Nine idle covariates": Study((2,) * 9, 900, 2.5),
    "Five idle covariates, three outcomes": Study((4,) * 5, 2500, 3, outcomes=3),
    "Six idle covariates, a risk of 3%": Study((3,) * 6, 2000, 2, risk=0.03),
    "Five confounders, no effect": Study((4,) * 5, 1000, 0, on_outcome=0.4, on_treatment=0.4),
    "Eight confounders": Study((2,) * 8, 3000, 2, on_outcome=0.3, on_treatment=0.3),
    "Confounding by 50 sites": Study((50,), 1000, 0, on_outcome=0.6, on_treatment=0.6),
    "Confounding by 150 sites": Study((150,), 1950, 0, on_outcome=0.6, on_treatment=0.6),
    "Confounding by 250 sites, an effect": Study((250,), 2000, 2, 0.2, 3, 0.8, 0.8),
    "Confounding by 400 sites": Study((400,), 4000, 0, on_outcome=0.6, on_treatment=0.6),
}


def effect_trial(random, study):
    """Return whether the interval holds and warns, its error and width, and the crude width."""
    scores = sum(np.ix_(*(random.normal(size=card) for card in study.covariates)), np.zeros(()))
    slope = study.errors / np.sqrt(study.rows * study.risk * (1 - study.risk) / 4)
    logits = np.zeros((*scores.shape, 2, study.outcomes))
    logits[..., 1] = logit(study.risk) + np.log(study.outcomes - 1)
    logits[..., 1] += study.on_outcome * scores[..., None] + [-slope / 2, slope / 2]
    risks = softmax(logits, axis=-1)
    truth = (risks[..., 1, 1] - risks[..., 0, 1]).mean()

    cards = {f"z{k}": card for k, card in enumerate(study.covariates)}
    edges = [(z, v) for z in cards for v in ("ty" if study.on_treatment else "y")] + [("t", "y")]
    states = {z: [f"s{k}" for k in range(card)] for z, card in cards.items()}
    graph = bp.Structure(edges, states=states | {"t": [0, 1], "y": range(study.outcomes)})
    treated = expit(np.multiply.outer(study.on_treatment * scores, [-1, 1]))
    tables = {z: np.full(card, 1 / card) for z, card in cards.items()}
    tables |= {"t": treated if study.on_treatment else [0.5, 0.5], "y": risks}
    data = bp.sample(bp.Network(graph, tables), study.rows, seed=random)

    model = bp.fit(graph, data)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        found = bp.effect(model, "y", "t").loc[(1, 1)]
    crude = (data["y"] == 1).groupby(data["t"], observed=True).sem().pow(2).sum() ** 0.5
    inside = found["lower"] <= truth <= found["upper"]
    width = found["upper"] - found["lower"]
    return inside, bool(heard), found["difference"] - truth, width, 3.92 * crude


def effect_row(name, study, trials=300):
    random = np.random.default_rng(2)
    results = [effect_trial(random, study) for _ in range(trials)]
    inside, warned, bias, width, crude = np.mean(results, 0)
    cells = f"{inside:.3f}", f"{width / crude:.2f}", f"{3.92 * bias / crude:+.2f}"
    return [name, f"{study.rows:,}", study.errors, *cells, f"{warned:.0%}"]


def effects():
    header = ["Study", "Rows", "Effect", "Coverage", "Width over the crude one", "Bias", "Warned"]
    title = "95% intervals of `effect` under the default prior. Effect and bias in standard errors"
    table(title, header, itertools.starmap(effect_row, STUDIES.items()))


def holds_sds(model, truth, order=...):
    """Return whether each of the 95% intervals for the sds of y holds its true value."""
    lower, upper = (np.atleast_1d(end["sd"])[order] for end in model.posterior("y").interval())
    return (lower <= truth) & (truth <= upper)


def groups_trial(random, narrow_rows, wide_rows):
    sds, group = np.array([1, 100]), np.repeat([0, 1], [narrow_rows, wide_rows])
    data = {"group": group, "y": random.normal(0, sds[group])}
    return holds_sds(bp.fit(bp.Structure("[group][y|group]", kinds={"y": GAUSSIAN}), data), sds)


def regression_trial(random, rows):
    x, graph = (
        random.normal(size=rows),
        bp.Structure("[x][y|x]", kinds=dict.fromkeys("xy", GAUSSIAN)),
    )
    return holds_sds(bp.fit(graph, {"x": x, "y": random.normal(100 * x, 1)}), 1)


def mixture_trial(random, rows, distance):
    """The classes are equally likely, and those of the fit are matched to them by their sds."""
    graph = bp.Structure("[class][y|class]", states={"class": [0, 1]}, kinds={"y": GAUSSIAN})
    sds, classes = np.array([1, 100]), random.integers(2, size=rows)
    model = bp.fit(graph, {"y": random.normal(distance * classes, sds[classes])}, hidden=["class"])
    return holds_sds(model, sds, model.cpd("y").parameters["sd"].argsort())


def sd_row(name, rows, trial, *setting):
    random = np.random.default_rng(0)
    shares = np.mean([trial(random, *setting) for _ in range(SD_TRIALS)], axis=0)
    return [name, rows, *(f"{share:.3f}" for share in shares), ""][:4]


def sd_rows():
    for sizes in [(2, 2), (3, 3), (3, 100), (100, 3), (4, 4), (10, 10), (100, 100)]:
        yield sd_row("Two groups", "{} and {}".format(*sizes), groups_trial, *sizes)
    for rows in (3, 4, 6, 30, 300):
        yield sd_row("A regression that explains 99.99%", rows, regression_trial, rows)
    for rows, distance in [(40, 1000), (200, 1000), (200, 0)]:
        name = f"Two hidden classes, means {distance:,} apart"
        yield sd_row(name, rows, mixture_trial, rows, distance)


def sds():
    header = ["Model", "Rows", "Of the sd 1", "Of the sd 100"]
    table("Coverage of a Gaussian node's 95% interval for its sd", header, sd_rows())
