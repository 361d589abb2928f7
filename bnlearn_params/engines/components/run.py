"""The connected components of a batch of rows: found and planned once, then run for any values."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnlearn_params import settings
from bnlearn_params.arrays import (
    GAP,
    Codes,
    Flags,
    Floats,
    Ints,
    logarithm,
    plain,
    ranges,
    starts_of,
    summed_by,
)
from bnlearn_params.engines.components import kernels, plan_kernels, split_kernels
from bnlearn_params.engines.components.kernels import Job, Tables
from bnlearn_params.engines.components.particles import Particles
from bnlearn_params.engines.components.split_kernels import COMPONENTS, EvidenceScopes, Lists
from bnlearn_params.engines.elimination.order_kernels import new_space
from bnlearn_params.engines.factor_graph import MOST_AXES, FactorGraph
from bnlearn_params.engines.limits import UnsampledError
from bnlearn_params.engines.sampling.variates import uniforms
from bnlearn_params.engines.solver import CompletionRule, Task
from bnlearn_params.threads import in_order, run_all

_JOB_WORK = 1_500_000  # the multiplications that make a job for a thread worth starting
_CLIQUE_WORK = 25  # what a clique costs apart from its cells, in multiplications
_UNCOMPILED_SECONDS = 1e-6  # one step of a kernel that runs as plain Python


class Solution(NamedTuple):
    """What sum-product finds. The last three are zeros or None unless the rows had weights."""

    log_p: Floats  # for each row, the logarithm of the product of its components' sums
    counts: Floats  # Σ over rows of weight · posterior, beside the graph's cells
    posteriors: Floats  # weight · posterior, beside the cells of the evidence factors
    errors: Floats | None  # the standard errors of those, if any component was sampled


def _holders(graph: FactorGraph) -> tuple[Ints, Ints]:
    """Return where each variable's list of the factors that hold it starts, and those lists."""
    members = graph.scopes.members
    factors = np.repeat(np.arange(len(graph)), np.diff(graph.scopes.start))
    order = members.argsort(kind="stable")
    return members[order].searchsorted(np.arange(len(graph) + 1)), factors[order]


def _trimmed(lists: Lists) -> Lists:
    """Let go of the spare space and of the hash table."""
    start = lists.start[: lists.used[0] + 1].copy()
    return Lists(start, lists.items[: start[-1]].copy(), np.empty(0, np.int64), lists.used)


class Components:
    """The distinct components of rows whose `codes` have the axes (row, variable).

    Row `rows[k]` has the component `numbers[k]`. After `plan`, each component has its `work` in
    multiplications, the `cells` of its workspace, and whether it `is_large` and so is sampled.
    """

    nodes_of: Callable[[Sequence[int]], list[int]] = sorted
    """Translates variables into the nodes that an error should name."""

    def __init__(self, graph: FactorGraph, codes: Codes, evidence: EvidenceScopes, task: Task):
        self.graph, self.row_count = graph, len(codes)
        holder_start, holders = graph.derived(_holders)
        # Kernels cannot allocate. At worst every gap is a component, with all its edges to factors.
        gaps = np.count_nonzero(codes == GAP, axis=0) * task.factors
        most, edges = int(gaps.sum()), int(gaps @ np.diff(holder_start)) + len(evidence.members)
        search = split_kernels.Search(
            holder_start,
            holders,
            wanted=task.factors,
            matters=task.factors if task.has_zeros is None else task.has_zeros,
            marks=np.zeros((split_kernels.MARK_ROWS, len(graph)), dtype=np.int64),
            evidence_links=np.empty((len(evidence.members), 2), dtype=np.int64),
            evidence_seen=np.zeros(len(evidence.offsets), dtype=np.bool_),
            shapes=split_kernels.new_lists(most, 3 * most + 4 * edges),
            components=split_kernels.new_lists(most, 2 * most + edges),
        )
        found = np.empty((2, most), dtype=np.int64)
        COMPONENTS.pays((codes.size + 30 * edges) * _UNCOMPILED_SECONDS)
        count = split_kernels.split_rows(graph.scopes, evidence, search, codes, found)
        self.rows, self.numbers = found[:, :count].copy()
        self.shapes, self.components = _trimmed(search.shapes), _trimmed(search.components)

    def plan(self, limit: float) -> None:
        """Plan each shape. Planning stops early if several need more cells than `limit`."""
        heads = self.shapes.start[:-1]
        variables, factors = self.shapes.items[heads], self.shapes.items[heads + 1]
        # A plan has a clique for each variable, and an input for each factor and each message.
        axes = np.minimum(variables, MOST_AXES + 1)
        size = variables * (1 + plan_kernels.FIELDS + 2 * axes) + (variables + factors) * (3 + axes)
        start, items = np.zeros(len(heads) + 1, np.int64), np.empty(size.sum(), np.int64)
        work, cells, rows = np.zeros((3, len(heads)))
        plans = plan_kernels.Plans(start, work, cells, rows, items)
        self.most_variables = most = int(variables.max(initial=1))
        buckets = np.empty((plan_kernels.BUCKET_ROWS, most + factors.max(initial=0)), np.int64)
        plan_kernels.plan_all(self.shapes, new_space(most, most), buckets, plans, limit)
        self.plans = plans._replace(items=items[: start[-1]].copy())
        shape_of = self.components.items[self.components.start[:-1]]
        self.cells, self.most_rows = cells[shape_of], rows[shape_of]
        self.work = (work + _CLIQUE_WORK * variables)[shape_of]
        self.is_large = self.cells > settings.tree_cells

    def __sizeof__(self) -> int:
        arrays = *self.shapes, *self.components, *self.plans, self.rows, self.numbers
        return sum(array.nbytes for array in arrays) + 3 * self.work.nbytes

    def sampled_rows(self) -> Ints:
        return np.unique(self.rows[self.is_large[self.numbers]])

    def described(self, number: int) -> tuple[Ints, Ints, Ints]:
        """Return a component's shape, the component's own list, and its variables."""
        component = self.components.items[slice(*self.components.start[number : number + 2])]
        shape = self.shapes.items[slice(*self.shapes.start[component[0] : component[0] + 2])]
        return shape, component, component[-shape[0] :]

    @cached_property
    def holding(self) -> NDArray[np.int32]:
        """The component that holds each gap, or −1. Axes: (variable, row)."""
        start, items = self.components.start, self.components.items
        sizes = self.shapes.items[self.shapes.start[items[start[self.numbers]]]]
        stops = start[self.numbers + 1]  # a component's list ends with its variables
        result = np.full((len(self.graph), self.row_count), -1, np.int32)
        variables = items[ranges(stops - sizes, stops)]
        result[variables, self.rows.repeat(sizes)] = self.numbers.repeat(sizes)
        return result

    def only(self, rows: Ints, numbers: Ints) -> "Components":
        """Keep the plans, and just the component `numbers[k]` of the row `rows[k]`, for each k."""
        result = copy.copy(self)
        vars(result).pop("holding", None)
        kept, result.numbers = np.unique(numbers, return_inverse=True)
        starts, stops = self.components.start[kept], self.components.start[kept + 1]
        items = self.components.items[ranges(starts, stops)]
        result.components = self.components._replace(start=starts_of(stops - starts), items=items)
        result.rows, result.work, result.is_large = rows, self.work[kept], self.is_large[kept]
        result.cells, result.most_rows = self.cells[kept], self.most_rows[kept]
        return result

    def _job(self, tables: Tables, numbers: Ints, log_p: Floats) -> Job:
        """Return a job whose workspace suffices for some components."""
        cells = np.empty(int(self.cells[numbers].max()))
        places = np.empty(int(self.most_rows[numbers].max()), dtype=np.uint64)
        space = kernels.Workspace(cells, places, np.empty(self.most_variables, dtype=np.int64))
        return Job(self.components, self.plans, tables, space, log_p)

    def _runs(self, numbers: Ints) -> list[slice]:
        """Cut a list of components into runs of even work, each worth its own array of counts."""
        done = self.work[numbers].cumsum()
        if not len(done):
            return []
        COMPONENTS.pays(done[-1] * 3 * _UNCOMPILED_SECONDS)
        runs = math.ceil(done[-1] / max(_JOB_WORK, 8 * self.graph.size))
        cuts = np.unique(done.searchsorted(np.arange(1, runs) * done[-1] / runs)).tolist()
        return [slice(a, b) for a, b in pairwise([0, *cuts, len(done)]) if a < b]

    def _passes(self, cells: Floats, logs: Floats, log_p: Floats) -> Iterator[tuple[Tables, Flags]]:
        """Yield plain tables for all exact components, then logarithms for those that got NaN."""
        # Positive evidence must not become zero unnoticed. At e⁻⁶⁹⁰ it counts as an underflow.
        evidence = np.exp(np.where(logs > -np.inf, np.maximum(logs, -690), -np.inf))
        yield Tables(plain(cells), evidence, False), ~self.is_large
        if (underflowed := np.isnan(log_p)).any():
            yield Tables(logarithm(cells), logs, True), underflowed

    def _sample(self, k: int, cells: Floats, logs: Floats, seed: int) -> tuple[float, Particles]:
        """Return the estimated log of the sum of component k, and its particles."""
        shape, component, variables = self.described(k)
        particles = Particles(shape, component, (logarithm(cells), logs), seed + k)
        parents_first = self.graph.scopes.order.argsort()[variables].argsort()
        try:
            return particles.sample(parents_first), particles
        except UnsampledError as error:
            error.variables = self.nodes_of(variables.tolist())
            raise

    def solve(self, cells: Floats, logs: Floats, weights: Floats | None) -> Solution:
        """Run sum-product on the graph's `cells` and the `logs` of the evidence factors.

        Without the rows' `weights`, only the forward pass is run.
        """
        log_p, counts = np.zeros(len(self.work)), np.zeros(len(cells))
        posteriors = np.zeros(len(logs))
        errors = np.zeros(len(logs)) if self.is_large.any() else None
        size, totals = 0, cells[:0]
        if weights is not None and len(log_p):
            size, totals = len(cells), summed_by(self.numbers, weights[self.rows], len(log_p))

        def run(tables: Tables, numbers: Ints) -> Floats:
            # Threads can share `posteriors`, as an evidence factor lies in only one component.
            out = Tables(np.zeros(size), posteriors, False)
            kernels.solve(self._job(tables, numbers, log_p), numbers, totals, out)
            return out.cells

        for tables, is_chosen in self._passes(cells, logs, log_p):
            numbers = is_chosen.nonzero()[0]
            for own in in_order(partial(run, tables), [numbers[r] for r in self._runs(numbers)]):
                counts[:size] += own
        for number in np.flatnonzero(self.is_large).tolist():
            log_p[number], particles = self._sample(number, cells, logs, 0)
            for factor in particles.factors if size else ():
                at, posterior, error = particles.posterior(factor)
                (posteriors if factor.is_evidence else counts)[at] += totals[number] * posterior
                if factor.is_evidence and errors is not None:
                    errors[at] = error
        by_row = summed_by(self.rows, log_p[self.numbers], self.row_count)
        return Solution(by_row, counts, posteriors, errors)

    def complete(self, cells: Floats, logs: Floats, rule: CompletionRule, codes: Codes) -> Floats:
        """Fill `codes`, whose axes are (variable, completion), and return log P for each row."""
        log_p, order = np.zeros(len(self.work)), self.numbers.argsort(kind="stable")
        found = np.stack([self.rows[order], self.numbers[order]], axis=1)
        seed = int(rule.seed) + rule.first

        def run(tables: Tables, pairs: Ints) -> None:
            kernels.complete(self._job(tables, pairs[:, 1], log_p), pairs, rule, codes)

        for tables, is_chosen in self._passes(cells, logs, log_p):
            pairs = found[is_chosen[found[:, 1]]]
            run_all(partial(run, tables), [pairs[r] for r in self._runs(pairs[:, 1])])
        for number in np.flatnonzero(self.is_large).tolist():
            log_p[number], particles = self._sample(number, cells, logs, seed)
            rows = self.rows[self.numbers == number]
            draws = ranges(rule.starts[rows], rule.starts[rows + 1])
            variates = uniforms(rule.seed, rule.first + draws, -1)
            states = particles.best() if rule.maximise else particles.drawn(variates)
            codes[self.described(number)[2][:, None], draws] = states
        return summed_by(self.rows, log_p[self.numbers], self.row_count)
