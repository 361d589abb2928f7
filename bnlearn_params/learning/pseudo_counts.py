"""From a prior's specification to its pseudo-counts, as flat tables."""

from collections.abc import Mapping

import numpy as np

from bnlearn_params.errors import BayesNetError, StructureError, listed, shown
from bnlearn_params.graph.alignment import aligned
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure
from bnlearn_params.inference.evidence import read_evidence
from bnlearn_params.inference.queries import family_marginals
from bnlearn_params.learning.hierarchical import learned_pseudo_counts
from bnlearn_params.model import priors
from bnlearn_params.model.network import Network
from bnlearn_params.model.tables import by_position, check_shape


def require_prior(prior: object) -> priors.Prior:
    if not isinstance(prior, priors.Prior) or type(prior) is priors.Prior:
        raise BayesNetError(
            "prior must be one of bnlearn_params.priors: Hierarchical(), BDeu(ess), "
            f"Symmetric(alpha), PseudoCounts(tables) or Expert(network, ess); not {shown(prior)}."
        )
    return prior


def pseudo_counts(prior: priors.Prior, structure: Structure, counts: Floats) -> Floats:
    """Return α for every cell. Only `Hierarchical` looks at the counts."""
    layout = structure._layout
    match prior:
        case priors.Symmetric():
            return np.full(layout.size, prior.alpha)
        case priors.BDeu():
            return layout.per_cell(prior.ess / np.diff(layout.offsets))
        case priors.PseudoCounts():
            return _given(prior, structure)
        case priors.Expert():
            return _from_expert(prior, structure)
        case priors.Hierarchical():
            return learned_pseudo_counts(layout, counts)
    raise BayesNetError(f"{shown(prior)} is not one of the priors in bnlearn_params.priors.")


def _given(prior: priors.PseudoCounts, structure: Structure) -> Floats:
    layout = structure._layout
    alpha = np.empty(layout.size)
    for v, table in enumerate(by_position(structure, prior.tables, "pseudo-counts")):
        if isinstance(table, Mapping):
            by_code = {structure._code(v, state): count for state, count in table.items()}
            if len(by_code) != layout.cards[v]:
                raise StructureError(
                    f"The pseudo-counts of {shown(structure.nodes[v])} need each of its states: "
                    f"{listed(structure._state_index(v).labels)}."
                )
            table = np.array([by_code[code] for code in range(len(by_code))])
        if table.shape != (layout.cards[v],):
            check_shape(structure, v, table, "pseudo-counts, unless they are one vector,")
        layout.table(alpha, v)[...] = table
    return alpha


def _from_expert(prior: priors.Expert, structure: Structure) -> Floats:
    theta = aligned(
        prior.network._theta, prior.network.structure, structure, "the expert's network"
    )
    if not prior.per_row:
        theta = family_marginals(
            Network._from_flat(structure, theta), read_evidence(structure, None)
        )
    if not isinstance(prior.ess, Mapping):
        return prior.ess * theta
    sizes: Floats = structure._layout.per_cell(
        np.array(by_position(structure, prior.ess, "an ess"))
    )
    return sizes * theta


def empty_row_tables(prior: priors.Prior | None, structure: Structure) -> Floats | None:
    """Return the numbers for rows with neither counts nor pseudo-counts; None means uniform.

    A row that the expert holds impossible has α = 0, and must still keep the expert's numbers.
    """
    if not isinstance(prior, priors.Expert):
        return None
    return aligned(prior.network._theta, prior.network.structure, structure, "the expert's network")
