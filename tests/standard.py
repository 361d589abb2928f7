"""The 24 standard networks, read from the installed pgmpy."""

import functools
import importlib.util
from pathlib import Path

import bnlearn_params as bp

FOLDER = Path(importlib.util.find_spec("pgmpy").origin).parent / "utils" / "example_models"
NAMES = sorted(path.name.removesuffix(".bif.gz") for path in FOLDER.glob("*.bif.gz"))


@functools.cache
def standard(name):
    return bp.load(FOLDER / f"{name}.bif.gz")


def to_pyagrum(network):
    """Build the network in pyAgrum in full precision, which its file readers do not keep."""
    import pyagrum

    result = pyagrum.BayesNet()
    for node in network.nodes:
        result.add(pyagrum.LabelizedVariable(node, node, list(network.states(node))))
    for node in network.nodes:
        for parent in reversed(network.parents(node)):  # its first variable changes fastest
            result.addArc(parent, node)
        result.cpt(node).fillWith(network.cpt(node).values.ravel().tolist())
    return result
