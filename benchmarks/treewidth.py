"""EM on large networks with scattered gaps."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

import bnlearn_params as bp
from benchmarks.gaps import our_steps, per_iteration
from benchmarks.peers import agree, flat
from benchmarks.scaling import cost, ladder
from benchmarks.tools import duration, in_new_process, number, ratio, table, timed
from tests.oracle import blanked
from tests.standard import NAMES, standard

GRID = """
import time, bnlearn_params as bp
from tests.engines.test_pieces import grid
from tests.oracle import blanked
truth = grid(40)
data = blanked(bp.sample(truth, 4000, seed=0), 0.2)
start = time.perf_counter()
report = bp.fit(truth, data).report
assert report.converged and not report.approximate_rows
result = time.perf_counter() - start, report.iterations
"""
PYAGRUM = """
import resource, signal, bnlearn_params as bp
from benchmarks.gaps import their_steps
from benchmarks.peers import flat_pyagrum
start = bp.load({start!r})
resource.setrlimit(resource.RLIMIT_AS, (8 * 2**30, 8 * 2**30))
signal.alarm({patience})
seconds, steps, model = their_steps(start, {path!r}, 1, 1)
result = seconds, steps, flat_pyagrum(model, start).tolist()
"""
PATIENCE, THEIR_ROWS = 8, 20


def halfway(network):
    """Return a start that has no zeros."""
    return bp.Network(
        network,
        {v: (network.cpt(v).values + 1 / len(network.states(v))) / 2 for v in network.nodes},
    )


def pass_row(name):
    network = standard(name)
    complete = bp.sample(network, 10_000, seed=0)
    scoring, _ = timed(lambda: bp.log_likelihood(network, complete))
    one_pass = per_iteration(halfway(network), blanked(complete, 0.1), 1, 7) * len(complete)
    return [name, duration(one_pass), duration(scoring), f"{number(one_pass / scoring)}×"]


def growth_row(nodes, rows):
    network = ladder(nodes)
    data = blanked(bp.sample(network, rows, seed=0), 0.1)
    return [f"{nodes:,} nodes, {rows:,} rows", cost(lambda: our_steps(network, data, 3))]


def treewidth():
    header = ["Network", "One pass", "`log_likelihood` of complete rows", "Ratio"]
    table("EM at 10% gaps and 10,000 rows", header, map(pass_row, ("link", "munin1", "barley")))
    sizes = (200, 2000), (200, 20_000), (2000, 2000)
    table(
        "Three iterations on a ladder with 10% gaps",
        ["Size", "Time and peak allocation"],
        (growth_row(*x) for x in sizes),
    )
    in_new_process(GRID)  # so that the timed process finds its kernels compiled
    _, peak, (seconds, passes) = in_new_process(GRID)
    print(
        f"\nA 40×40 grid, 4,000 rows, 20% gaps: exact EM converges in {passes} passes, "
        f"{duration(seconds)} and {peak:,.0f} MB."
    )


def network_row(name):
    start = halfway(standard(name))
    data = blanked(bp.sample(standard(name), 2000, seed=0), 0.1)
    ours = per_iteration(start, data, 1, 5)
    with tempfile.TemporaryDirectory() as folder:
        paths = {"start": str(Path(folder, "start.json")), "path": str(Path(folder, "cases.csv"))}
        bp.save(start, paths["start"])
        data[:THEIR_ROWS].to_csv(paths["path"], index=False, na_rep="?")
        try:
            _, _, (seconds, steps, tables) = in_new_process(
                PYAGRUM.format(patience=PATIENCE, **paths)
            )
        except subprocess.CalledProcessError:
            return [name, duration(ours), f"no answer in {PATIENCE} s and 8 GB", ""]
    if np.allclose(tables, flat(start)):
        return [name, duration(ours), "gives its start back", ""]
    agree(flat(our_steps(start, data[:THEIR_ROWS], steps)), np.array(tables), 1e-6)
    theirs = seconds / (steps + 1) / THEIR_ROWS
    return [name, duration(ours), duration(theirs), ratio(theirs, ours)]


def networks():
    table(
        "One EM iteration at 10% gaps, per row",
        ["Network", "We take", "pyAgrum takes", "Ratio"],
        map(network_row, NAMES),
    )
