"""Files larger than memory, and Dask."""

import os
import pickle
import signal
import tempfile
import threading
from functools import partial
from pathlib import Path

import numpy as np
from pyarrow import csv

import bnlearn_params as bp
from benchmarks.peers import BDEU, agree, flat, pyagrum_fit
from benchmarks.tools import (
    Comparison,
    comparison,
    duration,
    in_new_process,
    table,
    timed,
)
from bnlearn_params.cli import main
from tests.oracle import blanked
from tests.standard import standard

FIT = """
import time, bnlearn_params as bp
alarm = bp.example("alarm")
bp.fit(alarm, bp.sample(alarm, 10_000).astype(str))  # loads the kernels
start = time.perf_counter()
rows = bp.fit(alarm, {!r}).report.rows
result = rows, time.perf_counter() - start
"""


def sampled(folder, rows, extension):
    path = Path(folder, f"{rows}.{extension}")
    assert main(["sample", "alarm", str(rows), "--seed", "0", "-o", str(path)]) == 0
    return path


def streamed(folder, rows, extension):
    path = sampled(folder, rows, extension)
    runs = (in_new_process(FIT.format(str(path))) for _ in range(3))
    _, peak, (seen, seconds) = min(runs, key=lambda run: run[2])
    assert seen == rows
    path.unlink()
    return [extension, f"{rows:,}", duration(seconds), f"{peak:.0f} MB"]


def csv_rows():
    alarm, job = standard("alarm"), "From a CSV of 1,000,000 alarm rows to a model"
    with tempfile.TemporaryDirectory() as folder:
        path = sampled(folder, 1_000_000, "csv")
        fit = partial(bp.fit, alarm, path, prior=BDEU)
        ours, model = timed(fit)
        theirs, tables = pyagrum_fit(alarm, path, with_reading=True)
        agree(flat(model), tables)
        yield Comparison(job, ours, "pyAgrum", theirs)
        reading, _ = timed(partial(csv.read_csv, path))
        yield Comparison(job, ours, "Arrow, only reading", reading)


def files():
    comparison("From a file", csv_rows())
    with tempfile.TemporaryDirectory() as folder:
        sizes = [(10**n, kind) for kind in ("csv", "parquet") for n in (6, 7)]
        header = ["Format", "Rows", "Time", "Peak memory of the process"]
        table("Streaming alarm", header, (streamed(folder, *size) for size in sizes))


def loopback_bytes():
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def dask():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    alarm, partitions = standard("alarm"), 20
    data = blanked(bp.sample(alarm, 1_000_000, seed=0), 0.2)

    def fit(source, steps):
        return bp.fit(
            alarm, source, prior=BDEU, em=bp.EMOptions(max_iter=steps, tol=0, accelerate=False)
        )

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        tempfile.TemporaryDirectory() as folder,
    ):
        dd.from_pandas(data, npartitions=partitions).to_parquet(folder)
        frame, marks = dd.read_parquet(folder), []
        assert bp.count(alarm, frame) == bp.count(alarm, data)
        for steps in (1, 1, 9):
            before = loopback_bytes()
            seconds, model = timed(lambda steps=steps: fit(frame, steps), 1, warm=False)
            marks.append((seconds, loopback_bytes() - before))
        seconds, sent = np.subtract(marks[2], marks[1]) / 8
        victim = next(iter(client.run(os.getpid).values()))
        threading.Timer(marks[2][0] / 2, os.kill, (victim, signal.SIGKILL)).start()
        survivor, local = fit(frame, 9), flat(fit(data, 9))
        assert victim not in client.run(os.getpid).values()
    rows = {
        "Counts": "equal to the local ones",
        "EM's tables, largest difference": f"{abs(flat(model) - local).max():.0e}",
        "The same with a worker killed mid-run": f"{abs(flat(survivor) - local).max():.0e}",
        "Time per iteration": duration(seconds),
        "One set of tables or counts": f"{len(pickle.dumps(local)) / 1000:.1f} kB",
        "All traffic per iteration, the scheduler's included": f"{sent / 1000:.0f} kB",
    }
    title = f"Dask: 1,000,000 alarm rows with gaps, {partitions} partitions, 2 workers"
    table(title, ["Measure", "Result"], rows.items())
