"""Conversion to and from pgmpy."""

from typing import Any

import numpy as np

from bnlearn_params.errors import StructureError, listed, shown
from bnlearn_params.extras import require
from bnlearn_params.graph.structure import Structure
from bnlearn_params.model.network import Network, joint_of


def to_pgmpy(network: Network) -> Any:
    """Return a pgmpy `DiscreteBayesianNetwork` with the same names, states and parent order."""
    joint_of(network)
    model = require("pgmpy.models", "pgmpy").DiscreteBayesianNetwork()
    make_cpd = require("pgmpy.factors.discrete", "pgmpy").TabularCPD
    model.add_nodes_from(network.nodes)
    model.add_edges_from(network.structure.edges)
    cpds = []
    for node in network.nodes:
        values, parents = network.cpt(node).values, list(network.parents(node))
        *cards, card = values.shape
        states = {member: list(network.states(member)) for member in (node, *parents)}
        columns = values.reshape(-1, card).T.copy()
        cpds.append(make_cpd(node, card, columns, parents or None, cards or None, states))
    model.add_cpds(*cpds)
    return model


def from_pgmpy(model: Any) -> Network:
    """Return the `Network` of a pgmpy model that has a table for every node."""
    if not hasattr(model, "is_directed"):
        raise StructureError(f"from_pgmpy needs a pgmpy model, not a {type(model).__name__}.")
    cpds = {cpd.variable: cpd for cpd in getattr(model, "cpds", ()) if hasattr(cpd, "state_names")}
    if lacking := [node for node in model.nodes if node not in cpds]:
        raise StructureError(
            f"The pgmpy model has no discrete table for {listed(lacking)}. "
            "To learn its tables, pass it to fit as the structure."
        )
    structure = Structure(model)
    return Network(structure, {node: _table(structure, cpd) for node, cpd in cpds.items()})


def _table(structure: Structure, cpd: Any) -> Any:
    """pgmpy puts the child first, and each table has its own order of a parent's states."""
    child, *parents = cpd.variables
    if tuple(parents) != structure.parents(child):
        raise StructureError(f"The table of {shown(child)} does not have the graph's parents.")
    values = np.moveaxis(np.asarray(cpd.values), 0, -1)
    for axis, parent in enumerate(parents):
        theirs, ours = list(cpd.state_names[parent]), structure.states(parent) or ()
        if set(theirs) != set(ours):
            raise StructureError(
                f"The table of {shown(child)} gives {shown(parent)} the states {listed(theirs)}, "
                f"but its own table gives it {listed(ours)}."
            )
        values = values.take([theirs.index(state) for state in ours], axis=axis)
    return values
