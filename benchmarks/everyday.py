"""What the defaults and the common options cost, each beside a plainer job."""

import tempfile
from functools import partial

import numpy as np
import pandas as pd

import bnlearn_params as bp
from benchmarks.complete_data import files_for_r
from benchmarks.peers import BDEU, agree, flat
from benchmarks.scaling import jobs, ladder
from benchmarks.tools import NO_R, duration, in_turns, number, run_r, table, timed
from tests.standard import standard


def row(job, seconds, other, others_seconds):
    times = duration(seconds), other, duration(others_seconds)
    return [job, *times, f"{number(seconds / others_seconds)}×"]


def sparse_table(states):
    """Return the edges and 5,000 random rows of a node with five parents of so many states."""
    codes = np.random.default_rng(0).integers(states, size=(5000, 6))
    return [(v, "y") for v in "abcde"], pd.DataFrame(codes, columns=[*"abcdey"]).eval("y = y % 2")


def against_r(alarm, data):
    job, other = "The default prior on 20,000 Alarm rows", "R bnlearn's BDeu"
    with tempfile.TemporaryDirectory() as folder:
        theirs = run_r("fit", *files_for_r(alarm, data, folder))
    ours, _ = timed(partial(bp.fit, alarm, data), 20)
    if theirs is None:
        return [job, duration(ours), other, NO_R, ""]
    agree(flat(bp.fit(alarm, data, prior=BDEU)), theirs[1:])
    return row(job, ours, other, theirs[0])


def rows():
    alarm = standard("alarm")
    data = bp.sample(alarm, 1_000_000, seed=0)
    yield against_r(alarm, data[:20_000])

    for states in (10, 20):
        fit = partial(bp.fit, *sparse_table(states))
        default, fixed = in_turns(fit, partial(fit, prior=BDEU), rounds=3)
        yield row(f"The default prior, five parents of {states} states", default, "BDeu", fixed)

    fit = partial(bp.fit, alarm, data, prior=BDEU)
    weights = np.random.default_rng(0).exponential(size=len(data))
    weighted, plain = in_turns(partial(fit, weights=weights), fit)
    yield row("A weighted fit of 1,000,000 Alarm rows", weighted, "no weights", plain)

    models = (bp.fit(alarm, data[:20_000], prior=x) for x in (None, bp.priors.Symmetric(1)))
    default, k2 = in_turns(*(partial(bp.update, model, data[-1:]) for model in models))
    yield row("`update` of Alarm by one row, under the default prior", default, "under K2", k2)

    # In turns, the large job would evict the small one from the cache, and so flatter the ratio.
    ladders = (jobs(ladder(nodes), 20_000) for nodes in (500, 50))
    large, small = (timed(own["`fit`, gaps, 3 iterations"])[0] for own in ladders)
    yield row("Three EM iterations on 500 nodes, 20,000 rows, 20% gaps", large, "50 nodes", small)


def everyday():
    table("Everyday calls", ["Job", "Time", "Beside", "Its time", "Times as long"], rows())
