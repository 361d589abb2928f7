"""The figures that matter most, each beside the time of a first call."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import bnlearn_params as bp
from benchmarks import complete_data, gaps, numbers, over_time, queries
from benchmarks.peers import BDEU
from benchmarks.tools import duration, in_new_process, table, timed
from tests.oracle import blanked
from tests.standard import standard
from tests.time.test_inference import hmm, long

FIRST_CALL = """
import pickle, time, bnlearn_params as bp
verb, arguments, keywords = pickle.load(open({path!r}, "rb"))
{preparation}
start = time.perf_counter()
getattr(bp, verb)(*arguments, **keywords)
result = time.perf_counter() - start
"""


def ten_iterations(start):
    return bp.EMOptions(start=start, max_iter=10, tol=0, accelerate=False)


def fastest(comparisons):
    """Return the comparison with the fastest peer that is installed."""
    return min(comparisons, key=lambda found: found.theirs or np.inf)


def jobs():
    """Yield each job's name, its call as (verb, arguments, keywords), and its comparison."""
    alarm = standard("alarm")
    rows = bp.sample(alarm, 1_000_000, seed=0)
    call = "fit", (alarm, rows), {"prior": BDEU}
    fits = complete_data.fit_rows("alarm", len(rows), with_variants=False)
    yield "Fit 1,000,000 Alarm rows with BDeu", call, fastest(fits)

    call = "log_likelihood", (alarm, rows), {}
    yield "Score 1,000,000 Alarm rows", call, complete_data.scoring_rows()[0]

    gappy = blanked(rows[:100_000], 0.2)
    call = "fit", (alarm, gappy), {"prior": gaps.K2, "em": ten_iterations(alarm)}
    yield "Ten EM iterations, 100,000 Alarm rows with 20% gaps", call, gaps.em_row("alarm", 100_000)

    call = "predict_proba", (alarm, gappy, "HYPOVOLEMIA"), {}
    yield "Predict a column of those rows", call, gaps.predict_row()

    [(target, evidence)] = queries.questions(alarm, 0.8, 1)
    yield (
        "One query on Alarm",
        ("query", (alarm, target, evidence), {}),
        queries.changing_evidence_row(),
    )

    truth = numbers.gaussian_network()
    call = "fit", (truth, bp.sample(truth, 1_000_000, seed=0)), {"method": "mle"}
    yield "Fit 1,000,000 Gaussian rows", call, numbers.complete_row(truth)

    start, steps = hmm(1, 8, 12), bp.sample(hmm(0, 8, 12), 200, steps=500, seed=0).drop(columns="h")
    call = (
        "fit",
        (start, long(steps)),
        {"method": "mle", "hidden": ["h"], "em": ten_iterations(start)},
    )
    yield "Ten EM iterations, a hidden Markov model of 100,000 steps", call, over_time.row(200, 500)


def first_call(path, cache, preparation=""):
    script = FIRST_CALL.format(path=str(path), preparation=preparation)
    return duration(in_new_process(script, NUMBA_CACHE_DIR=str(cache))[2])


def rows(folder):
    path = folder / "call.pickle"
    for number, (name, call, found) in enumerate(jobs()):
        verb, arguments, keywords = call
        warm, _ = timed(partial(getattr(bp, verb), *arguments, **keywords))
        path.write_bytes(pickle.dumps(call))
        fresh = first_call(path, folder / f"empty {number}")
        compiled = first_call(path, folder / "compiled", "bp.compile_kernels()")
        yield [name, duration(warm), found.peer, found.ratio, fresh, compiled]


def compiling(cache):
    script = "import bnlearn_params as bp; bp.compile_kernels()"
    for state in "On a fresh install", "In any later process":
        yield [state, duration(in_new_process(script, NUMBA_CACHE_DIR=str(cache))[0])]


def headline():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table(
            "`compile_kernels`", ["When", "Time, with the import"], compiling(folder / "compiled")
        )
        first = ["First call, fresh install", "First call after `compile_kernels`"]
        table("Headline", ["Job", "Warm", "Fastest peer", "We are faster by", *first], rows(folder))
