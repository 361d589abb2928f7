"""The junction tree as a `Solver`: one plan, run for all rows of a batch.

The tree does not rescale its products. A row whose probability comes out under `TINY` may have
underflowed, so it is solved again by the component engine, which does.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from bnlearn_params.arrays import GAP, Codes, Floats, Ints, logarithm, plain, ranges
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.components.solver import ComponentSolver
from bnlearn_params.engines.elimination.pruning import with_free_targets
from bnlearn_params.engines.factor_graph import FactorGraph, Values
from bnlearn_params.engines.junction_tree import run
from bnlearn_params.engines.junction_tree.plan import Plan, make_plan
from bnlearn_params.engines.junction_tree.plan_format import TINY, Inputs
from bnlearn_params.engines.solver import (
    Answers,
    CompletionRule,
    DiscreteRows,
    Expectation,
    Solver,
    Task,
    at_random,
)

_MOST_STACKED_CELLS = 2**22
"""How many cells of different values are held side by side, to be run in one pass."""


def _no_soft_evidence(graph: FactorGraph) -> Floats:
    return np.ones(graph.scopes.state_start[-1])


def inputs_of(
    graph: FactorGraph, cells: Floats, codes: Codes, likelihoods: Mapping[int, Floats]
) -> Inputs:
    """Return the arrays that a plan reads. All rows share the soft evidence in `likelihoods`."""
    likelihood = graph.derived(_no_soft_evidence)
    if likelihoods:
        likelihood = likelihood.copy()
        starts = graph.scopes.state_start
        for v, vector in likelihoods.items():
            likelihood[starts[v] : starts[v + 1]] = vector[0]
    return Inputs(plain(cells).reshape(-1, graph.size), likelihood, codes)


def plan_for(graph: FactorGraph, roles: Ints, task: Task, rows: int) -> Plan:
    """Plan a task for so many rows, or raise `EntangledError` if the tree would be too large."""
    roles = with_free_targets(roles, task.targets)
    return make_plan(
        graph, roles, task.factors, task.targets, rows=rows * task.passes, gradients=task.gradients
    )


class JunctionTreeSolver(Solver):
    """`codes` has the axes (column of the plan, row). All rows share the `likelihoods`."""

    def __init__(
        self,
        graph: FactorGraph,
        plan: Plan,
        task: Task,
        codes: Codes,
        likelihoods: Mapping[int, Floats],
    ) -> None:
        self.graph = graph
        self.plan = plan
        self.task = task
        self.codes = codes
        self.likelihoods = likelihoods

    def __sizeof__(self) -> int:
        return self.codes.nbytes + sum(array.nbytes for array in self.plan.program)

    def _inputs(self, values: Values) -> Inputs:
        return inputs_of(self.graph, values.cells, self.codes, self.likelihoods)

    def _all_codes(self, rows: Ints) -> Codes:
        """Return some rows with a code for every variable. Those that are not read are gaps."""
        codes = np.full((len(self.graph), len(rows)), GAP, dtype=self.codes.dtype)
        codes[self.plan.columns] = self.codes[:, rows]
        return codes

    def _fallback(self, rows: Ints) -> ComponentSolver:
        """Return a solver that cannot underflow, for some of the rows."""
        likelihoods = {v: np.repeat(vector, len(rows), 0) for v, vector in self.likelihoods.items()}
        task = replace(self.task, settled=False)  # a tree counts all its factors, observed or not
        return ComponentSolver(
            self.graph, Rows(self._all_codes(rows), likelihoods=likelihoods), task
        )

    def answers(self, values: Values) -> Answers:
        """Here `values.cells` may have a first axis, with one set of cells for each row."""
        p, joint = run.posteriors(self.plan, self._inputs(values))
        if p.min() >= TINY:
            return Answers(np.log(p), joint)
        log_p = logarithm(p)
        tiny = (p < TINY).nonzero()[0]
        if values.cells.ndim == 1:
            log_p[tiny], joint[tiny], _ = self._fallback(tiny).answers(values)
        else:
            for row in tiny[:, None]:
                log_p[row], joint[row], _ = self._fallback(row).answers(
                    Values(values.cells[row[0]])
                )
        return Answers(log_p, joint)

    def repeated(self, times: int) -> "JunctionTreeSolver":
        """Return a solver with this one's only row so many times."""
        codes = self.codes.repeat(times, axis=1)
        return JunctionTreeSolver(self.graph, self.plan, self.task, codes, self.likelihoods)

    def answers_under(self, draws: Iterable[Values]) -> Answers:
        """Run many sets of values in one pass, each in the vector lane that a row would have."""
        cells = (values.cells for values in draws)
        parts = []
        while stack := list(islice(cells, max(_MOST_STACKED_CELLS // self.graph.size, 1))):
            parts.append(self.repeated(len(stack)).answers(Values(np.array(stack))))
        log_p, joint, _ = zip(*parts, strict=True)
        return Answers(np.concatenate(log_p), np.concatenate(joint))

    def expectation(self, values: Values, weights: Floats) -> Expectation:
        counts = np.zeros(self.graph.size)
        p, counts[self.plan.factor_cells] = run.expected_counts(
            self.plan, self._inputs(values), weights
        )
        tiny = (p < TINY).nonzero()[0]
        p[tiny] = 1  # such rows have added nothing to the counts either
        total = Expectation(counts, log_likelihood=float((np.log(p) * weights).sum()))
        if len(tiny):
            total += self._fallback(tiny).expectation(values, weights[tiny])
        return total

    @cached_property
    def _column_of(self) -> dict[int, Codes]:
        return dict(zip(self.plan.columns.tolist(), self.codes, strict=True))

    def restricted(self, v: int, row: int) -> "tuple[Solver, Ints] | None":
        """Keep the rows that allow that configuration of the parents, and have a gap in the family.

        In any other row, the table's row is either not read or is a constant factor of P(row).
        """
        if v not in self.plan.factors:
            return None
        # A variable that the plan does not read is never observed, or has a single state.
        *parents, own = (self._column_of.get(u, GAP) for u in self.graph.scope_of[v])
        is_allowed, has_gap = np.ones(self.codes.shape[1], np.bool_), own == GAP
        states = np.unravel_index(row, self.graph.shapes[v][:-1])
        for codes, state in zip(parents, states, strict=True):
            is_allowed &= (codes == GAP) | (codes == state)
            has_gap = has_gap | (codes == GAP)
        if not len(chosen := (is_allowed & has_gap).nonzero()[0]):
            return None
        codes = self.codes.take(chosen, axis=1)
        return JunctionTreeSolver(self.graph, self.plan, self.task, codes, self.likelihoods), chosen

    def completions(self, values: Values, rule: CompletionRule) -> tuple[Floats, Rows]:
        p, cells = run.completions(self.plan, self._inputs(values), rule)
        # A factor's own variable is its last axis, so the cell that was taken gives its state.
        factors = self.plan.factors
        offsets = self.graph.offsets[factors].astype(np.int32)
        codes = np.full((len(self.graph), len(cells)), GAP, dtype=self.codes.dtype)
        codes[factors] = ((cells - offsets) % self.graph.cards[factors].astype(np.int32)).T
        log_p = logarithm(p)
        tiny = (p < TINY).nonzero()[0]
        if len(tiny):
            starts, stops = rule.starts[tiny], rule.starts[tiny + 1]
            rule = at_random(stops - starts, rule.seed, rule.first)._replace(maximise=rule.maximise)
            log_p[tiny], filled = self._fallback(tiny).completions(values, rule)
            codes[:, ranges(starts, stops)] = filled.columns
        return log_p, Rows(codes)

    def discrete_rows(self) -> DiscreteRows | None:
        if self.likelihoods:
            return None
        codes = self._all_codes(np.arange(self.codes.shape[1]))
        return DiscreteRows(codes, self.plan.factors, settled=False)

    def drawn(self, values: Values, rule: CompletionRule) -> Expectation:
        p, cells = run.completions(self.plan, self._inputs(values), rule)
        if p.min() < TINY:
            return self._fallback(np.arange(len(p))).drawn(values, rule)
        return Expectation(np.bincount(cells.ravel(), minlength=self.graph.size).astype(np.float64))
