"""pgmpy and pyAgrum, driven as their own documentation advises, and checks on their answers."""

from pathlib import Path

import numpy as np
import pyagrum

import bnlearn_params as bp
from benchmarks.tools import timed
from tests.standard import to_pyagrum

BDEU = bp.priors.BDeu(1)


def flat(network):
    return np.concatenate([network.cpt(v).values.ravel() for v in network.nodes])


def flat_pyagrum(theirs, network):
    tables = (theirs.cpt(v).reorganize([v, *reversed(network.parents(v))]) for v in network.nodes)
    return np.concatenate([np.ravel(table.tolist()) for table in tables])


def pgmpy_fit(network, data):
    """Return the time of a BDeu(1) fit, and its tables."""
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    states = {v: list(network.states(v)) for v in network.nodes}

    def fit():
        model = DiscreteBayesianNetwork(network.structure.edges)
        model.add_nodes_from(network.nodes)
        return model.fit(
            data, DiscreteBayesianEstimator(states, prior_type="BDeu", equivalent_sample_size=1)
        )

    seconds, model = timed(fit, 3)
    theirs = bp.from_pgmpy(model)
    tables = []
    for v in network.nodes:
        axes = [theirs.parents(v).index(u) for u in network.parents(v)]
        tables.append(theirs.cpt(v).values.transpose(*axes, len(axes)).ravel())
    return seconds, np.concatenate(tables)


def pyagrum_learner(template, data, threads=2):
    learner = pyagrum.BNLearner(str(data) if isinstance(data, Path) else data, template, ["?"])
    learner.setNumberOfThreads(threads)
    return learner


def pyagrum_fit(network, data, with_reading):
    """Return the time of a BDeu(1) fit, with or without reading the data, and its tables."""
    template = to_pyagrum(network)

    def fit(learner):
        learner.useBDeuPrior(1)
        return learner.learnParameters(template.dag(), False)

    if with_reading:
        seconds, model = timed(lambda: fit(pyagrum_learner(template, data)), 3, warm=False)
    else:
        learner = pyagrum_learner(template, data)
        seconds, model = timed(lambda: fit(learner), 3)
    return seconds, flat_pyagrum(model, network)


def agree(ours, theirs, tolerance=1e-9):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
