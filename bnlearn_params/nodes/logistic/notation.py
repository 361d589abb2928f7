"""How users write and see a logistic node's parameters."""

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import StructureError, shown
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.labels import label_index
from bnlearn_params.nodes.logistic.curve import Design
from bnlearn_params.nodes.notation import Entry
from bnlearn_params.nodes.regression_kind import TermsNotation, features_of, terms_of


class LogisticNotation(TermsNotation):
    def __init__(self, design: Design) -> None:
        super().__init__(design.terms, () if design.is_ordinal else (design.logits,))
        self.design = design
        self.intercept_name = "thresholds" if design.is_ordinal else "intercept"

    def read(self, entry: object) -> Floats:
        names = [self.intercept_name, "coefficients"]
        written, coefficients = self.fields(entry, names, optional="coefficients")
        intercepts = self.finite_array(written, (self.design.logits,), self.intercept_name)
        if self.design.is_ordinal and (np.diff(intercepts) < 0).any():
            raise StructureError(
                f"The thresholds of {self.graph.name(self.v)} must rise, unlike {shown(written)}."
            )
        return np.concatenate([intercepts, self.read_coefficients(coefficients)])

    def entry(self, values: Floats) -> Entry:
        intercepts, coefficients = np.split(values, [self.design.logits])
        return {self.intercept_name: intercepts, "coefficients": self.coefficients(coefficients)}

    def realigned(self, entry: Entry, alignment: Alignment) -> Entry:
        """Read the coefficients by name, and then move each first state. An order must stay."""
        design, source = self.design, features_of(alignment.source, alignment.node(self.v))
        matrix, order = self.features.realigning(source, alignment), alignment.states(self.v)
        thetas = LogisticNotation(Design(source, len(order), design.is_ordinal)).read(entry)[None]
        if matrix is not None:
            thetas = design.converted(thetas, matrix)
        if order != sorted(order):
            if design.is_ordinal:
                alignment.require_same_order(self.v)
            thetas = design.with_states_reordered(thetas, np.array(order))
        return self.entry(thetas[0])

    def labels(self) -> pd.Index:
        node, states = self.graph.nodes[self.v], self.graph.states(self.v).labels
        if self.design.is_ordinal:
            thresholds = [f"(at most {state})" for state in states[:-1]]
            return label_index([*thresholds, *self.features.names()], "parameter")
        terms = label_index(["(intercept)", *self.features.names()], "parameter")
        if terms_of(self.graph, self.v) is not None:
            if len(states) == 2:
                return terms.rename(f"log-odds of {node}={states[1]}")
            terms = terms.rename(f"log-odds against {node}={states[0]}")
        return pd.MultiIndex.from_product([terms, label_index(states[1:], node)])
