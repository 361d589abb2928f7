"""The one pass over the data: the statistics of complete families, and what is left for EM.

A row's log-likelihood has one term for each family. Where a family is fully observed, its term
depends on the data only through statistics that never change, so those are counted once. The rest
of a block is planned once, as a `Shard`, which EM runs in every iteration.
"""

import operator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain

import numpy as np

from bnlearn_params.arrays import Codes, Floats, Ints
from bnlearn_params.data.encoding import log_jacobians
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.weights import Weighting
from bnlearn_params.engines.choice import log_likelihoods
from bnlearn_params.engines.counting.complete_rows import count_complete
from bnlearn_params.engines.e_step import Shard, distinct_rows, prepare
from bnlearn_params.engines.limits import UnnamedError
from bnlearn_params.errors import DataError, ImpossibleEvidenceError, advice
from bnlearn_params.graph.graph import Graph
from bnlearn_params.inference.refusals import REMEDY, named_error
from bnlearn_params.learning.changes import Changes
from bnlearn_params.learning.kept_cases import shard_for_node
from bnlearn_params.learning.partial_files import without_idle_decisions
from bnlearn_params.learning.pilot import Pilot
from bnlearn_params.model.assembly import Assembly, Statistics, assembly_of
from bnlearn_params.model.counts import SufficientStatistics
from bnlearn_params.model.estimators import Estimators, FitConfig
from bnlearn_params.nodes.estimator import Setup

_MOST_SOURCES = 20
SPARSE_VISITS = 2.0
"""From so many steps a visit on, EM starts from the visits."""
USE_EM = 'Use missing="em" or missing="available".'


class ImpossibleRowError(DataError, ImpossibleEvidenceError):
    """A row of training data that the fixed tables, or the zeros of EM's start, rule out."""


@dataclass(frozen=True)
class Reading:
    """What was found in some blocks of rows. Readings add.

    Attributes
    ----------
    sufficient
        The statistics of every fully observed family, with the numbers of rows and gaps.
    settled
        The part of those statistics that the shards leave out. It is the same in every E-step.
    weight, shard_weight
        The weight of all the rows, and that of the cases in the shards.
    sources
        The names of the first few files.
    barred, first_barred
        How many rows a constraint's zero rules out, and where the first of them is.
    skipped_steps
        The steps within sequences that the data has no row for.
    longest_sequence
        The most steps that a case has.
    pilot
        Some of the rows of the blocks that have gaps, for EM's starts.
    sample
        Some of all the rows, if the reader keeps them, to judge the shapes of numbers by.
    carried_forward
        Where most steps are skipped, some steps, of which a skipped one repeats the last row.
    changes
        Over time, and if the reader keeps a sample, how the nodes change.
    """

    sufficient: SufficientStatistics
    settled: Statistics
    weight: float
    shard_weight: float = 0.0
    sources: tuple[str, ...] = ()
    barred: int = 0
    first_barred: str = ""
    skipped_steps: int = 0
    longest_sequence: int = 1
    pilot: Pilot = field(default_factory=Pilot)
    sample: Pilot = field(default_factory=Pilot)
    changes: Changes = field(default_factory=Changes)
    carried_forward: Pilot = field(default_factory=Pilot)

    @property
    def steps_a_visit(self) -> float:
        return 1 + self.skipped_steps / max(self.sufficient.rows, 1)

    def __add__(self, other: "Reading") -> "Reading":
        return Reading(
            self.sufficient + other.sufficient,
            self.settled + other.settled,
            self.weight + other.weight,
            self.shard_weight + other.shard_weight,
            tuple(dict.fromkeys(self.sources + other.sources))[:_MOST_SOURCES],
            self.barred + other.barred,
            self.first_barred or other.first_barred,
            self.skipped_steps + other.skipped_steps,
            max(self.longest_sequence, other.longest_sequence),
            self.pilot + other.pilot,
            self.sample + other.sample,
            self.changes + other.changes,
            self.carried_forward + other.carried_forward,
        )


@dataclass(frozen=True)
class Reader:
    """Turns a block of rows into a `Reading` and a `Shard`, here or on a Dask worker.

    Attributes
    ----------
    missing
        "em" or "available", as in `fit`; or "settled", to leave no row for EM.
    remedy
        If it is given, a gap is an error that ends with it.
    required
        A θ from `zeros_of`, for the fixed tables and EM's start. A row against it is an error.
    constrained
        The same, with constraints and the zeros that an update keeps. A row against it is barred.
    """

    graph: Graph
    missing: str = "available"
    remedy: str = ""
    required: Floats | None = None
    constrained: Floats | None = None
    keeps_sample: bool = False

    def __call__(self, rows: Rows) -> tuple[Reading, Shard]:
        try:
            parts = [self._read(regime) for regime in self._regimes(rows)]
        except UnnamedError as error:
            remedy = REMEDY
            if self.missing == "em" and not rows.absent:  # a hidden node is never available
                option = advice('missing="available"', "--missing available")
                remedy += f" A fit with {option} needs no such sum."
            raise named_error(self.graph, error, remedy) from None
        readings, shards = zip(*parts, strict=True)
        shard = Shard(chain(*shards))
        if any(model.keeps_cases for model in assembly_of(self.graph).models):
            shard.families = self._families(self._alone(rows))
        reading = reduce(operator.add, readings)
        if shard and self.missing == "em":
            reading = replace(reading, pilot=self._pilot(rows))
        if self.keeps_sample and self.graph.continuous:
            sample = Pilot.of(_as_observed(self._alone(rows)), rows.is_first)
            reading = replace(reading, sample=sample)
        return reading, shard

    def _pilot(self, rows: Rows) -> Pilot:
        return Pilot.of(rows, None)

    def _families(self, rows: Rows) -> dict[int, tuple[Codes, Floats]]:
        """Return the distinct rows of each family that keeps its cases, where it counts."""
        found = {}
        for v in assembly_of(self.graph).nodes_where(lambda model: model.keeps_cases):
            codes = rows.codes(np.array([*self.graph.parents[v], v]))
            is_known = codes[-1] >= 0 if self.missing == "em" else codes.min(axis=0) >= 0
            is_counted = is_known & ~rows.interventions.get(v, np.False_)
            is_counted &= assembly_of(self.graph).model_of(v).informative(rows)
            found[v] = distinct_rows(codes, rows.row_weights() * is_counted)
        return found

    def _regimes(self, rows: Rows) -> list[Rows]:
        """Split the rows by which nodes were set by hand, as those have no factor there."""
        return rows.regimes()

    def _alone(self, rows: Rows) -> Rows:
        """Return the rows with a column for every node of the graph."""
        return rows

    def _refuse_gaps(self, rows: Rows, gaps: Ints) -> None:
        if self.remedy and gaps.any():
            v = int(gaps.nonzero()[0][0])
            where = rows.where(int((rows.columns[v] < 0).argmax()))
            raise DataError(f"In {where}, column {self.graph.name(v)} has a gap. {self.remedy}")

    def summary(self, rows: Rows) -> Reading:
        return self(rows)[0]

    def _read(self, rows: Rows) -> tuple[Reading, Shard]:
        if len(impossible := self._ruled_out(rows, self.required)):
            raise ImpossibleRowError(
                f"The case in {rows.where(impossible[0])} is impossible under the fixed tables or "
                "the zeros of EM's start. Correct the row, or free those tables."
            )
        if not len(barred := self._ruled_out(rows, self.constrained)):
            return self._counted(rows, self.missing)
        # A barred row has no completion, so it counts only where it is complete.
        apart, own_shard = self._counted(rows.take(barred), "available")
        possible = np.setdiff1d(np.arange(len(rows)), barred)
        reading, shard = self._counted(rows.take(possible), self.missing)
        apart = replace(apart, sufficient=replace(apart.sufficient, empty_rows=rows.empty_rows))
        apart = replace(
            apart, barred=apart.sufficient.rows, first_barred=self._first_barred(rows.take(barred))
        )
        return reading + apart, Shard(shard + own_shard)

    def _first_barred(self, barred: Rows) -> str:
        return barred.where(0)

    def _ruled_out(self, rows: Rows, zeros: Floats | None) -> Ints:
        """Return the rows that parameters from `zeros_of` make impossible."""
        if zeros is None or not len(rows):
            return np.empty(0, np.int64)
        return self._impossible(without_numbers(rows), zeros)

    def _impossible(self, rows: Rows, theta: Floats) -> Ints:
        assembly = assembly_of(self.graph)
        factors = assembly.factors_but(rows.set_by_hand)
        log_p, _ = log_likelihoods(assembly.factors, assembly.values(theta), rows, factors)
        return np.flatnonzero((log_p == -np.inf) & (rows.row_weights() > 0))

    def _counted(self, rows: Rows, missing: str) -> tuple[Reading, Shard]:
        """Count the complete families, and plan whatever needs a pass at each θ."""
        assembly = assembly_of(self.graph)
        if self.graph.decisions and not self.graph.is_dynamic:
            rows = without_idle_decisions(self.graph, rows)
        counts, gaps = count_complete(assembly.factors, rows)
        has_gaps = bool(np.count_nonzero(gaps))
        if rows.set_by_hand:
            counts *= assembly.factors.per_cell(assembly.factors_but(rows.set_by_hand))
        self._refuse_gaps(rows, gaps)
        settled = observed = assembly.observe(rows, counts)
        shard = Shard()
        if missing == "em" and (has_gaps or assembly.needs_passes):
            factors = assembly.factors_but(rows.set_by_hand)
            counts, shard = prepare(assembly.factors, _detached(rows), factors, counts, gaps)
            settled = assembly.settled(observed, counts)
        elif assembly.needs_passes:
            settled = assembly.settled(observed, counts)
            shard = Shard() if missing == "settled" else _complete_families(assembly, rows)
        if rows.absent:
            gaps[list(rows.absent)] = 0
        is_expected = missing == "em" and has_gaps
        weighting = Weighting.of(rows.weights)
        log_jacobian = 0.0
        if self.graph.transforms:
            log_jacobian = float(rows.row_weights() @ log_jacobians(self.graph, rows))
        sufficient = SufficientStatistics(
            observed, gaps, len(rows), rows.empty_rows, is_expected, weighting, log_jacobian
        )
        weight = weighting.total if weighting.rows else float(len(rows))
        sources = (rows.origin.file,) if rows.origin and rows.origin.file else ()
        return Reading(sufficient, settled, weight, shard.weight, sources), shard


def without_numbers(rows: Rows) -> Rows:
    """Return the rows with every observed number as 0, to be tested against `zeros_of`.

    No density is zero, so no number has a say in that. But its density under those makeshift
    parameters could be beyond floating point, even as a logarithm.
    """
    return replace(
        rows, reals={v: np.where(np.isnan(x), np.nan, 0.0) for v, x in rows.reals.items()}
    )


def _as_observed(rows: Rows) -> Rows:
    """Return the rows without the numbers that were set by hand."""
    are_set = rows.interventions.items()
    blanked = {v: np.where(marks, np.nan, rows.reals[v]) for v, marks in are_set if v in rows.reals}
    return replace(rows, reals=rows.reals | blanked)


def _detached(rows: Rows) -> Rows:
    """Copy what a shard could share with the user's frame, which may change before it is read.

    A fit reads its shards again for its first error bar. Solvers copy the codes themselves.
    """
    weights = None if rows.weights is None else rows.weights.copy()
    return replace(rows, weights=weights, reals={v: x.copy() for v, x in rows.reals.items()})


def _complete_families(assembly: Assembly, rows: Rows) -> Shard:
    """Give each node that is fitted in passes the rows that are complete for it."""
    shard = Shard()
    for v in assembly.nodes_where(lambda model: model.needs_passes):
        if v not in rows.set_by_hand:
            is_complete = rows.codes(np.array([*assembly.graph.parents[v], v])).min(axis=0) >= 0
            is_complete &= assembly.model_of(v).informative(rows)
            shard += shard_for_node(assembly, rows.take(np.flatnonzero(is_complete)), v)
    return shard


def require_rows(reading: Reading) -> Reading:
    if not reading.sufficient.rows:
        raise DataError("The data has no rows.")
    return reading


def zeros_of(
    assembly: Assembly,
    config: FitConfig,
    given: Floats | None,
    start: Floats | None,
    *,
    absorbs: bool = False,
) -> Floats | None:
    """Return parameters that are zero just where a fit's must be, or None if that is nowhere.

    Densities of numbers are on a standard scale, whatever the units of the fixed nodes and priors.
    A logistic node that `absorbs` has zeros too, which no cell shows.
    """
    if start is None and not config.restricts_parameters and not absorbs:
        return None
    estimators = Estimators(assembly, config, assembly.nothing, given, start)
    theta = estimators.start(np.random.default_rng(0), False)
    if assembly.values(theta).cells.all() and not absorbs:
        return None
    for model, part, nothing in zip(assembly.models, assembly.parts, assembly.nothing, strict=True):
        if model.density_scope and model.density_scope.reals:
            estimator = model.estimator(Setup("mle", {}, nothing))
            theta[part] = estimator.start(np.random.default_rng(0), False)
    return theta
