"""Fitting, scoring and sampling complete rows."""

import tempfile
from pathlib import Path

import numpy as np

import bnlearn_params as bp
from benchmarks.peers import BDEU, agree, flat, pgmpy_fit, pyagrum_fit
from benchmarks.tools import Comparison, comparison, run_r, timed
from bnlearn_params.cli.writing import write_table
from tests.standard import standard


def files_for_r(network, data, folder):
    """Write the network with our writer, and the data as codes, which R reads quickly."""
    paths = Path(folder, "network.bif"), Path(folder, "cases.bin")
    bp.save(network, paths[0])
    np.array([data[v].cat.codes for v in network.nodes], np.int8).tofile(paths[1])
    return paths


def fit_rows(name, rows, with_variants=True):
    network = standard(name)
    data, job = bp.sample(network, rows, seed=0), f"Fit {name}, {rows:,} rows"
    ours, model = timed(lambda: bp.fit(network, data, prior=BDEU), 20)
    with tempfile.TemporaryDirectory() as folder:
        r, csv = run_r("fit", *files_for_r(network, data, folder)), Path(folder, "cases.csv")
        write_table(iter([data]), csv, as_json=False, guard=False)
        peers = {
            "R bnlearn": (None, flat(model)) if r is None else (r[0], r[1:]),
            "pyAgrum": pyagrum_fit(network, csv, with_reading=False),
        }
        if rows == 5000:
            peers["pyAgrum, from the frame"] = pyagrum_fit(network, data, with_reading=True)
    peers["pgmpy"] = pgmpy_fit(network, data)
    for peer, (seconds, tables) in peers.items():
        agree(flat(model), tables)
        yield Comparison(job, ours, peer, seconds)
    if rows == 1_000_000 and with_variants:
        for kind in ("str", "object"):
            text = data.astype(kind)
            ours, model = timed(lambda text=text: bp.fit(network, text, prior=BDEU), 2)
            seconds, tables = pgmpy_fit(network, text)
            agree(flat(model), tables)
            yield Comparison(f"{job}, `{kind}` columns", ours, "pgmpy", seconds)


def fit():
    cases = ("asia", 5000), ("alarm", 20_000), ("alarm", 1_000_000), ("link", 100_000)
    comparison("Fitting, BDeu(1)", (row for case in cases for row in fit_rows(*case)))


def scoring_rows():
    alarm, rows = standard("alarm"), 1_000_000
    sampling, data = timed(lambda: bp.sample(alarm, rows, seed=0), 10)
    scoring, logs = timed(lambda: bp.log_likelihood(alarm, data), 20)
    with tempfile.TemporaryDirectory() as folder:
        bif, codes = files_for_r(alarm, data, folder)
        scored, sampled = run_r("score", bif, codes), run_r("sample", bif, rows)
    if scored is not None:
        agree(logs, scored[1:])
        shares = [data[v].value_counts(normalize=True, sort=False) for v in alarm.nodes]
        agree(np.concatenate(shares), sampled[1:], 0.004)
    jobs = ("Log-likelihood of", scoring, scored), ("Sample", sampling, sampled)
    return [
        Comparison(f"{job} {rows:,} alarm rows", ours, "R bnlearn", None if r is None else r[0])
        for job, ours, r in jobs
    ]


def score_and_sample():
    comparison("Scoring and sampling", scoring_rows())
