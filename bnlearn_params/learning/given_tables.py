"""Telling the user when the tables of the network that they gave had no say in the fit."""

from dataclasses import replace
from itertools import chain

import numpy as np

from bnlearn_params.errors import advice, listed
from bnlearn_params.learning.expert import Expert
from bnlearn_params.markup import LEAST_CASES
from bnlearn_params.model.estimators import priors_by_node
from bnlearn_params.model.fitted import Fit

_OPENING = "The given network served as the graph alone"
_UNSET_OPENING = "Neither the expert nor any case speaks of"


def has_note_on_given_tables(fit: Fit) -> bool:
    """An update renews the note. A model file keeps only its text, so it is known by that."""
    return any(note.startswith((_OPENING, _UNSET_OPENING)) for note in fit.history.notes)


def _without_cases(fit: Fit) -> list[int]:
    """Return the nodes that have a parent configuration with no cases."""
    assembly, statistics = fit.joint.assembly, fit.sufficient.statistics
    layout = assembly.tables.layout  # all tables at once, since every fit from a file comes here
    fewest = np.minimum.reduceat(layout.row_sums(statistics.of_tables), layout.first_rows[:-1])
    nodes = [layout.nodes[k] for k in np.flatnonzero(fewest < LEAST_CASES).tolist()]
    for v in chain(*assembly.nodes_of[1:]):
        cases = assembly.model_of(v).support(fit.statistics_of(v), v)
        if cases is not None and cases.min() < LEAST_CASES:
            nodes.append(v)
    return sorted(nodes)


def with_note_on_given_tables(fit: Fit) -> Fit:
    """Say so where a row had no cases, and the user may expect it to have kept its numbers."""
    if not (nodes := [v for v in _without_cases(fit) if v not in fit.config.fixed]):
        return fit
    graph, priors = fit.joint.graph, priors_by_node(fit.joint.assembly, fit.config)
    experts = {v: priors.get(v, fit.config.prior) for v in nodes}
    unset = [v for v, prior in experts.items() if _has_row_that_nothing_fills(fit, v, prior)]
    ignored = [v for v in nodes if v not in unset and not isinstance(priors.get(v), Expert)]
    notes = []
    if ignored:
        remedy = advice("prior=priors.Expert(network, ess)", "--prior expert:ESS:FILE")
        notes.append(
            f"{_OPENING}, so the rows of {listed((graph.nodes[v] for v in ignored), 4)} that have "
            f"no cases did not keep its numbers. To build on those, use {remedy}."
        )
    if unset:
        notes.append(
            f"{_UNSET_OPENING} some rows of {listed((graph.nodes[v] for v in unset), 4)}, whose "
            "numbers are the default prior's guess. Ask the expert to fill them in."
        )
    return replace(fit, history=replace(fit.history, notes=(*fit.history.notes, *notes)))


def _has_row_that_nothing_fills(fit: Fit, v: int, prior: object) -> bool:
    if not isinstance(prior, Expert) or (is_unset := prior.unset_rows(fit.joint.graph, v)) is None:
        return False
    support = fit.support(v)
    return support is not None and any(support.cases[is_unset] < LEAST_CASES)
