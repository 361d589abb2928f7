"""The steps of a fit, once its arguments are checked.

1. Read the data once (`reading.py`). That gives the statistics of the complete families, and shards
   of the rows that need inference.
2. Make the estimators, whose default priors are learned from those statistics.
3. If no row needs inference, take one M-step. Otherwise run EM (`search`).
4. Put the result together with its history, and with the rows that its error bars will need
   (`error_bars.py`).

An update takes the same steps, with the old rows' statistics added in (`updating.py`).
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bnlearn_params import settings
from bnlearn_params.arrays import Floats
from bnlearn_params.data.blocks import Blocks, LocalBlocks
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.survey import Sample
from bnlearn_params.engines.e_step import Shard
from bnlearn_params.errors import DataError, listed, warn
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.time import First
from bnlearn_params.learning.absorbing import with_absorbing_zeros
from bnlearn_params.learning.changes import warn_of_undeclared
from bnlearn_params.learning.conventions import with_conventions
from bnlearn_params.learning.error_bars import FittedRows, remainder_of, with_information
from bnlearn_params.learning.expert import Expert, notes_on_expert
from bnlearn_params.learning.expert_zeros import holding_expert_zeros, with_impossible
from bnlearn_params.learning.identifiability import warn_if_unidentified
from bnlearn_params.learning.kept_cases import cases_to_keep, reviewed
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.over_time import reader_for
from bnlearn_params.learning.partial_files import warn_of_unobserved_decisions
from bnlearn_params.learning.problem import Point, Problem
from bnlearn_params.learning.reading import Reading, require_rows
from bnlearn_params.learning.search.race import run_em
from bnlearn_params.learning.shapes import note_on_covariates, warn_if_not_normal
from bnlearn_params.learning.updating import Past, warn_if_moved, warn_if_stale, zeros_kept
from bnlearn_params.model.assembly import Joint, Statistics, assembly_of
from bnlearn_params.model.cases import Cases
from bnlearn_params.model.counts import SufficientStatistics
from bnlearn_params.model.estimators import Estimators, FitConfig, start_with_zeros
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.information import Deferred
from bnlearn_params.model.network import joint_of
from bnlearn_params.model.report import FitHistory
from bnlearn_params.nodes.table.priors import PseudoCounts


class FitRequest(NamedTuple):
    """What to fit.

    `given` is the θ from which fixed nodes keep theirs; an update has a `past`.

    Only the fit that a user will see `checks_shapes`, and not one that is a step of another job.
    """

    graph: Graph
    config: FitConfig
    given: Floats | None = None
    past: Past | None = None
    checks_shapes: bool = False


class _Estimate(NamedTuple):
    """The final statistics, and the θ at which an iteration ended, if there was one."""

    statistics: Statistics
    theta: Floats | None = None
    history: FitHistory = FitHistory()
    cases: Mapping[int, Cases] = {}


def fit_blocks(
    request: FitRequest,
    blocks: Blocks[Rows],
    options: EMOptions,
    progress: bool | None,
    sample: Sample | None = None,
) -> Fit:
    """Read the blocks once, and run EM on the rows that need it. A survey's are its `sample`."""
    request = request._replace(config=with_absorbing_zeros(request.graph, request.config))
    graph, config, given, past, checks_shapes = request
    assembly, start = assembly_of(graph), None
    if options.start is not None and (config.missing == "em" or assembly.needs_passes):
        theirs = joint_of(options.start)
        start = assembly.aligned(theirs.theta, theirs.graph, "the start")
    reader = replace(reader_for(graph, config, given, start), keeps_sample=checks_shapes)
    reading, shards = blocks.split(reader, settings.em_bytes)
    _check_rows(request, reading)
    estimators, settled = _estimators(request, reading, start)
    estimators, notes = (estimators, ()) if past else with_conventions(estimators)
    rows = FittedRows(reading, shards, past, remainder_of(past), sample)
    if not reading.shard_weight and not (past and past.shard):
        return _fit_without_em(request, rows, estimators, settled)

    problem = holding_expert_zeros(rows.problem(estimators, holds_old_gaps=True))
    first = None if start is None else estimators.admitted(start)
    if past:
        first = problem.estimators.resumed(past.fit.joint.theta)
    estimators, point, history = run_em(problem, options, first, progress)
    estimators = with_impossible(estimators, config.impossible)  # later cases may yet overrule them
    history = replace(history, notes=notes + history.notes)
    estimate = _Estimate(_final_statistics(problem, point), point.theta, history)
    keepers = [v for v in assembly.nodes_where(lambda x: x.keeps_cases) if v not in config.fixed]
    cases = cases_to_keep(keepers, shards, past.cases if past else {})
    if not past:
        warn_if_unidentified(estimators, reading.longest_sequence)
    estimators = estimators.at_stage("summary", estimate.statistics)
    return _finished(request, rows, estimators, estimate._replace(cases=cases))


def fit_statistics(request: FitRequest, sufficient: SufficientStatistics) -> Fit:
    """Fit to a user's counts, which stand for complete rows."""
    request = request._replace(config=with_absorbing_zeros(request.graph, request.config))
    reading = Reading(sufficient, sufficient.statistics, sufficient.rows)
    rows = FittedRows(reading, LocalBlocks([Shard()]), request.past, remainder_of(request.past))
    fit = _fit_without_em(request, rows, *_estimators(request, reading, None))
    # Counts that EM filled in do not say how much was filled in.
    return replace(fit, information=Deferred()) if sufficient.expected else fit


def _check_rows(request: FitRequest, reading: Reading) -> None:
    """Allow an empty frame only where an old model or given numbers leave something to fit."""
    if not math.isfinite(reading.weight * len(reading.sufficient.gaps)):
        raise DataError("The weights are so large that their sum overflows. Scale them down.")
    if not request.past and not isinstance(request.config.prior, Expert | PseudoCounts | Mapping):
        require_rows(reading)
    if request.checks_shapes and reading.longest_sequence == 1 and reading.sufficient.rows > 1:
        _warn_of_lone_rows(request.graph, request.config)
    if reading.sufficient.rows and not reading.weight:
        warn("Every row's weight is zero, so the data has no say in the fit.")
    if request.graph.decisions:
        warn_of_unobserved_decisions(request.graph, request.config, reading.sufficient)


def _warn_of_lone_rows(graph: Graph, config: FitConfig) -> None:
    """A table with one row for each patient, as survival analysis has it, shows no transition."""
    lagged = {graph.sources[x] for x, node in enumerate(graph.nodes) if isinstance(node, First)}
    names = [graph.nodes[v] for v in sorted(lagged.difference(config.fixed))]
    if names and not isinstance(config.prior, Expert | PseudoCounts | Mapping):
        warn(
            f"No subject has two rows, so nothing shows how {listed(names)} changes, and any "
            "forecast is the prior's alone. Give each subject a row at entry, and one at each "
            "later visit, event or last contact."
        )


def _estimators(
    request: FitRequest, reading: Reading, start: Floats | None
) -> tuple[Estimators, Statistics]:
    """Return the estimators, and the statistics that stay the same in every pass of EM."""
    graph, config, given, past, _ = request
    assembly, expected = assembly_of(graph), None
    available, settled = reading.sufficient.statistics, reading.settled
    if past:
        available, settled = available + past.available, settled + past.held
        start = start_with_zeros(assembly, config.start_zeros)
        expected = settled if past.fit.sufficient.expected else None
    arguments, sequences = (assembly, config, available, given, start), _sequences(request, reading)
    return Estimators(*arguments, expected=expected, sequences=sequences), settled


def _sequences(request: FitRequest, reading: Reading) -> float:
    """Return the weight of the first steps, old and new, if EM has sequences to fill in."""
    graph, past = request.graph, request.past
    if not graph.is_dynamic or not reading.shard_weight:
        return math.inf
    firsts = [*graph.static, *(v for v, x in enumerate(graph.nodes) if isinstance(x, First))]
    return reading.shard_weight + (past.decay * max(map(past.fit.cases_of, firsts)) if past else 0)


def _fit_without_em(
    request: FitRequest, rows: FittedRows, estimators: Estimators, statistics: Statistics
) -> Fit:
    theta = None
    if estimators.expected:  # an update of a model that had gaps
        estimators = estimators.at_stage("summary", statistics)
    if request.past and estimators.assembly.needs_passes:  # statistics that hold near the old θ
        theta = estimators.maximise(statistics, request.past.fit.joint.theta)
    return _finished(request, rows, estimators, _Estimate(statistics, theta))


def _final_statistics(problem: Problem, point: Point) -> Statistics:
    """Return the statistics that gave EM's last θ; or, where they depend on θ, those at it."""
    assert point.source is not None
    assembly = problem.estimators.assembly
    triples = zip(assembly.models, point.source, point.expected, strict=True)
    statistics = Statistics(at if model.needs_passes else source for model, source, at in triples)
    if problem.estimators.config.method != "mle" and any(x.reviews for x in assembly.models):
        review = partial(reviewed, assembly, point.theta)
        statistics = statistics + problem.shards.total(review) + review(problem.kept)
    return statistics


def _finished(
    request: FitRequest, rows: FittedRows, estimators: Estimators, estimate: _Estimate
) -> Fit:
    """Take the final estimate, give its warnings, and keep what a later update will need."""
    graph, config, past, reading = request.graph, estimators.config, request.past, rows.reading
    theta = estimators.finish(estimate.statistics, estimate.theta)
    theta = rows.reweighed(estimators, theta, of_reference=False)
    notes = estimators.notes(estimate.statistics, theta) + _warn_of_barred_rows(reading, config)
    notes += _notes_on_ties(graph) + notes_on_expert(estimators)
    if estimators.em_start is not None:
        config = replace(
            config, start_zeros=zeros_kept(estimators.assembly, estimators.em_start, theta)
        )
    sufficient, history = reading.sufficient, estimate.history
    sources, skipped_steps, first_rows = reading.sources, reading.skipped_steps, 0
    if past:
        old = past.fit
        sufficient += old.sufficient * past.decay
        sources = tuple(dict.fromkeys(old.history.sources + sources))
        skipped_steps += old.history.skipped_steps
        first_rows = old.history.first_rows or old.sufficient.rows
        history = replace(history, ancestors=past.ancestors)
    notes, history = history.notes + notes, _in_own_units(history, sufficient.log_jacobian)
    history = replace(
        history, notes=notes, sources=sources, skipped_steps=skipped_steps, first_rows=first_rows
    )
    if rows.sample:
        history = replace(history, design=rows.sample.description)
    sufficient = replace(sufficient, statistics=estimate.statistics)
    joint = Joint(graph, theta)
    history = _with_covariates(
        history, warn_if_not_normal(joint, reading.sample, config.fixed), past
    )
    if request.checks_shapes:
        warn_of_undeclared(joint, reading.changes, config.fixed)
    fit = Fit(
        joint, config, sufficient, estimators.available, estimators.stored, history, estimate.cases
    )
    if rows.remainder:
        warn_if_moved(joint.assembly, rows.remainder.strained_nodes(fit))
    elif past:
        warn_if_stale(past, fit)
    return with_information(fit, rows)


def _with_covariates(history: FitHistory, found: dict[int, str], past: Past | None) -> FitHistory:
    """Note the roots that are far from normal. An update keeps those of the old rows."""
    roots = tuple(sorted({*found, *(past.fit.history.non_normal_roots if past else ())}))
    notes = (note_on_covariates(found),) if found else ()
    return replace(history, notes=history.notes + notes, non_normal_roots=roots)


def _in_own_units(history: FitHistory, log_jacobian: float) -> FitHistory:
    """EM climbs the density of the transformed values, which differs by a constant."""
    objective = tuple(value + log_jacobian for value in history.objective)
    restarts = tuple(value + log_jacobian for value in history.restarts)
    return replace(history, objective=objective, restarts=restarts)


def _notes_on_ties(graph: Graph) -> tuple[str, ...]:
    groups = (group for group in graph.ties if group[0] < graph.width)
    names = (listed((graph.nodes[v] for v in group), 6) for group in groups)
    return tuple(f"{own} are tied: they share their parameters, and their cases." for own in names)


def _warn_of_barred_rows(reading: Reading, config: FitConfig) -> tuple[str, ...]:
    """Warn of the rows that a zero rules out, and return the same as a note for the report."""
    if not reading.barred:
        return ()
    zero = "a zero that the model keeps" if config.start_zeros else "a constraint's zero"
    note = f"{reading.barred:,} of the rows contradict {zero}; the first is {reading.first_barred}."
    warn(f"{note} They count only for the families that they observe in full.")
    return (note,)
