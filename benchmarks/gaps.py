"""EM and prediction with 20% of the cells blank."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pyagrum

import bnlearn_params as bp
from benchmarks.peers import agree, flat, flat_pyagrum, pyagrum_learner
from benchmarks.tools import Comparison, comparison, in_turns, table, timed
from tests.oracle import blanked
from tests.standard import standard, to_pyagrum

K2 = bp.priors.Symmetric(1)


def our_steps(network, data, steps):
    options = bp.EMOptions(start=network, max_iter=steps, tol=0, accelerate=False)
    model = bp.fit(network, data, prior=K2, em=options)
    assert model.report.iterations == steps
    return model


def their_steps(network, path, steps, threads):
    learner = pyagrum_learner(to_pyagrum(network), path, threads)
    learner.useSmoothingPrior(1)
    learner.useEM(1e-12, 0)
    learner.EMsetMaxIter(steps)
    start = to_pyagrum(network)
    seconds, model = timed(lambda: learner.learnParameters(start), 1, warm=False)
    return seconds, learner.EMnbrIterations(), model


def per_iteration(network, data, few=1, many=7):
    """Time two runs and subtract, which leaves out the work that is done once."""
    short, long = in_turns(*(partial(our_steps, network, data, n) for n in (few, many)), rounds=4)
    return (long - short) / (many - few) / len(data)


def em_row(name, rows):
    """pyAgrum's time is linear in the rows, so it gets the first 300 of them."""
    network = standard(name)
    data = blanked(bp.sample(network, rows, seed=0), 0.2)
    halfway = {v: (network.cpt(v).values + 1 / len(network.states(v))) / 2 for v in network.nodes}
    network = bp.Network(network, halfway)  # both start from here
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.csv")
        data[:300].to_csv(path, index=False, na_rep="?")
        (short, few, _), threads = min(
            ((their_steps(network, path, 1, n), n) for n in (1, 2)), key=lambda run: run[0][0]
        )
        long, many, model = their_steps(network, path, 4, threads)
    agree(flat(our_steps(network, data[:300], many)), flat_pyagrum(model, network), 1e-6)
    theirs = (long - short) / (many - few) / 300
    return Comparison(
        f"EM on {name}, {rows:,} rows, per row", per_iteration(network, data), "pyAgrum", theirs
    )


def acceleration_row(name, hidden):
    network = standard(name)
    data = bp.sample(network, 5000, seed=0)
    plain, fast = (
        bp.fit(
            network,
            data,
            prior=K2,
            hidden=hidden,
            em=bp.EMOptions(restarts=1, accelerate=on, tol=1e-11, max_iter=50_000),
        ).report
        for on in (False, True)
    )
    objectives = (f"{report.objective[-1]:,.3f}" for report in (plain, fast))
    return [f"{name}: {', '.join(hidden)}", plain.iterations, fast.iterations, *objectives]


def em():
    cases = ("alarm", 100_000), ("hepar2", 100_000), ("win95pts", 100_000), ("insurance", 10_000)
    comparison("One EM iteration, per row", (em_row(*case) for case in cases))
    problems = ("asia", ["smoke"]), ("alarm", ["HYPOVOLEMIA"]), ("alarm", ["LVEDVOLUME"])
    header = [
        "Hidden node",
        "Plain passes",
        "Accelerated passes",
        "Plain objective",
        "Accelerated objective",
    ]
    table("Acceleration", header, (acceleration_row(*problem) for problem in problems))


def predict_row():
    alarm, target = standard("alarm"), "HYPOVOLEMIA"
    data = blanked(bp.sample(alarm, 100_000, seed=0), 0.2)
    ours, answers = timed(lambda: bp.predict_proba(alarm, data, target))
    records = data.drop(columns=target)[:2000].to_dict("records")
    cases = [{v: state for v, state in row.items() if not pd.isna(state)} for row in records]

    def run(kind):
        engine = kind(to_pyagrum(alarm))
        engine.setNumberOfThreads(1)
        engine.addTarget(target)

        def ask(case):
            engine.setEvidence(case)
            return engine.posterior(target).tolist()

        return timed(lambda: [ask(case) for case in cases], 2)

    theirs, other = min(map(run, (pyagrum.LazyPropagation, pyagrum.VariableElimination)))
    agree(answers[: len(cases)], other)
    job = "`predict_proba`, alarm, 100,000 rows, per row"
    return Comparison(job, ours / len(data), "pyAgrum", theirs / len(cases))


def predict():
    comparison("Prediction", [predict_row()])
