"""Loading a network, and the time from a new process to a first answer."""

import gzip
import tempfile
from pathlib import Path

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


def start():
    with tempfile.TemporaryDirectory() as cache:
        first, *later = [in_new_process(OURS, NUMBA_CACHE_DIR=cache) for _ in range(4)]
    rows = []
    for peer, script in (("pgmpy", PGMPY), ("pyAgrum", PYAGRUM)):
        seconds, _, answer = min(in_new_process(script) for _ in range(3))
        agree(first[2], answer)
        rows.append(versus("First process, compiling", first[0], peer, seconds))
        rows.append(versus("Later processes", min(later)[0], peer, seconds))
    comparison("From a new process to a fit and a query on asia", rows)
