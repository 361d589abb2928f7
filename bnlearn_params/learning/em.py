"""Soft EM, accelerated by SQUAREM (Varadhan and Roland 2008)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnlearn_params.data.blocks import Blocks
from bnlearn_params.errors import ConvergenceWarning, warn
from bnlearn_params.graph.layout import Floats
from bnlearn_params.inference.sampling import generator
from bnlearn_params.learning.estimation import Estimator
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.shards import Shard, expectation
from bnlearn_params.model.report import Trace
from bnlearn_params.progress import progress_bar

_DEFAULT_RESTARTS = 5
_STEP_GROWTH = 4.0
_SMALLEST_LOG = -745.0


class _Point(NamedTuple):
    """Tables, the counts they were estimated from, their objective and their expected counts."""

    theta: Floats
    source: Floats | None
    objective: float
    expected: Floats


@dataclass(frozen=True)
class Problem:
    """Maximise log-likelihood of the shards + Σ (settled + β) log θ.

    `settled` counts do not depend on θ. `available` counts serve only to choose a start.
    """

    estimator: Estimator
    shards: Blocks[Shard]
    settled: Floats
    available: Floats

    @cached_property
    def beta(self) -> Floats:
        return self.estimator.exponents()

    @cached_property
    def maximise(self) -> Estimator:
        if self.estimator.is_exact_maximiser():
            return self.estimator
        return replace(self.estimator, method="bayes", alpha=self.beta)

    def evaluate(self, theta: Floats, source: Floats | None = None) -> _Point:
        """Take one pass over the data."""
        result = expectation(self.estimator.layout, self.shards, theta)
        logs = np.log(theta, out=np.full(len(theta), _SMALLEST_LOG), where=theta > 0)
        objective = result.log_likelihood + float(((self.settled + self.beta) * logs).sum())
        return _Point(theta, source, objective, result.counts + self.settled)

    def step(self, point: _Point) -> _Point:
        return self.evaluate(self.maximise(point.expected), point.expected)


def run_em(
    problem: Problem, options: EMOptions, start: Floats | None, progress: bool | None
) -> tuple[Floats, Trace]:
    """Return the expected counts of the best run, from which the estimator gives its tables."""
    runs = []
    with progress_bar("EM", "passes", progress) as advance:
        for theta in _starts(problem, options, start):
            runs.append(_climb(problem, theta, options, advance))
    counts, trace = max(runs, key=lambda run: run[1].objective[-1])
    if not trace.converged:
        warn(
            f"EM stopped at max_iter={options.max_iter} before it had converged. "
            "Raise max_iter or tol in EMOptions.",
            ConvergenceWarning,
        )
    return counts, replace(trace, restarts=tuple(run[1].objective[-1] for run in runs))


def _starts(problem: Problem, options: EMOptions, start: Floats | None) -> Iterator[Floats]:
    """Yield each run's first tables. A table with no complete rows gets noise to break symmetry."""
    estimator, layout = problem.estimator, problem.estimator.layout
    is_blind = layout.per_cell(np.add.reduceat(problem.available, layout.offsets[:-1]) == 0)
    if estimator.is_fixed is not None:
        is_blind &= ~estimator.is_fixed
    default = _DEFAULT_RESTARTS if is_blind.any() and start is None else 1
    random = generator(options.seed)
    # A zero in the start is kept unless the prior has a stake in that cell.
    allowed = 1.0 if start is None else (start > 0) | (problem.beta > 0)
    for run in range(default if options.restarts is None else max(options.restarts, 1)):
        if run == 0 and start is not None:
            lifted = (start == 0) & (problem.beta > 0)
            theta = layout.normalised(start + 1e-6 * lifted) if lifted.any() else start
        else:
            noisy = is_blind if run == 0 or is_blind.any() else True
            noise = random.standard_exponential(layout.size)
            known = problem.available + 1 / layout.spread(layout.row_widths)
            theta = layout.normalised((np.where(noisy, noise, known) + problem.beta) * allowed)
        yield estimator.with_fixed(theta)


def _climb(
    problem: Problem, theta: Floats, options: EMOptions, advance: Callable[[int], object]
) -> tuple[Floats, Trace]:
    best = problem.evaluate(theta)
    trace, converged, mark = [best.objective], False, best.objective
    passes = _accelerated(problem, best) if options.accelerate else _plain(problem, best)
    for point, ends_cycle in passes:
        advance(1)
        # EM cannot fall, but for rounding at the top; the better tables are the ones to keep.
        if point is not None and (point.objective >= best.objective or best.source is None):
            best = point
        trace.append(max(best.objective, trace[-1]))
        if ends_cycle:
            converged = trace[-1] - mark <= options.tol * abs(trace[-1])
            mark = trace[-1]
        if converged or len(trace) > options.max_iter:
            break
    assert best.source is not None
    return best.source, Trace(tuple(trace), len(trace) - 1, converged)


def _plain(problem: Problem, point: _Point) -> Iterator[tuple[_Point | None, bool]]:
    while True:
        point = problem.step(point)
        yield point, True


def _accelerated(problem: Problem, point: _Point) -> Iterator[tuple[_Point | None, bool]]:
    """Yield, after each pass, the point it reached if that is usable, and whether a cycle ends.

    A cycle takes two EM steps, extrapolates along them, and steadies the result with a third. If
    that has lost ground, the plain second step stands. The extrapolation is on √θ, where any
    point squares to valid tables and zeros stay zero.
    """
    estimator, longest = problem.estimator, _STEP_GROWTH
    while True:
        first = problem.step(point)
        yield first, first.objective <= point.objective
        roots = np.sqrt([point.theta, first.theta, problem.maximise(first.expected)])
        change, bend = roots[1] - roots[0], roots[2] - 2 * roots[1] + roots[0]
        ratio = float((change * change).sum()) / max(float((bend * bend).sum()), 1e-300)
        length = min(ratio**0.5, longest)
        if length > 1:
            squares = (roots[0] + 2 * length * change + length**2 * bend) ** 2
            jump = problem.evaluate(estimator.with_fixed(estimator.layout.normalised(squares)))
            yield None, False
            if jump.objective > -np.inf:
                point = problem.step(jump)
                is_better = point.objective >= first.objective
                yield (point, True) if is_better else (None, False)
                if is_better:
                    longest *= _STEP_GROWTH if length == longest else 1
                    continue
            longest = max(length / _STEP_GROWTH, 2.0)
        point = problem.step(first)
        yield point, True
