"""`kinds.Logistic`, which picks one of the two local models."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

from bnlearn_params.engines.factor_graph import MOST_AXES
from bnlearn_params.errors import StructureError, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import Kind
from bnlearn_params.graph.labels import Label, plain
from bnlearn_params.graph.terms import TermsLike, read_terms
from bnlearn_params.nodes.logistic.curve import Design
from bnlearn_params.nodes.logistic.model import CountedLogistic, RowByRowLogistic
from bnlearn_params.nodes.regression_kind import RegressionKind, features_of

_MOST_COUNTED_CELLS = 2**16
"""Past this size of table, reading the rows again is cheaper than building it at each θ."""


@dataclass(frozen=True, repr=False)
class Logistic(RegressionKind):
    """A discrete node that follows a logistic regression on its discrete or continuous parents.

    With more than two states the regression is multinomial, or ordinal if you ask for that.

    The parameters are `{"intercept": array, "coefficients": {parent or term: array}}`. The last
    axis of each array runs over the node's states from the second on, and holds log-odds against
    the first. Discrete parents have treatment coding: their coefficients have one more axis in
    front, which compares each of the parent's other states with its first.

    Parameters
    ----------
    ordinal : bool, default False
        Use proportional odds: logit P(node ≤ k) = threshold k − Σ coefficient · parent. The
        parameters then have `"thresholds"` in place of `"intercept"`, and the coefficients have no
        axis for the node's states.
    terms : list or "additive", optional
        The terms of the regression. A term is a parent, or a tuple of parents for their
        interaction, of which at most one is continuous. Every parent must be in some term.
        "additive" means a main effect for each parent. Give terms to report coefficients: the
        default prior is then weak, and the fitted model's `cpd` shows standard errors and
        intervals. Leave them out to predict: the model is additive too, but where cases are few,
        the default prior estimates how far to shrink the coefficients toward zero.
    absorbing : tuple, optional
        For a node over time with states that it never leaves, such as death: the parent that is
        its previous value, and then those states, as in ``(previous("dead"), "yes")``. The
        regression covers only the cases that are still at risk. You seldom need to give this, as
        `fit` sets it from `constraints.Absorbing`.

    Examples
    --------
    The odds of "yes" are 1 to 3 without the dose and 3 to 1 with it, and log 9 is 2.2.

    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> structure = bp.Structure("[dose][cured|dose]", kinds={"cured": bp.kinds.Logistic()})
    >>> cured = ["no", "no", "no", "yes", "no", "yes", "yes", "yes"]
    >>> cases = pd.DataFrame({"dose": [0, 0, 0, 0, 1, 1, 1, 1], "cured": cured})
    >>> model = bp.fit(structure, cases, method="mle")
    >>> model.cpd("cured").parameters["coefficients"]["dose"].round(1).tolist()
    [[2.2]]
    """

    ordinal: bool = False
    terms: TermsLike = None
    _: KW_ONLY
    absorbing: tuple[Label, ...] | None = None

    saved_as = "logistic"

    def __post_init__(self) -> None:
        if isinstance(self.ordinal, list | tuple) or str(self.ordinal) == "additive":
            raise StructureError(f"Give terms by name, as Logistic(terms={self.ordinal!r}).")
        object.__setattr__(self, "terms", read_terms(self.terms))
        if self.absorbing is not None:
            if not isinstance(self.absorbing, list | tuple) or len(self.absorbing) < 2:
                raise StructureError(
                    'absorbing is a parent and its states, such as (previous("dead"), "yes"), not '
                    f"{shown(self.absorbing)}. To fit such a node, use constraints.Absorbing."
                )
            object.__setattr__(self, "absorbing", tuple(map(plain, self.absorbing)))

    def __repr__(self) -> str:
        terms = "" if self.terms is None else f", terms={self.terms!r}"
        absorbing = "" if self.absorbing is None else f", absorbing={self.absorbing!r}"
        return f"Logistic(ordinal={self.ordinal!r}{terms}{absorbing})"

    def _checked(self, graph: Graph, v: int) -> Self:
        if self.absorbing and self.absorbing[0] not in graph.parent_names(v):
            raise StructureError(
                f"The kind of {graph.name(v)} is absorbed by {shown(self.absorbing[0])}, which is "
                "not one of its parents."
            )
        return super()._checked(graph, v)

    def renamed(self, names: Mapping[Label, Label]) -> Self:
        absorbing = (names[self.absorbing[0]], *self.absorbing[1:]) if self.absorbing else None
        return replace(super().renamed(names), absorbing=absorbing)

    def _within_step(self) -> Self:
        return replace(super()._within_step(), absorbing=None)

    def can_take(self, other: Kind) -> bool:
        """A regression over all steps gives one over the steps at risk."""
        return other in (self, replace(self, absorbing=None))

    def _check_absorbing(self, graph: Graph, v: int, parent: Label, *states: Label) -> None:
        if graph.states(graph.position(parent)).labels != graph.states(v).labels:
            raise StructureError(f"{graph.name(v)} and {shown(parent)} must have the same states.")
        if len({graph.code(v, state) for state in states}) == graph.cards[v]:
            raise StructureError(f"Every state of {graph.name(v)} is absorbing. Make it static.")

    def local_model(self, graph: Graph, v: int) -> CountedLogistic | RowByRowLogistic:
        if self.ordinal:
            graph.require_order(v, "kinds.Logistic(ordinal=True)")
        if self.absorbing:
            self._check_absorbing(graph, v, *self.absorbing)
        features = features_of(graph, v)
        design = Design(features, graph.cards[v], bool(self.ordinal))
        features.require_at_most(design.size, "logistic")
        cells = math.prod(design.cards) * graph.cards[v]
        if design.reals or cells > _MOST_COUNTED_CELLS or len(design.cards) >= MOST_AXES:
            return RowByRowLogistic(graph, v, design)
        return CountedLogistic(graph, v, design)
