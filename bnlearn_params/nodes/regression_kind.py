"""What the kinds that take `terms` have in common: the terms, and coefficients by term."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import StructureError, listed, shown, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import Kind
from bnlearn_params.graph.labels import Label, LabelIndex
from bnlearn_params.graph.terms import (
    Terms,
    checked_terms,
    members_of,
    renamed_terms,
    terms_within_step,
)
from bnlearn_params.nodes.features import Features
from bnlearn_params.nodes.notation import Notation


class RegressionKind(Kind):
    """The base of dataclasses that have the field `terms`, and keep it as `read_terms` gives it."""

    terms: Any
    takes_numbers = True

    def _with_terms(self, terms: Terms) -> Self:
        return self if terms is self.terms else replace(self, terms=terms)  # type: ignore[type-var]

    def _checked(self, graph: Graph, v: int) -> Self:
        return self._with_terms(checked_terms(self.terms, graph, v))

    def renamed(self, names: Mapping[Label, Label]) -> Self:
        return self._with_terms(renamed_terms(self.terms, names))

    def _within_step(self) -> Self:
        return self._with_terms(terms_within_step(self.terms))


def terms_of(graph: Graph, v: int) -> Terms:
    """Return node v's terms, or None if it has none, whatever its kind."""
    kind = graph.kinds[v]
    terms: Terms = kind.terms if isinstance(kind, RegressionKind) else None
    return terms


def absorbing_of(kind: Kind) -> tuple[Label, ...]:
    """Return a logistic kind's parent that is its last step, then its absorbing states; or ()."""
    return getattr(kind, "absorbing", None) or ()


def features_of(graph: Graph, v: int) -> Features:
    if not (absorbing := absorbing_of(graph.kinds[v])):
        return Features(graph, v, terms_of(graph, v))
    u, states = graph.position(absorbing[0]), absorbing[1:]
    return Features(graph, v, terms_of(graph, v), {u: [graph.code(v, x) for x in states]})


class TermsNotation(Notation):
    """The base of notations whose "coefficients" are {term: array}.

    An array has the axes of its term's features, and then those of `per_feature`.
    """

    def __init__(self, features: Features, per_feature: tuple[int, ...] = ()) -> None:
        super().__init__(features.graph, features.v)
        self.features, self.per_feature = features, per_feature

    def _members(self, term: Label, parents: LabelIndex) -> tuple[int | None, ...]:
        return tuple(map(parents.find, members_of(term, parents.labels)))

    def read_coefficients(self, given: object) -> Floats:
        """Check a user's {term: array}, and return its flat values."""
        terms, parents = self.features.terms, LabelIndex(self.graph.parent_names(self.v))
        keys = [self._members(term.name, parents) for term in terms]
        items = given.items() if isinstance(given, Mapping) else [(None, None)]
        by_key = {self._members(name, parents): value for name, value in items}
        if by_key.keys() != set(keys):
            raise StructureError(
                f"The coefficients of {self.graph.name(self.v)} must be a dict with an entry for "
                f"each of [{listed(term.name for term in terms)}], not {shown(given)}."
            )
        arrays = (
            self.finite_array(by_key[key], term.shape + self.per_feature, "coefficients")
            for key, term in zip(keys, terms, strict=True)
        )
        return np.concatenate([np.empty(0), *arrays], axis=None)

    def coefficients(self, values: Floats) -> dict[Label, Floats]:
        """Undo `read_coefficients`. With no axes, a coefficient is a plain number."""
        by_feature = values.reshape(self.features.size, *self.per_feature)
        pairs = zip(self.features.terms, self.features.parts, strict=True)
        return {
            x.name: by_feature[part].reshape(x.shape + self.per_feature)[()] for x, part in pairs
        }

    def frame(self, values: Floats) -> pd.DataFrame:
        name = "value" if terms_of(self.graph, self.v) is None else "estimate"
        return pd.DataFrame({name: values}, self.labels())


def warn_of_aliased_terms(name: str) -> None:
    warn(
        f"The terms of {name} are constant or collinear, as when one parent fixes another, or no "
        "case has some pair of states. The prior alone then decides some coefficients, and any "
        "effect that rests on them. Leave out a term."
    )
