"""Continuous columns: Gaussian networks, and bins."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bnlearn_params as bp
from benchmarks.peers import agree
from benchmarks.tools import Comparison, comparison, in_turns, run_r, timed
from tests import mixed
from tests.oracle import blanked

MODEL = "[A][B][E][G][C|A:B][D|B][F|A:D:E:G]"
"""The graph of R bnlearn's gaussian.test, here with numbers of our own."""


def gaussian_network():
    graph = bp.Structure(MODEL, kinds=dict.fromkeys("ABCDEFG", bp.kinds.Gaussian()))
    random = np.random.default_rng(0)
    entries = {
        v: {
            "intercept": random.uniform(1, 5),
            "coefficients": {u: random.uniform(1, 2) for u in graph.parents(v)},
            "sd": random.uniform(0.5, 2),
        }
        for v in graph.nodes
    }
    return bp.Network(graph, entries)


def coefficients(model):
    return np.concatenate([mixed.flat(model.cpd(v).parameters)[:-1] for v in model.nodes])


def complete_row(truth):
    import pyarrow as pa
    import pybnesian

    data = bp.sample(truth, 1_000_000, seed=0)
    batch = pa.RecordBatch.from_pandas(data)  # its own format, so that no conversion is timed

    def theirs():
        model = pybnesian.GaussianNetwork(list(truth.nodes), list(truth.structure.edges))
        model.fit(batch)
        return model

    model, other = bp.fit(truth, data, method="mle"), theirs()
    for v in truth.nodes:
        entry, cpd = model.cpd(v).parameters, other.cpd(v)
        agree([entry["intercept"], *map(entry["coefficients"].get, cpd.evidence())], cpd.beta, 1e-8)
    ours, seconds = in_turns(lambda: bp.fit(truth, data, method="mle"), theirs, rounds=3)
    return Comparison("Fit a Gaussian network, 1,000,000 rows", ours, "PyBNesian", seconds)


def gappy_row(truth):
    """Hard EM is biased, so the two agree only roughly."""
    data = blanked(bp.sample(truth, 5000, seed=0), 0.2)
    ours, model = timed(lambda: bp.fit(truth, data, method="mle"))
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "cases.csv"), index=False)
        r = run_r("gaussian", MODEL, path)
    if r is not None:
        agree(coefficients(model), r[1:], 1.0)
    return Comparison(
        "Fit 5,000 rows with 20% gaps, to convergence",
        ours,
        "R bnlearn, `hard-em-g`",
        None if r is None else r[0],
    )


def gaussian():
    truth = gaussian_network()
    comparison(
        "Gaussian networks, by maximum likelihood",
        (row(truth) for row in (complete_row, gappy_row)),
    )


def bins():
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(size=1_000_000)})
    graph = bp.Structure("[x]", states={"x": bp.Bins(4)})
    agree(bp.count(graph, data)["x"], pd.qcut(data["x"], 4).value_counts(sort=False), 0)
    ours, theirs = in_turns(lambda: bp.count(graph, data), lambda: pd.qcut(data["x"], 4))
    comparison(
        "Binning",
        [
            Comparison(
                "Learn four bins of 1,000,000 values, and count them", ours, "`pandas.qcut`", theirs
            )
        ],
    )
