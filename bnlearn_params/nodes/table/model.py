"""The local model of plain tables: one free distribution for each configuration of the parents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Flags, Floats, Ints, ranges, summed_by
from bnlearn_params.data.rows import Rows
from bnlearn_params.graph.alignment import Alignment
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.estimator import Setup
from bnlearn_params.nodes.local_model import TabularModel
from bnlearn_params.nodes.notation import ArrayNotation, Entry
from bnlearn_params.nodes.statistics import weighted_logs
from bnlearn_params.nodes.table.checks import checked_tables, flattened
from bnlearn_params.nodes.table.constrained import ConstrainedEstimator
from bnlearn_params.nodes.table.cpt import table_frame
from bnlearn_params.nodes.table.estimator import TableEstimator
from bnlearn_params.nodes.table.hierarchical.biases import is_shrunk, unadjusted_confounders
from bnlearn_params.nodes.table.hierarchical.learning import (
    learned_pseudo_counts,
    shared_uncertainty,
)
from bnlearn_params.nodes.table.layout import TableLayout
from bnlearn_params.nodes.table.priors import DEFAULT_PRIORS, Hierarchical, TablePrior
from bnlearn_params.nodes.table.tied_priors import tied_prior
from bnlearn_params.nodes.updates import Update, holds_back


class Tables(TabularModel):
    """The tables of any number of nodes, so that one NumPy call serves a whole network.

    θ and the statistics have the same flat `layout`. So have the factors, unless nodes are tied:
    then each of those has a copy of the shared table, and the counts of the copies add.
    """

    prior_types = (TablePrior,)

    def __init__(self, graph: Graph, nodes: Sequence[int]) -> None:
        super().__init__(graph, nodes)
        self.layout = TableLayout(graph, nodes)
        self.size = self.layout.size
        self.free_parameters = self.size - len(self.layout.row_widths)
        self.has_ties = len(self.layout.nodes) < len(self.nodes)

    def notation(self, v: int) -> "TableNotation":
        return TableNotation(self.graph, v)

    def part(self, v: int) -> slice:
        return self.layout.part(v)

    def factors(self, theta: Floats) -> Floats:
        return theta[self._places] if self.has_ties else theta

    @cached_property
    def _places(self) -> Ints:
        """For each cell of the factors, its place in θ."""
        tables = np.array([self.layout.place[v] for v in self.nodes])
        return ranges(self.layout.offsets[tables], self.layout.offsets[tables + 1])

    def _pooled(self, counts: Floats) -> Floats:
        return summed_by(self._places, counts, self.size) if self.has_ties else counts

    def observe(self, rows: Rows, counts: Floats) -> Floats:
        return self._pooled(counts)

    def settled(self, observed: Floats, counts: Floats) -> Floats:
        return self._pooled(counts)

    def expect(self, counts: Floats, summary: None, theta: Floats) -> Floats:
        return self._pooled(counts)

    def log_likelihood(self, statistics: Floats, theta: Floats) -> float:
        return weighted_logs(statistics, theta)

    def parameters_left(self, is_known: Flags) -> int:
        unknown_cells = self.layout.row_sums(1.0 - is_known)
        return int(np.maximum(unknown_cells - 1, 0).sum())

    def table(self, theta: Floats, v: int) -> Floats:
        return self.layout.table(theta, v)

    def counts(self, statistics: Floats, v: int) -> Floats:
        return self.layout.table(statistics, v)

    def support(self, statistics: Floats, v: int) -> Floats:
        by_row: Floats = statistics[self.part(v)].reshape(-1, self.graph.cards[v]).sum(1)
        return by_row

    def by_state(self, v: int, u: int) -> Ints:
        places = self.layout.table(np.arange(self.size), v)
        axis = [*self.graph.parents[v], v].index(u)
        return np.moveaxis(places, axis, 0).reshape(self.graph.cards[u], -1)

    def estimator(self, setup: Setup[Floats]) -> TableEstimator:
        alpha = fallback = None
        if setup.method != "mle":
            alpha, fallback = self._pseudo_counts(setup)
        is_fixed = self.layout.cells_of(setup.fixed) if setup.fixed else None
        if setup.fixed and setup.given is None:  # they are decisions, which need no given tables
            setup = replace(setup, given=self.layout.normalised(np.ones(self.size)))
        estimator = ConstrainedEstimator if setup.constraints else TableEstimator
        return estimator(self.layout, setup, alpha, fallback, is_fixed)

    def _pseudo_counts(self, setup: Setup[Floats]) -> tuple[Floats, Floats | None]:
        """Return the Dirichlet's α, and the rows that a prior wants where there are no counts."""
        alpha, fallback = np.empty(self.size), None
        for prior, nodes in self._nodes_by_prior(setup):
            has_all = len(nodes) == len(self.nodes)
            layout = self.layout if has_all else TableLayout(self.graph, nodes)
            cells = slice(None) if has_all else self.layout.cells_of(set(nodes))
            counts = _possible_counts(self.layout, setup)[cells] if setup.stored is None else None
            own, empty_rows = _prior_of(prior, layout, counts, setup.has_untilted_prior)
            if own is not None:
                alpha[cells] = own
            if empty_rows is not None:
                fallback = np.ones(self.size) if fallback is None else fallback
                fallback[cells] = empty_rows
        return alpha if setup.stored is None else setup.stored, fallback

    def _nodes_by_prior(self, setup: Setup[Floats]) -> list[tuple[TablePrior, list[int]]]:
        """Group the nodes, so that a prior which learns from the counts sees all of its tables."""
        default = DEFAULT_PRIORS.get(setup.method)
        groups: dict[int, tuple[TablePrior, list[int]]] = {}
        for v in self.nodes:
            prior = setup.priors.get(v, default)
            if id(prior) not in groups:
                assert isinstance(prior, TablePrior)
                groups[id(prior)] = prior, []
            groups[id(prior)][1].append(v)
        return list(groups.values())

    def _learners(self, setup: Setup[Floats]) -> Iterator[tuple[TableLayout, Floats]]:
        """Yield the layout of each learned prior's tables, and the counts that it learns from."""
        for prior, nodes in [] if setup.imitates_mle else self._nodes_by_prior(setup):
            if isinstance(prior, Hierarchical):
                counts = _possible_counts(self.layout, setup)[self.layout.cells_of(nodes)]
                yield TableLayout(self.graph, nodes), counts

    def shared_uncertainty(self, setup: Setup[Floats]) -> dict[int, Floats]:
        """Return by node how a learned prior's uncertainty moves the α of many rows at once.

        The axes are (row, state, factor), where the factors are independent standard normals.
        """
        found: dict[int, Floats] = {}
        for layout, counts in self._learners(setup):
            found |= shared_uncertainty(layout, counts, setup.has_untilted_prior)
        return {v: moves for v, moves in found.items() if v not in setup.fixed}

    def shrunk_nodes(self, setup: Setup[Floats], alpha: Floats) -> set[int]:
        """Return the nodes in which the `alpha` of an untilted prior biases a parent's effect."""
        found = set()
        for layout, counts in self._learners(setup) if setup.has_untilted_prior else ():
            tilted = learned_pseudo_counts(layout, counts)
            for v in set(layout.nodes).difference(setup.fixed):
                if is_shrunk(
                    layout.table(counts, v), self.table(alpha, v), layout.table(tilted, v)
                ):
                    found.add(v)
        return found

    def confounded_nodes(self, setup: Setup[Floats]) -> dict[int, list[int]]:
        """Return by node the confounding parents that its learned prior cannot adjust for."""
        return {
            u: [self.graph.parents[u][k] for k in places]
            for layout, counts in self._learners(setup)
            for v in layout.nodes
            if v not in setup.fixed and (places := unadjusted_confounders(layout.table(counts, v)))
            for u in self.graph.tied_with(v)
        }

    def stale_nodes(self, update: Update[Floats]) -> list[int]:
        return [v for v in self.nodes if self._is_stale(update, v)]

    def _is_stale(self, update: Update[Floats], v: int) -> bool:
        cells = self.part(v)
        filled = update.held[cells] - update.available[cells]
        before = weighted_logs(filled, update.before[cells])
        loss = before - weighted_logs(filled, update.after[cells])
        free_parameters = len(filled) - len(filled) // self.graph.cards[v]
        return holds_back(loss, self.filled_share(update, v), free_parameters)


def _prior_of(
    prior: TablePrior, layout: TableLayout, counts: Floats | None, is_untilted: bool
) -> tuple[Floats | None, Floats | None]:
    """Return a prior's α, unless no `counts` are given to find it from, and its empty rows."""
    is_learned = isinstance(prior, Hierarchical)
    if counts is None:
        return None, prior.empty_rows(layout)
    if len(layout.nodes) < len(layout.place) and not is_learned:
        return tied_prior(prior, layout)
    if is_learned and is_untilted:
        return learned_pseudo_counts(layout, counts, is_untilted=True), None
    return prior.pseudo_counts(layout, counts), prior.empty_rows(layout)


def _possible_counts(layout: TableLayout, setup: Setup[Floats]) -> Floats:
    """Return the counts that a prior may learn from.

    Cases against a zero have no say. Nor have those of a row that zeros settle, as after a death.
    """
    if setup.is_impossible is None:
        return setup.available
    is_possible = ~setup.is_impossible
    has_choice = layout.spread(layout.row_sums(1.0 * is_possible)) > 1
    return np.asarray(setup.available * (is_possible & has_choice))


class TableNotation(ArrayNotation):
    """A table may also be written as a bare array, or as a frame like that of `CPT.to_frame`."""

    def __init__(self, graph: Graph, v: int) -> None:
        super().__init__(graph, v, "table", bounds=(0, 1))
        self.axes = [*graph.parents[v], v]
        self.shape = graph.shape(self.axes)

    def realigned(self, entry: Entry, alignment: Alignment) -> Entry:
        return {self.name: alignment.table(entry[self.name], self.v)}

    def read(self, entry: object) -> Floats:
        layout = TableLayout(self.graph, [self.v])
        return checked_tables(layout, flattened(layout, [entry], "a table"))

    def frame(self, values: Floats) -> pd.DataFrame:
        return table_frame(self.graph, self.v, values.reshape(self.shape))
