"""The feasible region of one node's table under its constraints, and the likeliest table in it.

`Between` bounds single cells. `Monotone` is first-order stochastic dominance between neighbouring
rows, which is linear in their cumulative sums. So the region is a convex polytope, and maximising
the concave Σ w log θ over it has no local optima. Tables have the axes (row, state).
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bnlearn_params.arrays import Flags, Floats, Ints, normalised
from bnlearn_params.errors import BayesNetError, ConvergenceWarning, StructureError, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.nodes.table import quadratic_programme as qp
from bnlearn_params.nodes.table.constraints import Between, Constraint, Monotone, bounded_cells

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_ROUNDING = 1e-12
"""How far from 1 a row's bounds may sum, through rounding alone."""
_TIGHT = 1e-7
"""A constraint that is met by less than this is reported as binding."""
_BISECTIONS = 62
"""Enough to narrow the range of a log scale, from −200 to 200, to the precision of a float."""
_MOST_STEPS = 60
"""Newton's method gives up after these."""
_TOLERANCE = 1e-13
"""The accuracy of the later quadratic programmes, and of the test for dominance."""
_LEAST_CELL = 1e-9
"""log θ is never expanded around a smaller θ. Newton's method stops at 100 times this error."""
_NO_WEIGHT = 1e-10
"""The weight of a cell with no cases, beside the mean cell, so that the optimum is unique."""
_SLIGHT_WEIGHT = 1e-6
"""Lighter cells may jitter for ever and do no harm, so they cause no warning."""
_VISIBLE_ERROR = 1e-5
"""A larger error in any other cell causes a warning."""


def dominance_slack(tables: Floats, earlier: Ints, later: Ints) -> Floats:
    """Return by how much the cumulative sums of the `earlier` rows exceed those of the `later`.

    There may be an axis of tables in front. The last sum of a row is always 1, and is left out.
    """
    slack: Floats = (tables[..., earlier, :] - tables[..., later, :]).cumsum(-1)[..., :-1]
    return slack


class Region:
    """The tables that the constraints on node v allow, with any cells that are `is_impossible`.

    Attributes
    ----------
    rows
        The number of each row, in an array with one axis for each parent.
    low, high : (row, state)
        The bounds of each cell.
    earlier, later
        Pairs of rows. Row `earlier[k]` has cumulative sums at least those of row `later[k]`.
    """

    def __init__(
        self,
        graph: Graph,
        v: int,
        constraints: Sequence[Constraint],
        is_impossible: Flags | None = None,
    ) -> None:
        self.graph, self.v, self.constraints = graph, v, constraints
        self._has_zeros = is_impossible is not None and bool(is_impossible.any())
        shape = graph.shape(graph.parents[v])
        self.rows = np.arange(math.prod(shape)).reshape(shape)
        self.low = np.zeros((self.rows.size, graph.cards[v]))
        self.high = np.ones_like(self.low)
        if is_impossible is not None:
            self.high[is_impossible.reshape(self.high.shape)] = 0
        pairs = [np.empty((2, 0), dtype=np.int64)]
        for constraint in constraints:
            if isinstance(constraint, Monotone):
                pairs.append(self._row_pairs(constraint))
            else:
                cells = self._cells(constraint)
                self.low[cells] = np.maximum(self.low[cells], constraint.low)
                self.high[cells] = np.minimum(self.high[cells], constraint.high)
        self.earlier, self.later = np.concatenate(pairs, axis=1)
        self._check_bounds()
        # Where the lower bounds use up a whole row, its other cells are impossible.
        self.high[(self.low.sum(1, keepdims=True) >= 1) & (self.low == 0)] = 0

    def _cells(self, constraint: Between) -> tuple[Ints, int]:
        """Return the rows and the state that a bound applies to."""
        rows, state = bounded_cells(self.graph, self.v, constraint)
        return np.ravel(self.rows[rows]), state

    def _row_pairs(self, constraint: Monotone) -> Ints:
        """Return the earlier and the later rows of all pairs one step of the parent apart."""
        u = self.graph.position(constraint.parent)
        for member in (self.v, u):
            self.graph.require_order(member, repr(constraint))
        by_state = np.moveaxis(self.rows, self.graph.parents[self.v].index(u), 0)
        if not constraint.increasing:
            by_state = by_state[::-1]
        return np.array([by_state[:-1].ravel(), by_state[1:].ravel()])

    def _check_bounds(self) -> None:
        """Refuse bounds that no row can meet. Only the solver can tell so of a dominance."""
        cannot_sum = (self.low.sum(1) > 1 + _ROUNDING) | (self.high.sum(1) < 1 - _ROUNDING)
        is_infeasible = cannot_sum | (self.low > self.high).any(1)
        if is_infeasible.any():
            row = int(is_infeasible.argmax())
            bounds = [c for c in self.constraints if isinstance(c, Between)]
            at_fault = [bound for bound in bounds if row in self._cells(bound)[0]]
            raise self._contradiction(at_fault, self.graph.given(self.v, row))

    def _contradiction(self, constraints: Iterable[Constraint], where: str = "") -> StructureError:
        names = [*map(repr, constraints), *["Zeros"] * self._has_zeros]
        return StructureError(
            f"The constraints on {self.graph.name(self.v)} contradict each other{where}: "
            f"{'; '.join(names)}. No table meets them all."
        )

    def holds(self, tables: Floats) -> Flags:
        """Mark the tables that are in the region. They have the axes (table, row, state)."""
        slack = dominance_slack(tables, self.earlier, self.later)
        is_within = ((self.low <= tables) & (tables <= self.high)).all(axis=(1, 2))
        return np.asarray(is_within & (slack >= 0).all(axis=(1, 2)))

    def binding(self, table: Floats, unconstrained: Floats) -> Iterator[Constraint]:
        """Yield the constraints that `table` only just meets, in rows that they have moved."""
        has_moved = np.abs(table - unconstrained).max(axis=1) > _TIGHT
        for constraint in self.constraints:
            if isinstance(constraint, Monotone):
                earlier, later = self._row_pairs(constraint)
                slack = dominance_slack(table, earlier, later)
                is_moved = has_moved[earlier] | has_moved[later]
            else:
                rows, state = self._cells(constraint)
                slack = np.abs(table[rows, state, None] - [constraint.low, constraint.high])
                is_moved = has_moved[rows]
            if (slack[is_moved] < _TIGHT).any():
                yield constraint

    def best(self, weights: Floats, fallback: Floats) -> Floats:
        """Return the table of the region that maximises Σ weights · log θ.

        Cells with no weight share what is left over in proportion to `fallback`.
        """
        if not weights.any():
            weights = fallback
        weights = np.where(self.high > 0, weights, 0)
        if weights.any():
            weights = weights / weights.mean()
        # The best table within the bounds alone is cheap, and often meets the rest as well.
        table = self._best_within_bounds(weights + 1e-30 * (fallback + 1e-30))
        if dominance_slack(table, self.earlier, self.later).min(initial=0) >= -_TOLERANCE:
            return table
        return self._best_by_newton(weights + _NO_WEIGHT * (fallback + _NO_WEIGHT), table)

    def _best_within_bounds(self, weights: Floats) -> Floats:
        """Maximise Σ weights · log θ under the bounds alone, row by row.

        By the Karush–Kuhn–Tucker conditions θ = clip(c · weights, low, high), with the c at which
        the row sums to 1. That sum rises with c, so bisection on log c finds it.
        """
        table = normalised(weights)
        rows = ((table < self.low) | (table > self.high)).any(axis=1)
        if not rows.any():
            return table
        shares, low, high = table[rows], self.low[rows], self.high[rows]
        over = np.full((len(shares), 1), 200.0)
        under = -over
        for _ in range(_BISECTIONS):
            middle = (under + over) / 2
            is_over = np.clip(shares * np.exp(middle), low, high).sum(1, keepdims=True) > 1
            under = np.where(is_over, under, middle)
            over = np.where(is_over, middle, over)
        table[rows] = np.clip(shares * np.exp(under), low, high)
        return table

    def _best_by_newton(self, weights: Floats, start: Floats) -> Floats:
        """Maximise Σ w log θ in the region, by Newton's method with one programme for each step.

        To second order around a point p, −w log θ is w / (2p²) · (θ − 2p)² plus a constant. So a
        step is the weighted projection of 2p onto the region. No cell of p may shrink more than
        tenfold in a step, which keeps it positive. `start` meets the bounds, but not the rest.
        """
        w = weights.ravel()
        row_totals = weights.sum(1).repeat(weights.shape[1])
        table, _ = self._project(start.ravel(), row_totals, tolerance=1e-5)
        point = np.maximum(table, start.ravel() / 10 + 1e-6)
        for step in range(_MOST_STEPS):
            # The first step starts far from the optimum, so a rough answer will do.
            tolerance = 1e-6 if step == 0 else _TOLERANCE
            table, is_solved = self._project(2 * point, w / point**2, tolerance)
            # The error after a step is about the square of the step, as a share of the point.
            errors = (table - point) ** 2 / point
            worst = errors[w > 10 * _NO_WEIGHT].max(initial=0)
            if is_solved and step > 0 and worst < 100 * _LEAST_CELL:
                break
            point = np.maximum(table, np.maximum(point / 10, _LEAST_CELL))
        if not is_solved or errors[w > _SLIGHT_WEIGHT].max(initial=0) > _VISIBLE_ERROR:
            warn(
                f"The table of {self.graph.name(self.v)} meets its constraints, but the solver "
                "stopped before it had found the likeliest such table. A stronger prior, such as "
                "Symmetric(1), makes the problem easier.",
                ConvergenceWarning,
            )
        # The solver meets the bounds only to its tolerance. Make them, and the row sums, exact.
        clipped = np.clip(table.reshape(weights.shape), self.low, self.high)
        return self._best_within_bounds(clipped + 1e-300)

    def _project(self, target: Floats, metric: Floats, tolerance: float) -> tuple[Floats, bool]:
        """Minimise Σ metric · (θ − target)² in the region, and say whether that succeeded.

        The cells of the table are laid end to end.
        """
        from scipy import sparse

        cells, offset = self._cells_from_sums
        quadratic = sparse.triu(cells.T @ sparse.diags(metric) @ cells, format="csc")
        linear = cells.T @ (metric * (offset - target))
        try:
            sums, is_solved = qp.solve(qp.Programme(quadratic, linear, self._polytope), tolerance)
        except qp.InfeasibleError:
            raise self._contradiction(self.constraints) from None
        except qp.SolverError as error:
            raise BayesNetError(
                f"The solver found no table for {self.graph.name(self.v)} within its constraints "
                f"({error}). They may leave no room: widen their bounds, or give fewer."
            ) from None
        return cells @ sums + offset, is_solved

    @cached_property
    def _cells_from_sums(self) -> tuple["csr_matrix", Floats]:
        """D and d such that θ = D x + d, where x has each row's cumulative sums but the last.

        The solver works on x. Rows then sum to 1 by construction, and a dominance compares
        just two unknowns.
        """
        from scipy import sparse

        rows, states = self.low.shape
        differences = sparse.eye(states, states - 1) - sparse.eye(states, states - 1, -1)
        cells = sparse.kron(sparse.eye(rows), differences, format="csr")
        return cells, np.tile(np.eye(states)[-1], rows)

    @cached_property
    def _polytope(self) -> qp.LinearConstraints:
        """The region, as constraints on the cumulative sums x."""
        from scipy import sparse

        rows, states = self.low.shape
        cells, offset = self._cells_from_sums
        low, high = self.low.ravel(), self.high.ravel()
        is_fixed = low == high
        is_capped = (low < high) & (high < 1)
        identity = sparse.eye(rows, format="csr")
        order = sparse.kron(identity[self.later] - identity[self.earlier], sparse.eye(states - 1))
        blocks = [
            (cells[is_fixed], (low - offset)[is_fixed]),  # θ = low
            (-cells[~is_fixed], (offset - low)[~is_fixed]),  # θ ≥ low
            (cells[is_capped], (high - offset)[is_capped]),  # θ ≤ high
            (order, np.zeros(order.shape[0])),  # x[later] ≤ x[earlier]
        ]
        matrix = sparse.vstack([matrix for matrix, _ in blocks], format="csc")
        bounds = np.concatenate([bounds for _, bounds in blocks])
        return qp.LinearConstraints(matrix, bounds, equalities=int(is_fixed.sum()))
