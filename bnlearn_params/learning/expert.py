"""A prior made of an expert's network."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import shown
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.inference.evidence import no_evidence
from bnlearn_params.inference.one_case import factor_marginals, probabilities
from bnlearn_params.model.draws import as_network
from bnlearn_params.model.network import joint_of
from bnlearn_params.model.posterior import Model
from bnlearn_params.nodes.table.checks import by_position
from bnlearn_params.nodes.table.layout import TableLayout
from bnlearn_params.nodes.table.priors import TablePrior, pseudo_count


@dataclass(frozen=True)
class Expert(TablePrior):
    """A prior for tables that makes an expert's network worth so many cases.

    The pseudo-counts are α = `ess` · P(x, parents) under that network, as in the BDe score.

    Parameters
    ----------
    network : Network or PosteriorDraws
        It is matched by the names of nodes and states. The parents must be the same. Of draws, only
        the network of their means is kept: it is `ess` that says how certain that is.
    ess : float or {node: float}
        The equivalent sample size.
    per_row : bool
        Use α = `ess` · P(x | parents), so that every row of a table is worth `ess` cases, however
        rare it is.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> structure = bp.Structure("[coin]", states={"coin": ["heads", "tails"]})
    >>> prior = bp.priors.Expert(bp.Network(structure, {"coin": [0.5, 0.5]}), ess=8)
    >>> tosses = pd.DataFrame({"coin": ["heads", "heads"]})
    >>> bp.fit(structure, tosses, prior=prior).cpt("coin").values.tolist()
    [0.6, 0.4]
    """

    network: Model
    ess: float | Mapping[Any, float]
    _: KW_ONLY
    per_row: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "network", as_network(self.network))
        graph = joint_of(self.network).graph
        ess: float | dict[object, float]
        if isinstance(self.ess, Mapping):
            sizes = zip(graph.nodes, by_position(graph, self.ess, "an ess"), strict=False)
            ess = {node: pseudo_count(f"The ess of {shown(node)}", size) for node, size in sizes}
        else:
            ess = pseudo_count("The sample size ess", self.ess)
        object.__setattr__(self, "ess", ess)
        object.__setattr__(self, "per_row", bool(self.per_row))

    def __hash__(self) -> int:
        ess = frozenset(self.ess.items()) if isinstance(self.ess, Mapping) else self.ess
        return hash((self.network, ess, self.per_row))

    def _aligned(self, layout: TableLayout, array_of: Callable[[int], Floats]) -> Floats:
        """Lay out one array for each of the expert's nodes. It needs only the nodes asked about."""
        is_whole = len(layout.nodes) == len(layout.graph.nodes)
        source = joint_of(self.network).graph
        alignment = Alignment(source, layout.graph, "the expert's network", is_whole)
        arrays = [alignment.table(array_of(alignment.node(v)), v) for v in layout.nodes]
        return np.concatenate(arrays, axis=None)

    def empty_rows(self, layout: TableLayout) -> Floats:
        """A row that the expert holds impossible has α = 0, yet keeps the expert's numbers."""
        joint = joint_of(self.network)
        return self._aligned(layout, partial(joint.assembly.table, joint.theta))

    def pseudo_counts(self, layout: TableLayout, counts: Floats) -> Floats:
        joint = joint_of(self.network)
        graph, nothing = joint.graph, no_evidence(joint.graph)
        margins = None if self.per_row else factor_marginals(joint, nothing)

        def array_of(u: int) -> Floats:
            array = joint.assembly.table(joint.theta, u)
            if margins is not None and not joint.assembly.is_table(u):
                array = probabilities(joint, [*graph.parents[u], u], nothing).reshape(array.shape)
            elif margins is not None:
                array = joint.factors.factor(margins, u)
            return array * (self.ess[graph.nodes[u]] if isinstance(self.ess, Mapping) else self.ess)

        return self._aligned(layout, array_of)
