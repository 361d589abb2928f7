"""EM for a hidden Markov model with 8 hidden states and 12 symbols."""

import numpy as np
from hmmlearn.hmm import CategoricalHMM

import bnlearn_params as bp
from benchmarks.peers import agree
from benchmarks.tools import comparison, in_turns, versus
from tests.time.test_inference import hmm, long

ITERATIONS = 30


def row(sequences, steps):
    start = hmm(1, 8, 12)
    data = bp.sample(hmm(0, 8, 12), sequences, steps=steps, seed=0).drop(columns="h")
    symbols = data[["o"]].astype(int).to_numpy()
    options = bp.EMOptions(start=start, max_iter=ITERATIONS, tol=0, accelerate=False)

    def ours():
        return bp.fit(start, long(data), method="mle", hidden=["h"], em=options)

    def theirs():
        model = CategoricalHMM(
            8, n_iter=ITERATIONS, tol=-np.inf, init_params="", implementation="scaling"
        )
        model.startprob_, model.transmat_, model.emissionprob_ = (
            x.values.copy() for x in (start.initial.cpt("h"), start.cpt("h"), start.cpt("o"))
        )
        return model.fit(symbols, [steps] * sequences)

    agree(ours().cpt("h").values, theirs().transmat_, 1e-8)
    times = in_turns(ours, theirs, rounds=4)
    return versus(
        f"Hidden Markov model, {sequences:,} × {steps:,} steps", times[0], "hmmlearn", times[1]
    )


def time():
    comparison(
        f"A whole fit of {ITERATIONS} EM iterations",
        (row(*size) for size in ((200, 500), (1, 100_000))),
    )
