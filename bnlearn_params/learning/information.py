"""The observed information of a fit with gaps, by Louis's formula.

EM's expected statistics look like complete data, whose information is I. The rows have told less:

    Λ = I − H,       H = Σ over cases of Cov(score of the completed case | its observed cells).

H is the *missing information* (Louis 1982). It is also the derivative of the expected score with
respect to the θ at which the gaps are filled in. So a column of it is the difference between two
E-steps, a small step apart along one of the standard axes (`nodes/axes.py`). That works for every
kind and engine, over time too, and adds over blocks of rows. A step in one row of a table concerns
few of the cases, and a solver that can tell which runs only those.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import groupby

import numpy as np

from bnlearn_params import settings
from bnlearn_params.arrays import Flags, Floats, Ints, spans
from bnlearn_params.engines.e_step import Part, Shard
from bnlearn_params.engines.factor_graph import Values
from bnlearn_params.engines.solver import Expectation
from bnlearn_params.learning.problem import Problem
from bnlearn_params.model.axes import NetworkAxes
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.information import MOST_AXES
from bnlearn_params.progress import progress_bar

_NEGLIGIBLE_SHARE = 1e-3
"""An axis with less of its information in doubt needs no correction but that of its variance."""
_LEAST_STEP = 1e-9
"""A shorter step belongs to an event with under a millionth of a case, and drowns in rounding."""
_LEAST_INFORMATION = 1e-9
_STEPPED_AXES = 64
_STEPPED_CELLS = 2**20
"""The most axes that are stepped along at once, and the most numbers in their values of θ."""


def is_measurable(axes: NetworkAxes) -> Flags:
    """Mark the axes along which a derivative can be taken by a difference."""
    return axes.is_free & (axes.steps > _LEAST_STEP)


def is_essential(fit: Fit) -> Flags:
    """Mark the parameters for which the complete families are no stand-in.

    They are those of the tables that have no complete family, and those of all other kinds.
    """
    assembly = fit.joint.assembly
    tables, marks = assembly.tables, np.ones(assembly.size, np.bool_)
    blind = {v for v in tables.nodes if not fit.complete_cases_of(v)}
    marks[assembly.parts[0]] = tables.layout.cells_of(blind)
    return marks


def places_with_gaps(fit: Fit, axes: NetworkAxes) -> Ints | None:
    """Return the axes on which to find the observed information, or None if they are too many.

    They are all that gaps bear on. Past `MOST_AXES`, they are just the essential ones, and the rest
    count only their complete families. That errs towards wide intervals.
    """
    is_affected = is_measurable(axes) & (axes.shares(fit.available) < 1 - _NEGLIGIBLE_SHARE)
    # An E-step that samples is not smooth in θ, so its differences would be noise.
    most = 0 if settings.approximate_draws and fit.history.approximate_rows else MOST_AXES
    for is_chosen in is_affected, is_affected & is_essential(fit):
        if np.count_nonzero(is_chosen) <= most:
            return is_chosen.nonzero()[0]
    return None


def stepped_thetas(axes: NetworkAxes, places: Ints) -> Iterator[tuple[slice, Floats]]:
    """Yield runs of the places, each with θ after a small step along every one of them."""
    for span in spans(len(places), min(max(_STEPPED_CELLS // axes.size, 1), _STEPPED_AXES)):
        if span[0] < span[1]:
            yield slice(*span), axes.stepped(places[slice(*span)])


@dataclass(frozen=True)
class MissingInformation:
    """Finds H for a shard, on some of the axes, here or on a Dask worker."""

    axes: NetworkAxes
    places: Ints

    def __call__(self, shard: Shard) -> Floats:
        axes, places = self.axes, self.places
        matrix = np.zeros((len(places), len(places)))
        if not shard:
            return matrix
        centre = axes.assembly.values(axes.centre)
        unrestricted = cache(lambda k: shard[k].solver.expectation(centre, shard[k].weights))
        with progress_bar("Error bars", "parameters", None, len(places)) as advance:
            for span, thetas in stepped_thetas(axes, places):
                changes = self._changes(shard, unrestricted, places[span], thetas)
                matrix[span] = axes.along(changes)[:, places] / axes.steps[places[span], None]
                advance(len(thetas))
        return (matrix + matrix.T) / 2

    def _changes(
        self, shard: Shard, unrestricted: Callable[[int], Expectation], places: Ints, thetas: Floats
    ) -> Floats:
        """Return the change in the expected ∂ℓ/∂θ if the gaps are filled in at each of `thetas`."""
        assembly, changes = self.axes.assembly, np.zeros_like(thetas)
        centre, rows = assembly.values(self.axes.centre), list(map(self._table_row, places))
        for row, numbers in groupby(range(len(places)), rows.__getitem__):
            parts = dict(enumerate(shard)) if row is None else _restricted(shard, *row)
            if not parts:
                continue
            at_centre = (
                unrestricted(k) if x.solver is shard[k].solver else _expectation(x, centre)
                for k, x in parts.items()
            )
            before = self._gradient(reduce(operator.add, at_centre), self.axes.centre)
            for j in numbers:
                values = assembly.values(thetas[j])
                after = reduce(operator.add, (_expectation(x, values) for x in parts.values()))
                changes[j] = self._gradient(after, thetas[j]) - before
        return changes

    def _table_row(self, place: int) -> tuple[int, int] | None:
        """Return the node and the row of a plain table that an axis moves, if it moves just one."""
        layout = self.axes.assembly.tables.layout
        if place >= layout.size:
            return None
        v, row = layout.locate(layout.row_of(place))
        return (v, row) if len(layout.graph.tied_with(v)) == 1 else None

    def _gradient(self, expectation: Expectation, filled_at: Floats) -> Floats:
        """Return ∂ℓ/∂θ at the centre, for cases whose gaps were filled in at another θ."""
        statistics = self.axes.assembly.expect(expectation, filled_at)
        return self.axes.estimators.gradient(statistics, self.axes.centre)


def _expectation(part: Part, values: Values) -> Expectation:
    return part.solver.expectation(values, part.weights)


def _restricted(shard: Shard, v: int, row: int) -> dict[int, Part]:
    """Return, by their number in the shard, the parts cut down to what one table row bears on."""
    found = ((k, solver.restricted(v, row), weights) for k, (solver, weights) in enumerate(shard))
    return {k: Part(own[0], weights[own[1]]) for k, own, weights in found if own}


class ObservedInformation:
    """Λ on some axes, for a problem's rows, settled statistics and prior together."""

    def __init__(self, problem: Problem, axes: NetworkAxes, places: Ints) -> None:
        self.problem, self.axes, self.places = problem, axes, places

    @cached_property
    def _at_centre(self) -> tuple[Floats, Floats]:
        """The expected score on the places, and I."""
        expected = self.problem.evaluate(self.axes.centre).expected
        return self.axes.score(expected)[self.places], self.axes.information(expected, self.places)

    def matrix(self) -> Floats:
        if not len(self.places):
            return np.empty((0, 0))
        missing = MissingInformation(self.axes, self.places)
        return self._at_centre[1] - self.problem.shards.total(missing) - missing(self.problem.kept)

    def times(self, vector: Floats) -> Floats:
        """Return Λ v from one E-step, after a step along v that is small on every axis."""
        if not vector.any():
            return vector
        axes, (score, complete), x = self.axes, self._at_centre, np.zeros(self.axes.size)
        length = 1 / np.abs(vector / axes.steps[self.places]).max()
        x[self.places] = length * vector
        moved = axes.score(self.problem.evaluate(axes.theta_at(x)).expected)[self.places]
        return np.asarray(complete @ vector - (moved - score) / length)


def positive_definite(precision: Floats, axes: NetworkAxes, places: Ints) -> Floats:
    """Give any direction that is flat, or curves upwards, the prior's information alone.

    That happens on a ridge, and where EM has stopped at a constraint or short of the top.
    """
    try:
        np.linalg.cholesky(precision - _LEAST_INFORMATION * np.eye(len(places)))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(precision)
        prior = axes.information(axes.assembly.nothing, places)
        least = np.maximum((vectors * (prior @ vectors)).sum(0), _LEAST_INFORMATION)
        precision = (vectors * np.where(values > _LEAST_INFORMATION, values, least)) @ vectors.T
    return precision
