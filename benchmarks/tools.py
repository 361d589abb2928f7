"""Timing, printing, and running the peers."""

import json
import os
import platform
import shutil
import subprocess
import sys
import time
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnlearn_params import __version__

RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
NO_R = "not installed"


def timed(function, repeats=5, warm=True):
    """Return the best time of some calls, in seconds, and the last result.

    Warm calls go on for a second at least, so that a short job too outlasts a slow spell.
    """
    if warm:
        function()
    times = []
    while len(times) < repeats or (warm and sum(times) < 1):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def in_turns(*functions, rounds=5):
    """Return each function's best time. They take turns, so that a slow spell hits them all.

    One more round warms them up, and the rounds go on for a second per function at least.
    """
    times = []
    while len(times) <= rounds or np.sum(times) < len(functions):
        times.append([timed(function, 1, warm=False)[0] for function in functions])
    return np.min(times, axis=0)


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{number(seconds / size)} {unit}"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def ratio(theirs, ours):
    return f"{number(theirs / ours)}×" + " (peer wins)" * bool(theirs < ours)


class Comparison(NamedTuple):
    """Our seconds for a job, and a peer's. One that is not installed has None."""

    job: str
    ours: float
    peer: str
    theirs: float | None

    @property
    def ratio(self):
        return NO_R if self.theirs is None else ratio(self.theirs, self.ours)

    @property
    def against(self):
        seconds = "" if self.theirs is None else f"{duration(self.theirs)}, "
        return f"{self.peer}: {seconds}{self.ratio}"


def table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def comparison(title, comparisons):
    """Print a row for each job, with all of its peers."""
    by_job = (list(own) for _, own in groupby(comparisons, key=lambda found: found.job))
    rows = (
        [own[0].job, duration(own[0].ours), "; ".join(x.against for x in own)] for own in by_job
    )
    table(title, ["Job", "We take", "The peer's time, and its ratio to ours"], rows)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def has_r():
    if not RSCRIPT:
        return False
    return subprocess.run([RSCRIPT, "-e", "library(bnlearn)"], capture_output=True).returncode == 0


def run_r(job, *arguments):
    """Run a job of peer.R, and return the numbers that it prints; None without R bnlearn."""
    if not has_r():
        return None
    command = [RSCRIPT, Path(__file__).with_name("peer.R"), job, *arguments]
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True)
    return np.array(done.stdout.split(), dtype=float)


def in_new_process(code, **variables):
    """Run code that may set `result`. Return the process's seconds, peak megabytes and result."""
    ending = """
import json, re
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(json.dumps([peak, globals().get("result")]))"""
    start = time.perf_counter()
    command = [sys.executable, "-W", "ignore", "-c", code + ending]
    done = subprocess.run(command, env=os.environ | variables, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - start, *json.loads(done.stdout.splitlines()[-1])


def describe_machine():
    names = "pgmpy", "pyagrum", "numba", "pandas", "pyarrow"
    versions = ", ".join(f"{name} {version(name)}" for name in names)
    r = f"R bnlearn {run_r('version')[0]:g}" if has_r() else f"R bnlearn {NO_R}"
    python = f"Python {platform.python_version()}"
    machine = f"{os.cpu_count()} cores, {platform.machine()}"
    return f"{machine}, {python}, bnlearn-params {__version__}, {versions}, {r}."
