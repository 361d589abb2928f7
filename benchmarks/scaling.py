"""The gain from a second thread, and growth at ten times the rows, nodes or file size."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import bnlearn_params as bp
from benchmarks.peers import BDEU
from benchmarks.tools import duration, in_new_process, in_turns, table, timed
from tests.oracle import blanked
from tests.standard import standard

STEPS = bp.EMOptions(max_iter=3, tol=0, accelerate=False)
LOAD = """
import time, bnlearn_params as bp
bp.example("asia")
start = time.perf_counter()
bp.load({!r})
result = time.perf_counter() - start
"""


def ladder(nodes):
    """Three-state nodes, each with the two before it as parents."""
    names = [f"x{i}" for i in range(nodes)]
    edges = [(names[j], names[i]) for i in range(nodes) for j in range(max(i - 2, 0), i)]
    structure = bp.Structure(edges, states=dict.fromkeys(names, tuple("abc")))
    random = np.random.default_rng(0)
    return bp.Network(
        structure, {v: random.dirichlet([0.2] * 3, [3] * len(structure.parents(v))) for v in names}
    )


def jobs(network, rows):
    data = bp.sample(network, rows, seed=0)
    gappy = blanked(data, 0.2)
    return {
        "`fit`": partial(bp.fit, network, data, prior=BDEU),
        "`fit`, weights": partial(bp.fit, network, data, prior=BDEU, weights=np.ones(rows)),
        "`log_likelihood`": partial(bp.log_likelihood, network, data),
        "`sample`": partial(bp.sample, network, rows),
        "`fit`, gaps, 3 iterations": partial(bp.fit, network, gappy, prior=BDEU, em=STEPS),
        "`predict_proba`, gaps": partial(bp.predict_proba, network, gappy, network.nodes[5]),
    }


def cost(job):
    seconds, _ = timed(job, 3)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{duration(seconds)}, {peak / 1e6:.1f} MB"


def second_thread(job):
    def on(threads):
        bp.settings.threads = threads
        job()
        bp.settings.threads = None

    alone, together = in_turns(partial(on, 1), partial(on, 2))
    return f"{alone / together:.2f}×"


def load_row(extension, folder):
    """A load has its own process, as the garbage collector slows with all else that is in one."""
    cells = [extension]
    for nodes in (2000, 20_000):
        path = Path(folder, f"network{extension}")
        bp.save(ladder(nodes), path)
        seconds = min(in_new_process(LOAD.format(str(path)))[2] for _ in range(3))
        cells.append(f"{path.stat().st_size / 1e6:.1f} MB, {duration(seconds)}")
    return cells


def scaling():
    alarm = standard("alarm")
    columns = {
        "alarm, 100,000 rows": jobs(alarm, 100_000),
        "alarm, 1,000,000 rows": jobs(alarm, 1_000_000),
        "50 nodes, 20,000 rows": jobs(ladder(50), 20_000),
        "500 nodes, 20,000 rows": jobs(ladder(500), 20_000),
    }
    large = columns["alarm, 1,000,000 rows"]
    rows = (
        [name, *(cost(column[name]) for column in columns.values()), second_thread(large[name])]
        for name in large
    )
    table("Time and peak allocation, result included", ["Job", *columns, "Second thread"], rows)
    with tempfile.TemporaryDirectory() as folder:
        rows = (
            load_row(extension, folder) for extension in (".bif", ".net", ".xml", ".xdsl", ".json")
        )
        table("Loading ten times the file", ["Format", "2,000 nodes", "20,000 nodes"], rows)
