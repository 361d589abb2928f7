"""Single queries on the 24 standard networks. Each has its own target and evidence nodes."""

import pickle

import numpy as np
import pyagrum

import bnlearn_params as bp
from benchmarks.peers import agree
from benchmarks.tools import (
    Comparison,
    comparison,
    duration,
    geometric_mean,
    ratio,
    table,
    timed,
)
from tests.standard import NAMES, standard, to_pyagrum

SHARES = 0, 0.2, 0.7
SET_UPS = (
    (pyagrum.LazyPropagation, 1),
    (pyagrum.LazyPropagation, 2),
    (pyagrum.VariableElimination, 1),
)


def questions(network, share, count):
    random = np.random.default_rng(0)
    for case in bp.sample(network, count, seed=0).to_dict("records"):
        target, *rest = random.permutation(network.nodes).tolist()
        yield target, {v: case[v] for v in rest[: round(share * len(rest))]}


def our_round(network, asked):
    """Each round has its own copy of the network, so that no plan is left from the last."""
    copy, first = pickle.loads(pickle.dumps(network)), network.nodes[0]
    bp.query(copy, first, {first: set(network.states(first))})
    return timed(lambda: [bp.query(copy, *question) for question in asked], 1, warm=False)


def their_round(engine, numbered):
    def ask():
        for target, evidence in numbered:
            engine.setTargets({target})
            engine.setEvidence(evidence)
            yield engine.posterior(target).tolist()

    return timed(lambda: list(ask()), 1, warm=False)


def race(network, asked):
    """Return our best time, and that of pyAgrum's fastest set-up. The rounds take turns."""
    model, ours, theirs = to_pyagrum(network), [], []
    numbered = [(t, {v: network.states(v).index(s) for v, s in e.items()}) for t, e in asked]
    for kind, threads in SET_UPS * 3:
        engine = kind(model)
        engine.setNumberOfThreads(threads)
        our_time, answers = our_round(network, asked)
        their_time, others = their_round(engine, numbered)
        agree(np.concatenate(answers), np.concatenate(others))
        ours.append(our_time)
        theirs.append(their_time)
    return min(ours), min(theirs)


def changing_evidence_row():
    alarm = standard("alarm")
    asked = list(questions(alarm, 0.8, 300))
    ours, theirs = race(alarm, asked)
    return Comparison(
        "One query on alarm, a new 80% observed each time",
        ours / len(asked),
        "pyAgrum",
        theirs / len(asked),
    )


def case_times(name):
    """Yield our time and pyAgrum's for one query, at each share of observed nodes."""
    network = standard(name)
    for share in SHARES:
        asked = list(questions(network, share, 20 if len(network.nodes) < 100 else 6))
        yield np.array(race(network, asked)) / len(asked)


def summary_rows(times):
    cases = {
        f"{name} with {share:.0%} observed": pair
        for name, pairs in times.items()
        for share, pair in zip(SHARES, pairs, strict=True)
    }
    worst = min(cases, key=lambda case: cases[case][1] / cases[case][0])
    ours, theirs = map(geometric_mean, zip(*cases.values(), strict=True))
    yield Comparison(f"One query, geometric mean of {len(cases)} cases", ours, "pyAgrum", theirs)
    yield Comparison(
        f"One query, the worst case: {worst}", cases[worst][0], "pyAgrum", cases[worst][1]
    )
    yield changing_evidence_row()


def all_times():
    return {name: list(case_times(name)) for name in NAMES}


def query():
    times = all_times()
    comparison("Queries", summary_rows(times))
    rows = (
        [name, *(f"{duration(ours)}, {ratio(theirs, ours)}" for ours, theirs in pairs)]
        for name, pairs in times.items()
    )
    header = ["Network", *(f"{share:.0%} observed" for share in SHARES)]
    table("One query: our time, and the ratio to pyAgrum", header, rows)
