"""From blocks or statistics to a fit. Arguments are already checked."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bnlearn_params import settings
from bnlearn_params.arrays import Floats
from bnlearn_params.data.blocks import Blocks
from bnlearn_params.data.rows import Rows
from bnlearn_params.errors import DataError, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.learning.em import Problem, run_em
from bnlearn_params.learning.expert import Expert
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.over_time import reader_for
from bnlearn_params.learning.reading import Reading, require_rows, review
from bnlearn_params.model.assembly import Joint, Statistics, assembly_of
from bnlearn_params.model.counts import Tally
from bnlearn_params.model.estimators import Estimators, Recipe
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.network import joint_of
from bnlearn_params.model.report import Course
from bnlearn_params.nodes.table.priors import PseudoCounts


class Basis(NamedTuple):
    """What a fit builds on: the fixed nodes' parameters, and for an update the old fit."""

    given: Floats | None = None
    old: Fit | None = None


def fit_blocks(
    graph: Graph,
    recipe: Recipe,
    blocks: Blocks[Rows],
    basis: Basis,
    options: EMOptions,
    progress: bool | None,
) -> Fit:
    start = None
    if options.start is not None and (recipe.missing == "em" or assembly_of(graph).needs_passes):
        theirs = joint_of(options.start)
        start = assembly_of(graph).aligned(theirs.theta, theirs.graph, "the start")
    reading, shards = blocks.split(reader_for(graph, recipe, basis.given, start), settings.em_bytes)
    _check_rows(reading, recipe, basis)
    available, settled = _with_old(reading.tally.statistics, reading.settled, basis)
    estimators = Estimators(assembly_of(graph), recipe, available, basis.given, start)
    if not reading.part_weight:
        return _fit(estimators, recipe, reading, basis, settled, None, Course())
    if basis.old is not None:
        start = estimators.resumed(basis.old.joint.theta)
    elif start is not None:
        start = estimators.admitted(start)
    problem = Problem(estimators, shards, settled, reading.part_weight)
    point, course = run_em(problem, options, start, progress)
    assert point.source is not None
    statistics, assembly = point.source, estimators.assembly
    if recipe.method != "mle" and any(model.reviews for model in assembly.models):
        statistics += shards.total(partial(review, assembly, point.theta))
    return _fit(estimators, recipe, reading, basis, statistics, point.theta, course)


def fit_tally(graph: Graph, recipe: Recipe, tally: Tally, basis: Basis) -> Fit:
    available, settled = _with_old(tally.statistics, tally.statistics, basis)
    estimators = Estimators(assembly_of(graph), recipe, available, basis.given)
    return _fit(
        estimators,
        recipe,
        Reading(tally, tally.statistics, tally.rows),
        basis,
        settled,
        None,
        Course(),
    )


def _with_old(
    available: Statistics, settled: Statistics, basis: Basis
) -> tuple[Statistics, Statistics]:
    if basis.old is None:
        return available, settled
    return available + basis.old.available, settled + basis.old.tally.statistics


def _check_rows(reading: Reading, recipe: Recipe, basis: Basis) -> None:
    """Allow an empty frame only where an old model or given numbers leave something to fit."""
    if not math.isfinite(reading.weight * len(reading.tally.gaps)):
        raise DataError("The weights are so large that their sum overflows. Scale them down.")
    if basis.old is None and not isinstance(recipe.prior, Expert | PseudoCounts | Mapping):
        require_rows(reading)
    if reading.tally.rows and not reading.weight:
        warn("Every row's weight is zero, so the data has no say in the fit.")


def _fit(
    estimators: Estimators,
    recipe: Recipe,
    reading: Reading,
    basis: Basis,
    statistics: Statistics,
    theta: Floats | None,
    course: Course,
) -> Fit:
    tally, sources = reading.tally, reading.sources
    if basis.old is not None:
        tally = tally + basis.old.tally
        sources = tuple(dict.fromkeys(basis.old.course.sources + sources))
        theta = (
            basis.old.joint.theta if theta is None and estimators.assembly.needs_passes else theta
        )
    theta = estimators.finish(statistics, theta)
    notes = estimators.notes(statistics, theta)
    if reading.barred:
        notes += (
            f"{reading.barred:,} of the rows contradict a constraint's zero; the first is "
            f"{reading.first_barred}.",
        )
        warn(f"{notes[-1]} They count only for the families that they observe in full.")
    return Fit(
        Joint(estimators.assembly.graph, theta),
        recipe,
        tally if statistics is tally.statistics else replace(tally, statistics=statistics),
        estimators.available,
        tuple(estimator.stored for estimator in estimators.each),
        replace(course, notes=notes, sources=sources) if notes or sources else course,
    )
