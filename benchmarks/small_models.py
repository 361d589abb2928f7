"""Whole fits of small models with hidden nodes, as a user calls them.

We run with our defaults, and each peer with five starts and a tight tolerance. Our log-likelihood
must be at least the peer's.
"""

import numpy as np
import pandas as pd
from statsmodels.tsa.statespace.sarimax import SARIMAX

import bnlearn_params as bp
from benchmarks.optima import our_parameters, peer_parameters, score
from benchmarks.published import MOST_ITERATIONS, PROBLEMS, STARTS
from benchmarks.tools import Comparison, comparison, in_turns

SAME = 0.01
"""Log-likelihoods that differ by less count as equal."""


def published_row(job, name):
    [problem] = (problem for problem in PROBLEMS if problem.name == name)

    def ours():
        return bp.fit(problem.structure, problem.data, hidden=["h"], method="mle")

    def theirs():
        return problem.fit_peer(0, careful=True)

    our_score = score(problem, our_parameters(problem, ours()))
    assert our_score >= score(problem, peer_parameters(problem, theirs())) - SAME
    times = in_turns(ours, theirs, rounds=3)
    return Comparison(job, times[0], problem.peer, times[1])


def noisy_autoregression(steps=600, gaps=0.7):
    """Return readings, with a noise of sd 0.5, of x(t) = 1 + 0.9 x(t − 1) + a standard normal."""
    random, level = np.random.default_rng(0), np.full(steps, 10.0)
    for t in range(1, steps):
        level[t] = 1 + 0.9 * level[t - 1] + random.normal()
    readings = level + 0.5 * random.normal(size=steps)
    return np.where(random.random(steps) < gaps, np.nan, readings)


def autoregression_row():
    readings = noisy_autoregression()
    graph = bp.Structure("[x|x(t-1)][y|x]", kinds=dict.fromkeys("xy", bp.kinds.Gaussian()))

    def ours():
        data = bp.Sequences(pd.DataFrame({"y": readings}))
        return bp.fit(graph, data, hidden=["x"], method="mle")

    def theirs():
        """Start from its own guess, and from four others around that."""
        model = SARIMAX(readings, order=(1, 0, 0), trend="c", measurement_error=True)
        guess, random = model.untransform_params(model.start_params), np.random.default_rng(0)
        starts = [guess, *(guess * random.lognormal(0, 0.5, (STARTS - 1, len(guess))))]
        # Only the best would need standard errors or smoothed states, so none are found.
        options = {"maxiter": MOST_ITERATIONS, "pgtol": 1e-8, "disp": False, "return_params": True}
        return max(model.loglike(model.fit(x, transformed=False, **options)) for x in starts)

    # Its first step is stationary and ours is free, so we should be a nat or so higher.
    data = bp.Sequences(pd.DataFrame({"y": readings}))
    assert bp.log_likelihood(ours(), data).sum() >= theirs() - SAME
    times = in_turns(ours, theirs, rounds=2)
    return Comparison("A noisy AR(1), 600 steps, 70% gaps", times[0], "statsmodels", times[1])


def rows():
    yield published_row("Three classes on the 13 columns of the wine data", "Wine, diagonal, 3")
    yield published_row("A three-state Gaussian HMM, one series of 2,780", "S&P 500 returns, 3")
    yield autoregression_row()


def small_models():
    comparison("Whole fits of small models, against five starts of the peer", rows())
