"""Regressions with many parents: whether adjusted effects cover, and what gaps in them cost."""

import itertools
import warnings
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy.special import expit, logit, softmax

import bnlearn_params as bp
from benchmarks.tools import duration, table, timed
from bnlearn_params.engines.components import solver
from bnlearn_params.kinds import Gaussian, Logistic

TRIALS = 200


class Study(NamedTuple):
    """A treatment t with the effect 1, a number x, and confounders with so many states."""

    cards: tuple[int, ...]
    rows: int
    modifier: float = 0.0
    """How much greater the effect is in the first state of the first confounder."""
    spread: float = 0.0
    """The sd of the logarithm of the noise's sd, over those states."""
    gaps: float = 0.0
    is_subgroup: bool = False


STUDIES = {
    "One confounder": Study((3,), 40),
    "Four confounders": Study((3, 3, 3, 3), 500),
    "Four confounders, 10% gaps": Study((3, 3, 2, 2), 300, gaps=0.1),
    "Six confounders": Study((2,) * 6, 150),
    "Unequal sds": Study((4, 3), 200, spread=0.7),
    "Confounding by 60 sites": Study((60,), 500),
    "An interaction": Study((2, 3, 3), 400, modifier=2),
    "Its subgroup, 2 standard errors apart": Study((2, 3, 3), 400, 0.45, is_subgroup=True),
    "Its subgroup, 4 standard errors apart": Study((2, 3, 3), 400, 0.9, is_subgroup=True),
    "Its subgroup, 9 standard errors apart": Study((2, 3, 3), 400, 2, is_subgroup=True),
}


def confounded(random, cards, rows):
    """Return confounders and a treatment, with the score through which they act."""
    frame = pd.DataFrame(
        {f"z{k}": random.integers(card, size=rows) for k, card in enumerate(cards)}
    )
    frame["x"] = random.normal(size=rows)
    score = 0.5 * frame["x"] + sum(
        random.normal(0, 0.5, card)[frame[f"z{k}"]] for k, card in enumerate(cards)
    )
    return frame.assign(t=1 * (random.random(rows) < expit(score - score.mean()))), score


def graph_of(frame, kind):
    confounders = [c for c in frame if c not in "ty"]
    edges = [(c, v) for c in confounders for v in "ty"] + [("t", "y")]
    return bp.Structure(edges, kinds={"x": Gaussian(), "t": Logistic(), "y": kind})


def mean_trial(random, study):
    frame, score = confounded(random, study.cards, study.rows)
    effects = 1 + study.modifier * (frame["z0"] == 0)
    sds = np.exp(random.normal(0, study.spread, study.cards[0]))[frame["z0"]]
    frame["y"] = 2 * score + effects * frame["t"] + random.normal(0, sds)
    chosen = (frame["z0"] == 0) | (not study.is_subgroup)
    for column in ("x", "z1") if study.gaps else ():
        frame[column] = frame[column].mask(random.random(study.rows) < study.gaps)
    model = bp.fit(graph_of(frame, Gaussian()), frame)
    _, found, lower, upper = bp.effect(model, "y", "t", data=frame[chosen]).loc[1]
    terms = [f"C(z{k})" for k in range(len(study.cards))] + ["t:z0"] * study.is_subgroup
    peer = smf.ols("y ~ t + x + " + " + ".join(terms), frame).fit()
    truth, width = effects[chosen].mean(), np.ptp(peer.conf_int().loc["t"])
    return lower <= truth <= upper, (upper - lower) / width, 3.92 * (found - truth) / width


def mean_row(name, study):
    random = np.random.default_rng(0)
    inside, width, bias = np.mean([mean_trial(random, study) for _ in range(TRIALS)], axis=0)
    return [name, study.rows, f"{inside:.3f}", f"{width:.2f}", f"{bias:+.2f}"]


def risk_trial(random, rows, risk, kind):
    """Return whether each scale's interval holds the effect on the treated, and if any warned."""
    frame, score = confounded(random, (3, 2, 2), rows)
    untreated, treated = (expit(logit(risk) + score - score.mean() + 0.5 * t) for t in (0, 1))
    frame["y"] = pd.Categorical(
        1 * (random.random(rows) < np.where(frame["t"], treated, untreated)), [0, 1]
    )
    model, chosen = bp.fit(graph_of(frame, kind), frame), frame["t"] == 1
    p, q = untreated[chosen].mean(), treated[chosen].mean()
    truths = {"difference": q - p, "ratio": q / p, "odds_ratio": q / p * (1 - p) / (1 - q)}
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        found = {
            x: bp.effect(model, "y", "t", data=frame[chosen], scale=x).loc[(1, 1)] for x in truths
        }
    return *(found[x]["lower"] <= truths[x] <= found[x]["upper"] for x in truths), bool(heard)


def risk_row(kind, setting):
    random, (rows, risk) = np.random.default_rng(0), setting
    *inside, warned = np.mean([risk_trial(random, rows, risk, kind) for _ in range(TRIALS)], axis=0)
    return [
        kind.terms or "none",
        f"{rows:,}",
        f"{risk:.0%}",
        *(f"{x:.3f}" for x in inside),
        f"{warned:.0%}",
    ]


def adjusted():
    header = ["Study", "Rows", "Coverage", "Width over least squares'", "Bias"]
    table("A Gaussian outcome with no terms", header, itertools.starmap(mean_row, STUDIES.items()))
    kinds, settings = (
        (Logistic(terms="additive"), Logistic()),
        [(100, 0.3), (1000, 0.3), (1000, 0.01)],
    )
    header = ["Terms", "Rows", "Risk", "Difference", "Ratio", "Odds ratio", "Warned"]
    rows = itertools.starmap(risk_row, itertools.product(kinds, settings))
    table("A logistic outcome: the effect on the treated", header, rows)


def many_parents(random, cards, numbers, rows=2000):
    frame = pd.DataFrame(
        {f"z{k}": random.integers(card, size=rows) for k, card in enumerate(cards)}
    )
    frame = frame.join(pd.DataFrame(random.normal(size=(rows, numbers))).add_prefix("x"))
    logits = (frame - frame.mean()) @ random.normal(0, 0.6, frame.shape[1]) - 1
    kinds = dict.fromkeys(frame.columns[len(cards) :], Gaussian()) | {"y": Logistic()}
    graph = bp.Structure([(c, "y") for c in frame], kinds=kinds)
    return bp.fit(graph, frame.assign(y=1 * (random.random(rows) < expit(logits))))


def simulated_risk(model):
    """Average P(y | parents) over four million cases, for a standard error of about 0.0001."""
    blocks = (bp.sample(model, 500_000, seed=seed) for seed in range(8))
    return np.mean([bp.predict_proba(model, cases, "y")[1].mean() for cases in blocks])


def questions(name, model):
    seconds, answer = timed(partial(bp.query, model, "y"))
    yield [f"`query`, {name}", duration(seconds), f"{abs(answer[1] - simulated_risk(model)):.0e}"]
    seconds, answer = timed(partial(bp.effect, model, "y", "z0"))
    want = np.diff([simulated_risk(bp.do(model, {"z0": state})) for state in (0, 1)])[0]
    error = abs(answer.loc[(1, 1), "difference"] - want)
    yield [f"`effect` with its interval, {name}", duration(seconds), f"{error:.0e}"]


def ten_states(random, rows=2000):
    x = pd.DataFrame(random.normal(size=(rows, 10))).add_prefix("x")
    cumulative = softmax(x @ random.normal(0, 0.7, (10, 10)), axis=1).cumsum(1)
    frame = x.mask(random.random(x.shape) < 0.2).assign(
        y=(random.random((rows, 1)) > np.asarray(cumulative)).sum(1)
    )
    graph = bp.Structure(
        [(c, "y") for c in x], kinds=dict.fromkeys(x, Gaussian()) | {"y": Logistic()}
    )
    seconds, _ = timed(partial(bp.fit, graph, frame, em=bp.EMOptions(max_iter=2)), 3)
    whole, rough = timed(partial(bp.fit, graph, frame), 1, warm=False)
    with mock.patch.object(solver, "_MANY_APPROXIMATE_ROWS", np.inf):
        fine = bp.fit(graph, frame, em=bp.EMOptions(start=rough))
    errors = (bp.predict_proba(rough, x, "y") - bp.predict_proba(fine, x, "y")).abs().to_numpy()
    yield ["Two EM passes: ten states, ten numbers, 20% gaps, 2,000 rows", duration(seconds), ""]
    error = f"{errors.mean():.0e} on average, {errors.max():.0e} at most"
    yield [f"The whole fit, in {rough.report.iterations} passes", duration(whole), error]


def information(random, rows=2000):
    x = random.normal(size=rows)
    y = 1 * (random.random(rows) < expit(2 * x))
    kinds = {"x": Gaussian(), "y": Logistic(), "z": Gaussian()}
    frame = {"x": x, "y": y, "z": x + y + random.normal(size=rows)}
    model = bp.fit(bp.Structure("[x][y|x][z|x:y]", kinds=kinds), frame)
    seconds, answer = timed(partial(bp.value_of_information, model, "x"), 3)
    grid = np.linspace(-9, 9, 361)
    cells = pd.DataFrame(itertools.product(grid, grid), columns=["x", "z"])
    p = np.exp(bp.log_likelihood(model, cells)).reshape(len(grid), -1)
    p /= p.sum()
    want = (p * np.log(p / np.outer(p.sum(1), p.sum(0)))).sum()
    return [
        "`value_of_information`, three nodes",
        duration(seconds),
        f"{abs(answer['z'] - want):.0e}",
    ]


def wide():
    random = np.random.default_rng(0)
    rows = itertools.chain(
        questions("ten mixed parents", many_parents(random, (3,) * 5, 5)),
        questions("thirty binary parents", many_parents(random, (2,) * 30, 0)),
        ten_states(random),
        [information(random)],
    )
    table("A logistic node with unobserved parents", ["Job", "We take", "Error"], rows)
