"""Single queries on the 24 standard networks. Each has its own target and evidence nodes."""

import pickle

import numpy as np
import pyagrum

import bnlearn_params as bp
from benchmarks.peers import agree
from benchmarks.tools import duration, geometric_mean, number, ratio, table, timed, versus
from tests.standard import NAMES, standard, to_pyagrum

SHARES = 0, 0.2, 0.7


def questions(network, share, count):
    random = np.random.default_rng(0)
    for case in bp.sample(network, count, seed=0).to_dict("records"):
        target, *rest = random.permutation(network.nodes).tolist()
        yield target, {v: case[v] for v in rest[: round(share * len(rest))]}


def our_time(network, asked):
    """Each round has its own copy of the network, so that no plan is left from the last."""
    copies = [pickle.loads(pickle.dumps(network)) for _ in range(4)]
    for copy in copies:
        bp.query(copy, network.nodes[0], {network.nodes[0]: set(network.states(network.nodes[0]))})

    def ask():
        copy = copies.pop()
        return [bp.query(copy, *question) for question in asked]

    return timed(ask, 3)


def their_time(network, asked):
    """Return the time and answers of pyAgrum's fastest set-up. A round reuses one engine."""
    model = to_pyagrum(network)
    numbered = [(t, {v: network.states(v).index(s) for v, s in e.items()}) for t, e in asked]

    def ask(engine):
        for target, evidence in numbered:
            engine.setTargets({target})
            engine.setEvidence(evidence)
            yield engine.posterior(target).tolist()

    results = []
    for kind, threads in (
        (pyagrum.LazyPropagation, 1),
        (pyagrum.LazyPropagation, 2),
        (pyagrum.VariableElimination, 1),
    ):
        for _ in range(3):
            engine = kind(model)
            engine.setNumberOfThreads(threads)
            results.append(timed(lambda engine=engine: list(ask(engine)), 1, warm=False))
    return min(results)


def changing_evidence_row():
    alarm = standard("alarm")
    asked = list(questions(alarm, 0.8, 300))
    (ours, answers), (theirs, others) = our_time(alarm, asked), their_time(alarm, asked)
    agree(np.concatenate(answers), np.concatenate(others))
    return versus(
        "One query on alarm, a new 80% observed each time",
        ours / len(asked),
        "pyAgrum",
        theirs / len(asked),
    )


def query():
    ratios = {}

    def row(name):
        network, cells = standard(name), []
        for share in SHARES:
            asked = list(questions(network, share, 20 if len(network.nodes) < 100 else 6))
            (ours, answers), (theirs, others) = our_time(network, asked), their_time(network, asked)
            agree(np.concatenate(answers), np.concatenate(others))
            ratios[name, share] = theirs / ours
            cells.append(f"{duration(ours / len(asked))}, {ratio(theirs, ours)}")
        return [name, *cells]

    header = ["Network", *(f"{share:.0%} observed" for share in SHARES)]
    table("One query: our time, and the ratio to pyAgrum", header, map(row, NAMES))
    least = min(ratios, key=ratios.get)
    print(f"\nGeometric mean {number(geometric_mean(list(ratios.values())))}×; ", end="")
    print(f"lowest {number(ratios[least])}×, on {least[0]} with {least[1]:.0%} observed.")
