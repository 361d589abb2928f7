"""Loading a network, and the time from a new process to a first answer."""

import compileall
import gzip
import tempfile
from pathlib import Path

import numpy as np
import pyagrum

import bnlearn_params as bp
from benchmarks.peers import agree, flat, flat_pyagrum
from benchmarks.tools import Comparison, comparison, duration, in_new_process, table, timed
from tests.standard import FOLDER

OURS = """
import bnlearn_params as bp
model = bp.fit(bp.load("structures/asia.bif"), "datasets/asia.csv", prior=bp.priors.BDeu(1))
result = bp.query(model, "lung", {"smoke": "yes", "xray": "yes"})["yes"]
"""
PGMPY = """
import pandas as pd
from pgmpy.inference import VariableElimination
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from pgmpy.readwrite import BIFReader
model = BIFReader("structures/asia.bif").get_model()
estimator = DiscreteBayesianEstimator(prior_type="BDeu", equivalent_sample_size=1)
model.fit(pd.read_csv("datasets/asia.csv"), estimator)
answer = VariableElimination(model).query(["lung"], {"smoke": "yes", "xray": "yes"})
result = answer.get_value(lung="yes")
"""
PYAGRUM = """
import pyagrum
template = pyagrum.loadBN("structures/asia.bif")
learner = pyagrum.BNLearner("datasets/asia.csv", template)
learner.useBDeuPrior(1)
model = learner.learnParameters(template.dag(), False)
result = pyagrum.getPosterior(model, evs={"smoke": "yes", "xray": "yes"}, target="lung")[0]
"""


JOB = """
import bnlearn_params as bp
model = bp.fit(bp.load("structures/{0}.bif"), "datasets/{1}.csv")
bp.query(model, {2!r}, {3!r})
bp.credible_interval(model, {2!r}, {3!r})
"""
COMMAND = """
from bnlearn_params.cli import main
assert not main(["fit", "structures/{0}.bif", "datasets/{1}.csv"])
"""
SMALL_JOBS = (
    ("asia", "asia", "lung", {"xray": "yes"}),
    ("alarm", "alarm_gaps", "HYPOVOLEMIA", {"BP": "LOW"}),
)


def load_row(name, folder):
    path = Path(folder, f"{name}.bif")
    path.write_bytes(gzip.decompress((FOLDER / f"{name}.bif.gz").read_bytes()))
    ours, network = timed(lambda: bp.load(path), 10)
    theirs, other = timed(lambda: pyagrum.loadBN(str(path)), 10)
    agree(flat(network), flat_pyagrum(other, network), 1e-6)
    return Comparison(f"Load {name}", ours, "pyAgrum", theirs)


def load():
    with tempfile.TemporaryDirectory() as folder:
        comparison(
            "Loading BIF", (load_row(name, folder) for name in ("alarm", "munin", "diabetes"))
        )


def cold(script):
    with tempfile.TemporaryDirectory() as cache:
        return in_new_process(script, NUMBA_CACHE_DIR=cache)


def start():
    compileall.compile_dir(Path(bp.__file__).parent, quiet=1)  # as pip has done for the peers
    jobs = {
        f"{how}: `{job[1]}.csv`": text.format(*job)
        for job in SMALL_JOBS
        for how, text in (("Library", JOB), ("Command", COMMAND))
    }
    base, *times = np.min(
        [[cold(x)[0] for x in ("import pandas", *jobs.values())] for _ in range(5)], axis=0
    )
    rows = (
        [name, duration(seconds), f"{seconds / base:.2f}×"]
        for name, seconds in zip(jobs, times, strict=True)
    )
    table("A new process with an empty kernel cache", ["Job", "Time", "Over `import pandas`"], rows)
    runs = np.array([[cold(script)[::2] for script in (OURS, PGMPY, PYAGRUM)] for _ in range(3)])
    agree(runs[..., 1], runs[0, 0, 1])
    ours, *peers = runs[..., 0].min(axis=0)
    rows = (
        Comparison("Start, fit asia and query", ours, *pair)
        for pair in zip(("pgmpy", "pyAgrum"), peers, strict=True)
    )
    comparison("Against the peers", rows)
