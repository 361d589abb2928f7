"""`compile_kernels`, which rehearses a tiny job of each sort with every kernel switched on.

Numba compiles a kernel anew for each combination of its arguments' types. Ours differ in two ways:
codes take one byte or four, and the junction tree runs a single row or a block of them. A kernel's
caller must rule out any other variation, such as a read-only or a strided array.
"""

import importlib
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from bnlearn_params import jit
from bnlearn_params.data.readers.strings import LONG_COLUMN, dictionary_encoded
from bnlearn_params.data.sequences import Sequences
from bnlearn_params.engines.gaussian import moments
from bnlearn_params.engines.sequences import many_chains
from bnlearn_params.errors import BayesNetWarning
from bnlearn_params.graph.structure import Structure
from bnlearn_params.inference.imputation import impute
from bnlearn_params.inference.prediction import log_likelihood, predict_proba
from bnlearn_params.inference.queries import most_probable, query
from bnlearn_params.inference.sampling import sample
from bnlearn_params.kinds import Gaussian
from bnlearn_params.learning.fitting import count, fit
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.model.network import Network

_SLOW_IMPORTS = "scipy.stats", "scipy.optimize", "scipy.sparse.linalg", "networkx"
"""Modules that the verbs import on first use, which would also make a call wait."""
_BRIEFLY = EMOptions(max_iter=2)


def compile_kernels() -> None:
    """Compile or load every kernel now, so that no later call in this process waits for one.

    Otherwise a kernel is compiled only once that pays. Until then large jobs are slower than they
    could be, and one of them stops for some seconds to compile. Results are the same either way.

    The machine code is kept on disk. So the first call after an install or an upgrade takes about
    a minute, and a call in any later process a few seconds. Call it as a service starts, and run
    the command `bnlearn-params compile-kernels` as you build its image.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.compile_kernels()  # doctest: +SKIP
    """
    for name in _SLOW_IMPORTS:
        importlib.import_module(name)
    if not jit.switch_all_on():
        return
    with warnings.catch_warnings(action="ignore", category=BayesNetWarning):
        for states in (2, 128):  # which take codes of one byte, and of four
            _rehearse_tables(states)
            _rehearse_numbers(states)
        _rehearse_sequences()
        _rehearse_text()


def _rehearse_tables(states: int) -> None:
    """Run the kernels that sample, fit and score rows, and those of the junction tree."""
    graph = Structure("[a][b|a][c|b]", states={"a": [0, 1], "b": range(states), "c": [0, 1]})
    tables = {"a": [0.5, 0.5], "b": np.full((2, states), 1 / states)}
    network = Network(graph, tables | {"c": np.full((states, 2), 0.5)})
    rows = sample(network, 40, seed=0)
    fit(graph, rows)
    count(graph, rows, weights=np.ones(len(rows)))
    log_likelihood(network, rows)
    query(network, "a", {"c": 0})
    most_probable(network, {"c": 0})
    with_gaps = rows.assign(b=None)
    for some in (with_gaps[:1], with_gaps):
        predict_proba(network, some, "a")
        impute(network, some)
        fit(graph, some, em=EMOptions(start=network, max_iter=1))


def _rehearse_numbers(states: int) -> None:
    """Run the kernels of the component engine, and those that integrate numbers out."""
    kinds = dict.fromkeys("xy", Gaussian())
    graph = Structure("[a][b][x|a][y|x]", states={"a": [0, 1], "b": range(states)}, kinds=kinds)
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    rows = pd.DataFrame({"a": np.arange(40) % 2, "b": 0, "x": x, "y": y})
    with_gaps = rows.assign(a=rows["a"][:30], x=rows["x"][:35])
    model = fit(graph, with_gaps, em=_BRIEFLY)
    impute(model, with_gaps)
    moments.of_columns([np.zeros(moments.LONG_COLUMN + 1)])


def _rehearse_sequences() -> None:
    """Run forward–backward for one start and for many, and then in log space."""
    graph = Structure("[k|k(t-1)][y|k]", states={"k": [0, 1]}, kinds={"y": Gaussian()})
    readings = Sequences(pd.DataFrame({"y": np.random.default_rng(0).normal(size=40)}))
    impute(fit(graph, readings, hidden=["k"], em=_BRIEFLY), readings)
    many_chains.smooth(many_chains.Chains.empty(2, 0), np.empty(0, np.bool_), np.empty(0))

    # A state that never changes, with readings that rule out each state in turn, underflows.
    entries = {"k": np.eye(2), "y": {"intercept": [0, 30], "sd": [1, 1]}}
    stuck = Network(graph, entries, initial={"k": [0.5, 0.5]})
    readings = Sequences(pd.DataFrame({"y": [0.0] * 3 + [30.0] * 4}))
    predict_proba(stuck, readings, "k")


def _rehearse_text() -> None:
    """Run the kernels that read files and columns of text."""
    for kind in (pa.string(), pa.large_string()):
        dictionary_encoded(pa.array(["yes"] * LONG_COLUMN, kind))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "quoted.csv")
        path.write_text('a,b\n"yes","no"\n', "utf-8")
        count("[a][b]", path)
