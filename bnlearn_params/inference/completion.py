"""Completing cases, for `impute` and `most_probable`: most probably, or at random."""

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.data.rows import Rows
from bnlearn_params.engines.choice import solvers_for
from bnlearn_params.engines.factor_graph import Values
from bnlearn_params.engines.sampling.variates import stream_seed
from bnlearn_params.engines.solver import Task, at_random, most_probably
from bnlearn_params.inference.own_units import imputed
from bnlearn_params.inference.refusals import naming
from bnlearn_params.inference.solving import engine_graph
from bnlearn_params.model.assembly import Joint, maximising_assembly


def best_completions(joint: Joint, rows: Rows) -> tuple[Rows, Flags, int]:
    """Return the filled rows, which of them are possible, and how many are approximate.

    An impossible case keeps its gaps. A continuous gap gets `Mixtures.imputed`, given the case as
    it came and not the states that are filled in.
    """
    assembly = joint.graph.derived(maximising_assembly)
    values = assembly.values(joint.theta)
    task = Task(assembly.factors.all_but())
    codes = rows.codes()
    reals = {v: numbers.copy() for v, numbers in rows.reals.items()}
    is_possible = np.ones(len(rows), dtype=np.bool_)
    approximate = 0
    with naming(joint.graph):
        for span, solver in solvers_for(engine_graph(assembly), rows, lambda roles: task):
            log_p, filled = solver.completions(values, most_probably(span.stop - span.start))
            is_possible[span] = log_p > -np.inf
            approximate += solver.approximate_count
            np.copyto(codes[:, span], filled.columns, where=is_possible[span])
            if with_gaps := [v for v, numbers in reals.items() if np.isnan(numbers[span]).any()]:
                _, mixtures = solver.mixtures(values, with_gaps)
                for v, mixture in zip(with_gaps, mixtures, strict=True):
                    fills = imputed(joint.graph, v, mixture)
                    np.copyto(reals[v][span], fills, where=np.isnan(reals[v][span]))
    return Rows(codes, rows.origin, reals=reals), is_possible, approximate


class RandomCompleter:
    """Draws the gaps of a block of rows from P(gaps | case, θ). It plans once, for any θ.

    `mean` is the network about which θ is drawn, and `passes` says how many draws will come.
    `approximate` counts the rows that are not solved exactly.
    """

    def __init__(self, mean: Joint, rows: Rows, passes: int) -> None:
        self.mean, self.rows = mean, rows
        task = Task(mean.factors.all_but(), passes=passes)
        with naming(mean.graph):
            self.solvers = list(solvers_for(engine_graph(mean.assembly), rows, lambda roles: task))
        self.approximate = sum(solver.approximate_count for _, solver in self.solvers)

    def completed(self, theta: Floats, random: np.random.Generator) -> tuple[Rows, Flags]:
        """Return the filled rows, and which are possible. An impossible case keeps its gaps."""
        reals = {v: numbers.copy() for v, numbers in self.rows.reals.items()}
        filled = Rows(self.rows.codes(), self.rows.origin, reals=reals)
        is_open = np.ones(len(filled), dtype=np.bool_)
        with naming(self.mean.graph):
            self._fill(filled, is_open, self.mean.assembly.values(theta), random)
            # A probability with a tiny pseudo-count can be drawn as exactly 0, by underflow.
            self._fill(filled, is_open, self.mean.values, random)
        return filled, ~is_open

    def _fill(
        self, rows: Rows, is_open: Flags, values: Values, random: np.random.Generator
    ) -> None:
        """Fill the open rows that these values allow, and mark them as no longer open."""
        codes, is_first = np.asarray(rows.columns), self.rows.is_first
        for span, solver in self.solvers:
            if not is_open[span].any():
                continue
            cases = span.stop - span.start if is_first is None else np.count_nonzero(is_first[span])
            rule = at_random(np.ones(cases, np.int64), stream_seed(random))
            log_p, drawn = solver.completions(values, rule)
            is_taken = is_open[span] & (log_p > -np.inf)
            # The solver's auxiliary variables come after the nodes, and are not wanted.
            np.copyto(codes[:, span], drawn.columns[: len(codes)], where=is_taken)
            for v, numbers in rows.reals.items():
                np.copyto(numbers[span], drawn.reals[v], where=is_taken & np.isnan(numbers[span]))
            is_open[span] &= ~is_taken
