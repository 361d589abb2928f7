"""Loading a network, and the time from a new process to a first answer."""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pyagrum

import bnlearn_params as bp
from benchmarks.peers import agree, flat, flat_pyagrum
from benchmarks.tools import comparison, in_new_process, timed, versus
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


def load_row(name, folder):
    path = Path(folder, f"{name}.bif")
    path.write_bytes(gzip.decompress((FOLDER / f"{name}.bif.gz").read_bytes()))
    ours, network = timed(lambda: bp.load(path), 10)
    theirs, other = timed(lambda: pyagrum.loadBN(str(path)), 10)
    agree(flat(network), flat_pyagrum(other, network), 1e-6)
    return versus(f"Load {name}", ours, "pyAgrum", theirs)


def load():
    with tempfile.TemporaryDirectory() as folder:
        comparison(
            "Loading BIF", (load_row(name, folder) for name in ("alarm", "munin", "diabetes"))
        )


def start_round():
    with tempfile.TemporaryDirectory() as cache:
        scripts = OURS, OURS, PGMPY, PYAGRUM
        seconds, _, answers = zip(
            *(in_new_process(script, NUMBA_CACHE_DIR=cache) for script in scripts), strict=True
        )
    agree(answers, answers[0])
    return seconds


def start():
    first, later, *peers = np.min([start_round() for _ in range(5)], axis=0)
    rows = []
    for peer, seconds in zip(("pgmpy", "pyAgrum"), peers, strict=True):
        rows.append(versus("First process, compiling", first, peer, seconds))
        rows.append(versus("Later processes", later, peer, seconds))
    comparison("From a new process to a fit and a query on asia", rows)
