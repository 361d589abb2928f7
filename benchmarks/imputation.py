"""Whether 95% intervals from multiple imputation hold the truth, by Rubin's rules.

Each study blanks cells at random, given what stays observed. The analyst then takes a plain mean,
with its usual t interval, from the completions, from a single imputation, or from complete cases.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import bnlearn_params as bp

TRIALS = 400
"""A coverage near 95% is then known to within ±2%, at two standard errors."""
COMPLETIONS = 20
GAUSSIAN = bp.kinds.Gaussian()


class Study(NamedTuple):
    """`values` takes a frame to one number for each independent case, whose mean is wanted."""

    name: str
    truth: bp.Network
    blank: Callable
    values: Callable
    cases: int = 300
    steps: int | None = None

    def sample(self, cases, random):
        return bp.sample(self.truth, cases, steps=self.steps, seed=random)

    def data(self, frame):
        return bp.Sequences(frame, id="id", time="time") if self.steps else frame


def blank_y(frame, random):
    """Lose about half of y, and more where x is large."""
    x = frame["x"].astype(float)
    return frame.assign(y=frame["y"].mask(random.random(len(x)) < expit((x - x.mean()) / x.std())))


def blank_anywhere(frame, random):
    return frame.mask(random.random(frame.shape) < 0.3)


def drop_out(frame, random):
    """A subject leaves for good after each step, more often if it was a bad one."""
    leaves = pd.Series(random.random(len(frame)) < np.where(frame["y"] == 1, 0.3, 0.05))
    is_gone = leaves.groupby(frame["id"]).cumsum() - leaves > 0
    return frame.assign(y=frame["y"].mask(is_gone))


def column_y(frame):
    return frame["y"].astype(float)


def last_y(frame):
    return column_y(frame[frame["time"] == frame["time"].max()])


def smokes_and_is_breathless(frame):
    pair = frame[["smoke", "dysp"]].dropna()
    return (pair == "yes").all(axis=1).astype(float)


def studies():
    def pair(kinds, x, y):
        states = {v: [0, 1] for v in "xy" if not (v in kinds and kinds[v].is_continuous)}
        return bp.Network(bp.Structure("[x][y|x]", states=states, kinds=kinds), {"x": x, "y": y})

    normal, line = {"intercept": 0, "sd": 1}, {"intercept": 1, "coefficients": {"x": 1}}
    table = pair({}, [0.5, 0.5], [[0.8, 0.2], [0.4, 0.6]])
    gaussian = pair(dict.fromkeys("xy", GAUSSIAN), normal, {**line, "sd": 1})
    curve = {"intercept": -0.5, "coefficients": {"x": 1}}
    logistic = pair({"x": GAUSSIAN, "y": bp.kinds.Logistic()}, normal, curve)
    chain = bp.Network(
        bp.Structure("[y|y(t-1)]", states={"y": [0, 1]}),
        {"y": [[0.85, 0.15], [0.2, 0.8]]},
        initial={"y": [0.7, 0.3]},
    )
    yield Study("a share, table", table, blank_y, column_y)
    yield Study("a mean, Gaussian", gaussian, blank_y, column_y)
    yield Study("a mean, Gaussian, 40 rows", gaussian, blank_y, column_y, cases=40)
    yield Study("a share, logistic", logistic, blank_y, column_y)
    asia = bp.example("asia")
    yield Study("a share, Asia with 30% gaps", asia, blank_anywhere, smokes_and_is_breathless)
    yield Study("a share at step 5, with dropout", chain, drop_out, last_y, cases=200, steps=5)


def plain_interval(values):
    """Return the centre and the half-width of a mean's 95% t interval."""
    values = values.dropna()
    return values.mean(), stats.t.ppf(0.975, len(values) - 1) * values.sem()


def rubin_interval(completions):
    """Return the same by Rubin's rules, with Barnard and Rubin's degrees of freedom.

    T = W + (1 + 1/m) B, where W is the mean variance within the m completions and B is that of
    their estimates. With λ = 1 − W / T, 1 / ν = λ² / (m − 1) + 1 / ((1 − λ) n (n + 1) / (n + 3)),
    where n is the freedom that complete data would have.
    """
    m, n = len(completions), len(completions[0]) - 1
    means, errors = np.array([(values.mean(), values.sem()) for values in completions]).T
    within = np.mean(errors**2)
    total = within + (1 + 1 / m) * means.var(ddof=1)
    missing = 1 - within / total
    freedom = 1 / (missing**2 / (m - 1) + (n + 3) / ((1 - missing) * n * (n + 1)))
    return means.mean(), stats.t.ppf(0.975, freedom) * np.sqrt(total)


def trial(study, random):
    frame = study.blank(study.sample(study.cases, random), random)
    data = study.data(frame)
    model = bp.fit(study.truth.structure, data)
    filled = bp.impute(model, data, draws=COMPLETIONS, seed=random)
    return (
        rubin_interval([study.values(own) for _, own in filled.groupby(level="draw")]),
        plain_interval(study.values(bp.impute(model, data))),
        plain_interval(study.values(frame)),
    )


def imputation_rows(trials=TRIALS):
    """Yield (design, coverage, mean width) of 95% intervals, for each study and each method."""
    methods = f"{COMPLETIONS} imputations", "One imputation", "Complete cases"
    for seed, study in enumerate(studies()):
        random = np.random.default_rng(seed)
        truth = study.values(study.sample(1_000_000, random)).mean()
        centres, radii = np.array([trial(study, random) for _ in range(trials)]).T
        for method, centre, radius in zip(methods, centres, radii, strict=True):
            coverage = np.mean(np.abs(centre - truth) <= radius)
            yield f"{method}: {study.name}", float(coverage), float(2 * radius.mean())
