"""One case's evidence, as codes and likelihood vectors."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.encoding import is_gap
from bnlearn_params.errors import DataError, ImpossibleEvidenceError, real_number, shown
from bnlearn_params.graph.layout import GAP, Codes, Floats, Ints
from bnlearn_params.graph.structure import Structure
from bnlearn_params.inference.plan import Plan
from bnlearn_params.inference.roles import OBSERVED, PARTLY_OBSERVED

EvidenceLike = Mapping[Any, Any] | None


@dataclass
class Evidence:
    """Per node a role and a code, and per state a likelihood (None if all evidence is hard)."""

    given: Mapping[Any, Any]
    roles: Ints
    codes: Codes
    likelihood: Floats | None = None

    def codes_for(self, plan: Plan) -> Codes:
        return self.codes[plan.columns].reshape(-1, 1)

    def roles_keeping(self, targets: list[int]) -> Ints:
        """Return roles under which observed targets stay in the tree."""
        roles = self.roles.copy()
        for v in targets:
            if roles[v] == OBSERVED:
                roles[v] = PARTLY_OBSERVED
        return roles

    def impossible(self) -> ImpossibleEvidenceError:
        pairs = [f"{node}={shown(value)}" for node, value in self.given.items()]
        text = ", ".join(pairs[:12] + ["..."] * (len(pairs) > 12))
        return ImpossibleEvidenceError(
            f"The evidence {text} is impossible: it has probability zero in this network. Check "
            "the evidence, or fit with a prior so that unseen cases keep some probability."
        )

    def check_possible(self, log_p: Floats) -> None:
        if log_p[0] == -np.inf:
            raise self.impossible()


def read_evidence(structure: Structure, given: EvidenceLike) -> Evidence:
    """Read {node: a state, a set of states, or {state: likelihood}}. A gap observes nothing."""
    if given is None:
        given = {}
    if not hasattr(given, "items"):
        raise DataError(f"Evidence is a mapping {{node: state}}, not {shown(given)}.")
    layout, by_text = structure._layout, structure._codes_by_text
    roles = np.zeros(len(layout.cards), dtype=np.int64)
    evidence = Evidence(given, roles, roles.astype(layout.code_type) + GAP)
    nodes, codes, others = [], [], []
    for node, value in given.items():
        # Most evidence is text that matches exactly, and there may be a thousand items of it.
        if type(value) is str and (found := by_text.get(node)) and value in found[1]:
            nodes.append(found[0])
            codes.append(found[1][value])
        else:
            others.append((structure._position(node), value))
    if nodes:
        observed = np.array(nodes)
        roles[observed], evidence.codes[observed] = OBSERVED, codes
    for v, value in others:
        _add(structure, evidence, v, value)
    return evidence


def _add(structure: Structure, evidence: Evidence, v: int, value: Any) -> None:
    if evidence.roles[v]:
        raise DataError(f"The evidence names {shown(structure.nodes[v])} twice.")
    if isinstance(value, Set | Mapping | pd.Series | list | np.ndarray):
        _add_soft(structure, evidence, v, _likelihoods(structure, v, value))
    elif not is_gap(value) or (isinstance(value, str) and structure._state_index(v).matches(value)):
        evidence.roles[v], evidence.codes[v] = OBSERVED, structure._code(v, value)


def _likelihoods(structure: Structure, v: int, value: Any) -> Floats:
    node = shown(structure.nodes[v])
    if isinstance(value, list | np.ndarray):
        raise DataError(
            f"The evidence for {node} is a list, which could mean states or likelihoods. "
            "Give a set of states, or {state: likelihood}."
        )
    vector = np.zeros(structure._layout.cards[v])
    for state, weight in (dict.fromkeys(value, 1) if isinstance(value, Set) else value).items():
        try:
            likelihood = real_number(f"The likelihood of {node}={shown(state)}", weight)
        except ValueError as error:
            raise DataError(*error.args) from None
        vector[structure._code(v, state)] = likelihood
    return vector


def _add_soft(structure: Structure, evidence: Evidence, v: int, vector: Floats) -> None:
    if not vector.any():
        raise evidence.impossible()
    starts = structure._layout.state_start
    if evidence.likelihood is None:
        evidence.likelihood = np.ones(starts[-1])
    evidence.likelihood[starts[v] : starts[v + 1]] = vector / vector.max()
    evidence.roles[v] = PARTLY_OBSERVED
