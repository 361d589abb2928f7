"""The local model of one logistic node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats, starts_of
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.factor_graph import MOST_AXES, Density
from bnlearn_params.engines.moments import Moments
from bnlearn_params.errors import StructureError, TooLargeError, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.kind import Kind
from bnlearn_params.graph.labels import Label, label_index
from bnlearn_params.nodes.columns import column_moments, moments_as_numbers, moments_from
from bnlearn_params.nodes.local_model import (
    LocalModel,
    Setup,
    by_parent,
    entry_fields,
    finite_array,
)
from bnlearn_params.nodes.logistic.curve import Design, LogisticCurve, Quadratic
from bnlearn_params.nodes.logistic.estimator import LogisticEstimator

_MOST_COUNTED_CELLS = 2**16
_MOST_PARAMETERS = 4000


@dataclass(frozen=True)
class Logistic(Kind):
    """A discrete node whose logits add over its parents, discrete or continuous.

    The parameters are `{"intercept": a, "coefficients": {parent: a}}`. Their last axis has the
    log-odds of each later state against the first. A discrete parent's coefficients have an axis
    in front, for its later states against its first.

    `ordinal` is proportional odds: logit P(at most a state) = its threshold − Σ coefficients. The
    parameters then have `"thresholds"` for `"intercept"`, and coefficients have no last axis.
    """

    ordinal: bool = False
    takes_numbers = True

    def local_model(self, graph: Graph, v: int) -> "LogisticModel":
        if self.ordinal:
            graph.require_order(v, "kinds.Logistic(ordinal=True)")
        family = [*graph.parents[v], v]
        is_small = (
            math.prod(graph.shape(family)) <= _MOST_COUNTED_CELLS and len(family) <= MOST_AXES
        )
        is_counted = is_small and not graph.continuous_parents(v)
        return (LogisticModel if is_counted else _RowByRow)(graph, v, bool(self.ordinal))


class LogisticModel(LocalModel):
    """A small discrete family: its factor is its table, and its statistics are counts."""

    def __init__(self, graph: Graph, v: int, is_ordinal: bool) -> None:
        super().__init__(graph, [v])
        self.v = v
        self.discrete = graph.discrete_parents(v)
        self.reals = graph.continuous_parents(v)
        self.design = Design(
            graph.shape(self.discrete), len(self.reals), graph.cards[v], is_ordinal
        )
        self.size = self.free_parameters = self.design.size
        self.first = "thresholds" if is_ordinal else "intercept"
        if self.size > _MOST_PARAMETERS:
            raise TooLargeError(
                f"The logistic node {graph.name(v)} would have {self.size:,} parameters, past the "
                f"limit of {_MOST_PARAMETERS:,}. Give it fewer parents or states."
            )

    def form(self, theta: Floats) -> LogisticCurve:
        return LogisticCurve(self.design, theta)

    def table(self, theta: Floats, v: int) -> Floats:
        shape = self.design.cards
        codes = np.indices(shape).reshape(len(shape), math.prod(shape))
        return (
            self.form(theta).probabilities(codes, np.empty((0, codes.shape[1]))).reshape(*shape, -1)
        )

    def factors(self, theta: Floats) -> Floats:
        return super().factors(theta) if self.density else self.table(theta, self.v).ravel()

    def _expand(self, counts: Floats, theta: Floats) -> Quadratic:
        cells = counts.nonzero()[0]
        codes = np.array(np.unravel_index(cells, self.graph.shape([*self.discrete, self.v])))
        return self.form(theta).summarise(codes, np.empty((0, len(cells))), counts[cells])

    def estimator(self, setup: Setup) -> LogisticEstimator:
        known = Moments.zeros(0, 1), float(setup.available.sum())
        return LogisticEstimator(
            self.graph.name(self.v), self.design, setup.method, *known, self._expand, True
        )

    def _shapes(self) -> list[tuple[int, ...]]:
        last = () if self.design.is_ordinal else (self.design.logits,)
        return [(card - 1, *last) for card in self.design.cards] + [last] * len(self.reals)

    def read(self, entries: Sequence[Any]) -> Floats:
        graph, v = self.graph, self.v
        first, given = entry_fields(
            graph, v, entries[0], [self.first, "coefficients"], "coefficients"
        )
        pairs = zip(
            by_parent(graph, v, self.discrete + self.reals, given, "coefficients"),
            self._shapes(),
            strict=True,
        )
        intercepts = finite_array(graph, v, first, (self.design.logits,), self.first)
        if self.design.is_ordinal and (np.diff(intercepts) < 0).any():
            raise StructureError(
                f"The thresholds of {graph.name(v)} must rise, unlike {shown(first)}."
            )
        return np.concatenate(
            [intercepts, *(finite_array(graph, v, *pair, "coefficients") for pair in pairs)],
            axis=None,
        )

    def parameters(self, theta: Floats, v: int) -> dict[str, Any]:
        shapes = self._shapes()
        first, *parts, _ = np.split(theta, self.design.logits + starts_of(map(math.prod, shapes)))
        triples = zip(self.discrete + self.reals, parts, shapes, strict=True)
        return {
            self.first: first,
            "coefficients": {self.graph.nodes[u]: x.reshape(shape)[()] for u, x, shape in triples},
        }

    def labels(self, v: int) -> pd.Index:
        graph, states = self.graph, self.graph.states(v).labels
        terms: list[Label] = [
            f"{graph.nodes[u]}={x}" for u in self.discrete for x in graph.states(u).labels[1:]
        ]
        terms += [graph.nodes[u] for u in self.reals]
        if self.design.is_ordinal:
            return label_index(
                [*(f"(at most {state})" for state in states[:-1]), *terms], "parameter"
            )
        levels = (
            label_index(["(intercept)", *terms], "parameter"),
            label_index(states[1:], graph.nodes[v]),
        )
        return pd.MultiIndex.from_product(levels)


@dataclass(frozen=True)
class _Expanded:
    """Statistics that depend on θ. `complete` counts the rows that have the whole family."""

    quadratic: Quadratic
    columns: Moments
    complete: float = 0.0

    def __add__(self, other: "_Expanded") -> "_Expanded":
        return _Expanded(
            self.quadratic + other.quadratic,
            self.columns + other.columns,
            self.complete + other.complete,
        )

    def __mul__(self, factor: float) -> "_Expanded":
        return _Expanded(self.quadratic * factor, self.columns * factor, self.complete * factor)


class _RowByRow(LogisticModel):
    """Any other family. Each pass over the rows is one step of Newton's method."""

    needs_passes = True

    def __init__(self, graph: Graph, v: int, is_ordinal: bool) -> None:
        super().__init__(graph, v, is_ordinal)
        self.density = Density(v, (*self.discrete, v), tuple(self.reals))

    def observe(self, rows: Rows, counts: Floats) -> _Expanded:
        is_complete = rows.codes(np.array([*self.graph.parents[self.v], self.v])).min(axis=0) >= 0
        complete = float(rows.row_weights()[is_complete].sum())
        return _Expanded(Quadratic.zero(self.design), column_moments(rows, self.reals), complete)

    def settled(self, observed: _Expanded, counts: Floats) -> _Expanded:
        return observed

    def expect(self, counts: Floats, summary: Quadratic | None, theta: Floats) -> _Expanded:
        return _Expanded(summary or Quadratic.zero(self.design), Moments.zeros(len(self.reals), 1))

    def log_likelihood(self, statistics: _Expanded, theta: Floats) -> float:
        return statistics.quadratic.at(theta)

    def estimator(self, setup: Setup) -> LogisticEstimator:
        known = setup.available.columns, setup.available.complete
        return LogisticEstimator(
            self.graph.name(self.v), self.design, setup.method, *known, _quadratic_of, False
        )

    def counts(self, statistics: _Expanded, v: int) -> Floats:
        return np.array(statistics.quadratic.cases)

    def write_statistics(self, statistics: _Expanded) -> Floats:
        q = statistics.quadratic
        parts = (
            [statistics.complete, q.cases, q.constant],
            moments_as_numbers(statistics.columns),
            q.centre,
            q.slope,
            q.curvature,
        )
        return np.concatenate(parts, axis=None)

    def read_statistics(self, numbers: Floats) -> _Expanded:
        cuts = np.cumsum([3, 3 * len(self.reals), self.design.features, self.size])
        (complete, cases, constant), columns, centre, slope, curvature = np.split(numbers, cuts)
        quadratic = Quadratic(
            self.design, cases, centre, constant, slope, curvature.reshape(self.size, self.size)
        )
        return _Expanded(quadratic, moments_from(columns, len(self.reals), 1), complete)


def _quadratic_of(statistics: _Expanded, theta: Floats) -> Quadratic:
    return statistics.quadratic
