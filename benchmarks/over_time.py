"""EM for a hidden Markov model with 8 hidden states and 12 symbols."""

from functools import partial

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import bnlearn_params as bp
from benchmarks.peers import agree
from benchmarks.tools import Comparison, comparison, in_turns
from tests.time.test_inference import hmm, long

FEW, MANY = 5, 45


def row(sequences, steps):
    start = hmm(1, 8, 12)
    data = bp.sample(hmm(0, 8, 12), sequences, steps=steps, seed=0).drop(columns="h")
    symbols = data[["o"]].astype(int).to_numpy()

    def ours(iterations):
        options = bp.EMOptions(start=start, max_iter=iterations, tol=0, accelerate=False)
        return bp.fit(start, long(data), method="mle", hidden=["h"], em=options)

    def theirs(iterations):
        model = CategoricalHMM(
            8, n_iter=iterations, tol=-np.inf, init_params="", implementation="scaling"
        )
        model.startprob_, model.transmat_, model.emissionprob_ = (
            x.values.copy() for x in (start.initial.cpt("h"), start.cpt("h"), start.cpt("o"))
        )
        return model.fit(symbols, [steps] * sequences)

    agree(ours(MANY).cpt("h").values, theirs(MANY).transmat_, 1e-8)
    runs = (partial(fit, iterations) for fit in (ours, theirs) for iterations in (FEW, MANY))
    [our_time], [their_time] = np.diff(in_turns(*runs, rounds=4).reshape(2, 2)) / (MANY - FEW)
    job = f"Hidden Markov model, {sequences:,} × {steps:,} steps"
    return Comparison(job, our_time, "hmmlearn", their_time)


def time():
    comparison("One EM iteration", (row(*size) for size in ((200, 500), (1, 100_000))))
