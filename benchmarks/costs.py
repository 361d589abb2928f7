"""Jobs that have no peer, each beside a job of our own that it should be near."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bnlearn_params as bp
from benchmarks.peers import BDEU
from benchmarks.tools import duration, number, table, timed
from tests.nodes.test_constraints import counts_for
from tests.nodes.test_noisy_max import noisy_or
from tests.oracle import blanked
from tests.standard import standard


def judging():
    alarm = standard("alarm")
    seen = {"BP": "LOW", "CVP": "HIGH", "HRBP": "HIGH", "SAO2": "LOW", "PRESS": "HIGH"}
    model = bp.fit(alarm, bp.sample(alarm, 2000, seed=0))
    for name, job in {
        "explain": lambda: bp.explain(model, "HYPOVOLEMIA", seen),
        "value_of_information": lambda: bp.value_of_information(model, "HYPOVOLEMIA", seen),
        "sensitivity": lambda: bp.sensitivity(model, "HYPOVOLEMIA", "TRUE", seen),
    }.items():
        yield f"`{name}` on alarm", job, "`marginals`", lambda: bp.marginals(model, seen)


def knowledge():
    truth, strengths = noisy_or(100)
    complete = bp.sample(truth, 60_000, seed=0)
    data = blanked(complete, 0.05)
    links = bp.fit(truth, data).cpd("y").parameters["links"]
    assert np.abs([link[1, 1] for link in links.values()] - strengths).max() < 0.1
    yield (
        "Fit noisy-OR: 100 parents, 60,000 rows, 5% gaps",
        lambda: bp.fit(truth, data),
        "`log_likelihood`",
        lambda: bp.log_likelihood(truth, data),
    )
    wide, narrow = noisy_or(1000)[0], truth
    yield (
        "Query noisy-OR, 1,000 parents",
        lambda: bp.query(wide, "c0", {"y": "yes"}),
        "100 parents",
        lambda: bp.query(narrow, "c0", {"y": "yes"}),
    )
    counts = counts_for(np.random.default_rng(0).poisson(3, (10, 10, 10, 3)))
    rules = [
        *(bp.constraints.Monotone("y", v) for v in "abc"),
        bp.constraints.Between("y", 1, 0.1, 0.4),
    ]
    yield (
        "Constrain a table of 1,000 rows",
        lambda: bp.fit(counts, counts, constraints=rules),
        "no constraints",
        lambda: bp.fit(counts, counts),
    )


def wide_data(folder):
    jobs = []
    for columns in (16_000, 4000):
        data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(20, columns))).add_prefix(
            "x"
        )
        data.to_csv(path := Path(folder, f"{columns}.csv"), index=False)
        graph = bp.Structure([], nodes=data.columns)
        jobs.append(lambda graph=graph, path=path: bp.count(graph, path))
    yield "Count a CSV of 16,000 columns", jobs[0], "4,000 columns", jobs[1]
    model, gappy = bp.fit(graph, data, prior=BDEU), blanked(data.astype("category"))
    yield (
        "`impute`, 20 rows of 4,000 columns",
        lambda: bp.impute(model, gappy),
        "copying the frame",
        gappy.copy,
    )
    asia = standard("asia")
    rows = bp.sample(asia, 100, seed=0)
    heavy, light = (
        lambda w=w: bp.cross_validate(asia, rows, BDEU, weights=np.full(100, w))
        for w in (190_000, 1)
    )
    yield "`cross_validate`, 100 rows that weigh 190,000", heavy, "that weigh 1", light


def special_shapes():
    def star(parents):
        data = pd.DataFrame(
            np.random.default_rng(0).integers(2, size=(10_000, parents + 1))
        ).astype("category")
        model = bp.fit([(v, 0) for v in range(1, parents + 1)], data, prior=BDEU)
        return lambda: bp.predict_proba(model, data, 0)

    def chain(nodes, states, rows):
        data = blanked(
            pd.DataFrame(np.random.default_rng(0).integers(states, size=(rows, nodes))).astype(
                "category"
            ),
            0.1,
        )
        graph = bp.Structure(
            [(v, v + 1) for v in range(nodes - 1)],
            states=dict.fromkeys(range(nodes), range(states)),
        )
        model = bp.fit(graph, data, prior=BDEU, missing="available")
        return lambda: bp.fit(graph, data, prior=BDEU, em=bp.EMOptions(start=model, max_iter=1))

    yield "`predict_proba`, 16 observed parents", star(16), "8 parents", star(8)
    yield (
        "An EM step on a chain of 2,000 nodes",
        chain(2000, 2, 200),
        "1,000 nodes",
        chain(1000, 2, 200),
    )
    yield (
        "An EM step on four nodes of 1,000 states",
        chain(4, 1000, 1000),
        "100 states",
        chain(4, 100, 1000),
    )


def costs():
    def row(name, job, other_name, other):
        ours, theirs = timed(job, 2)[0], timed(other, 2)[0]
        return [name, duration(ours), other_name, duration(theirs), f"{number(ours / theirs)}×"]

    with tempfile.TemporaryDirectory() as folder:
        groups = judging(), knowledge(), wide_data(folder), special_shapes()
        table(
            "Costs",
            ["Job", "Time", "Beside", "Its time", "Ratio"],
            (row(*job) for group in groups for job in group),
        )
