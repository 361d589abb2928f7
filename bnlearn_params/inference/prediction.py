"""Predictions and likelihoods for whole tables of cases.

`over_blocks` reads the data a block at a time, and a `block_` function answers for one block. That
is cut again into batches, each with a `Solver` that is planned once. It is run under each of the
`joints`, which are a posterior's `predictive`, and `pooling.py` combines their answers.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
import pandas as pd

from bnlearn_params.arrays import GAP, Floats, Ints
from bnlearn_params.data.cluster import OnWorker, is_dask_frame
from bnlearn_params.data.encoding import log_jacobians
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.request import Data
from bnlearn_params.data.rows import Rows
from bnlearn_params.data.sequences import table_of
from bnlearn_params.engines.choice import solvers_for
from bnlearn_params.engines.elimination.pruning import query_task, task_over_draws
from bnlearn_params.engines.factor_graph import Values
from bnlearn_params.engines.sequences.totals import earlier_totals, running_totals
from bnlearn_params.engines.solver import Answers, Solver, Task
from bnlearn_params.errors import (
    ApproximationWarning,
    BayesNetError,
    StructureError,
    warn,
    whole_number,
)
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference import pooling
from bnlearn_params.inference.non_normal_roots import non_normal_roots, warn_if_integrated_over
from bnlearn_params.inference.own_units import in_own_units
from bnlearn_params.inference.pooling import DrawnMixtures
from bnlearn_params.inference.refusals import ImpossibleRows, naming, warn_if_approximate
from bnlearn_params.inference.sampling import categorical
from bnlearn_params.inference.set_numbers import warn_if_setting_is_overridden
from bnlearn_params.inference.solving import engine_graph, row_log_likelihoods
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.posterior import Model, posterior_of

_AS_NAN = "such rows are predicted as NaN"
_MOST_CELLS = 2**22
"""About the most probabilities that one batch holds."""
_LEAST_DRAWS = 10
"""A warning comes if fewer draws than this count in effect, and they are under a tenth of all."""
_RULED_OUT = -1e12
"""The log weight of a draw that rules a sequence out. Such draws count only if all of them do, and
then a step still gets any answer that one network would give it."""
Weighted = TypeVar("Weighted", Answers, DrawnMixtures)


class Scoring:
    """What the blocks of one call share: its options, and the warnings to give once at the end.

    `outcome` tells the user what became of impossible rows. `ahead` is that of `Task`. Without
    `weighs_draws`, all draws count alike, however likely they make a row. Without `own_units`, a
    transformed node's distribution is that of its transformed value.
    """

    def __init__(
        self,
        outcome: str = _AS_NAN,
        ahead: int | None = None,
        weighs_draws: bool = True,
        *,
        own_units: bool = True,
    ) -> None:
        self.ahead, self.weighs_draws, self.own_units = ahead, weighs_draws, own_units
        self.impossible, self.approximate = ImpossibleRows(outcome), 0

    def warn(self) -> None:
        self.impossible.warn()
        warn_if_approximate(self.approximate)


def joined(parts: Iterable[pd.DataFrame], data: Data) -> pd.DataFrame:
    """Join the results of blocks. Only pandas has an index to keep; other rows count from 0."""
    listed, table = list(parts), table_of(data)
    if len(listed) == 1 and isinstance(table, pd.DataFrame):
        return listed[0]
    return pd.concat(listed, ignore_index=not is_dask_frame(table))


def discrete_target(graph: Graph, target: Label) -> int:
    v = graph.position(target)
    if v in graph.continuous:
        raise StructureError(
            f"{graph.name(v)} is continuous, so it has no states. Use predict or predict_interval."
        )
    return v


def _target_solvers(
    joints: Sequence[Joint], rows: Rows, v: int, scoring: Scoring, most_rows: int | None
) -> Iterator[tuple[slice, Solver]]:
    """Yield batches of rows, each with a solver that predicts node v under any of the joints."""
    joint, graph = joints[0], engine_graph(joints[0].assembly)

    def task_for(roles: Ints) -> Task:
        if len(joints) > 1 and scoring.weighs_draws:
            task = task_over_draws(joint.factors, roles, [v], len(joints))
        else:
            task = query_task(joint.factors, roles, [v], joint.has_zeros)
        return replace(task, ahead=scoring.ahead)

    warn_if_setting_is_overridden(joint, rows.without(v))
    with naming(joint.graph):
        for span, solver in solvers_for(graph, rows, task_for, hidden=v, most_rows=most_rows):
            scoring.approximate += solver.approximate_count
            yield span, solver


def _under_each(
    joints: Sequence[Joint], rows: Rows, scoring: Scoring, answer: Callable[[Values], Weighted]
) -> Iterator[Weighted]:
    """Yield the answers under each joint, with the log weight that it has in each row.

    A long sequence can put nearly all the weight w on a few draws. There is then a warning, by
    the effective sample size (Σ w)² / Σ w².
    """
    is_watched = rows.is_first is not None and scoring.weighs_draws and len(joints) > 1
    log_sums = np.full((2, 1), -np.inf)  # by row, once the first answer has come
    for joint in joints:
        with naming(joint.graph):
            found = answer(joint.values)
        if is_watched:
            log_sums = np.logaddexp(log_sums, [found.log_p, 2 * found.log_p])
            found = found._replace(log_p=np.maximum(found.log_p, _RULED_OUT))
        yield found if scoring.weighs_draws else found._replace(log_p=np.zeros_like(found.log_p))
    sums, squares = log_sums[:, log_sums[0] > -np.inf]
    effective = np.exp(2 * sums - squares).min(initial=np.inf)
    if effective < min(_LEAST_DRAWS, len(joints) / _LEAST_DRAWS):
        warn(
            "Each draw is weighed by how likely it makes the sequence, and in effect only "
            f"{effective:.0f} of the {len(joints):,} count. Take more draws, or predict "
            "from a fit on the same data.",
            ApproximationWarning,
        )


def batch_probabilities(
    joints: Sequence[Joint], rows: Rows, v: int, scoring: Scoring
) -> Iterator[tuple[slice, Floats]]:
    """Yield batches of rows and P(v | the rest of the row), with the axes (row, state)."""
    most_rows = max(_MOST_CELLS // joints[0].graph.cards[v], 256)
    for span, solver in _target_solvers(joints, rows, v, scoring, most_rows):
        yield span, pooling.pooled_answers(_under_each(joints, rows, scoring, solver.answers))


def batch_mixtures(
    joints: Sequence[Joint], rows: Rows, v: int, scoring: Scoring, most_rows: int | None = None
) -> Iterator[tuple[slice, Iterator[DrawnMixtures]]]:
    """Yield batches of rows, and the continuous v's distribution in them under each joint."""

    def answer(solver: Solver, values: Values) -> DrawnMixtures:
        log_p, [mixtures] = solver.mixtures(values, [v])
        if scoring.own_units:
            mixtures = in_own_units(joints[0].graph, v, mixtures)
        return DrawnMixtures(log_p, mixtures)

    for span, solver in _target_solvers(joints, rows, v, scoring, most_rows):
        yield span, _under_each(joints, rows, scoring, partial(answer, solver))


def block_probabilities(
    joints: Sequence[Joint], rows: Rows, v: int, scoring: Scoring
) -> pd.DataFrame:
    graph = joints[0].graph
    values = np.empty((len(rows), graph.cards[v]))
    for span, part in batch_probabilities(joints, rows, v, scoring):
        values[span] = part
    scoring.impossible.add(rows, np.isnan(values[:, 0]))
    return pd.DataFrame(values, rows.index, graph.pandas_index(v), copy=False)


def best_codes(probabilities: Floats) -> Ints:
    """Return each row's most probable state, or GAP for an impossible row."""
    return np.where(np.isnan(probabilities[:, 0]), GAP, probabilities.argmax(axis=1))


def _block_predictions(joints: Sequence[Joint], rows: Rows, v: int, scoring: Scoring) -> pd.Series:
    graph = joints[0].graph
    if v in graph.continuous:
        values = np.empty(len(rows))
        for span, mixtures in batch_mixtures(joints, rows, v, scoring):
            values[span] = pooling.pooled_means(mixtures)
    else:
        codes = np.empty(len(rows), dtype=graph.code_type)
        for span, part in batch_probabilities(joints, rows, v, scoring):
            codes[span] = best_codes(part)
        values = categorical(graph, v, codes)
    scoring.impossible.add(rows, pd.isna(values))
    return pd.Series(values, rows.index, name=graph.nodes[v], copy=False)


def in_data_order(result: pd.DataFrame, rows: Rows) -> pd.DataFrame:
    """Undo the sorting of sequences, and leave out the steps that the data skipped."""
    return result if rows.places is None else result.iloc[rows.data_order()]


def check_ahead(graph: Graph, ahead: int | None) -> None:
    if ahead is not None:
        whole_number("ahead", ahead, 0)
        if not graph.is_dynamic:
            raise BayesNetError(
                "ahead needs a network with edges across time, from previous(node)."
            )


def over_blocks(
    answer: Callable[..., pd.DataFrame],
    graph: Graph,
    data: Data,
    v: int,
    *,
    unknown: str,
    ahead: int | None = None,
    roots: Collection[int] = (),
) -> pd.DataFrame:
    """Join `answer(rows, v, scoring)` over the blocks of the data.

    A Dask frame stays lazy, so `answer` must be something that can be pickled. `roots` are the
    model's `non_normal_roots`.
    """
    check_ahead(graph, ahead)
    table: pd.DataFrame = data if graph.is_dynamic else table_of(data)
    if is_dask_frame(table):
        on_partition = OnWorker(
            partial(over_blocks, answer, graph, v=v, unknown=unknown, roots=roots)
        )
        empty = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in table.dtypes.items()})
        return table.map_partitions(on_partition, meta=on_partition(empty), enforce_metadata=False)
    scoring, blocks = Scoring(ahead=ahead), scored_blocks(graph, table, unknown, [v])
    unmentioned = set(roots)

    def answered(rows: Rows) -> pd.DataFrame:
        unmentioned.difference_update(
            warn_if_integrated_over(graph, unmentioned, [v], [rows], ahead)
        )
        return in_data_order(answer(rows, v, scoring), rows)

    result = joined((answered(rows) for rows, _ in blocks), table)
    scoring.warn()
    return result


def predict_proba(
    network: Model, data: Data, target: Label, *, ahead: int | None = None, unknown: str = "error"
) -> pd.DataFrame:
    """Return the distribution of a discrete node in each row, given the rest of the row.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. The answers of draws are averaged, each weighted by P(row | draw).
    data : DataFrame, path, DataFile or Sequences
        The rows, in any form that `fit` reads. Gaps, and nodes with no column, are summed out.
    target : label
        The node to predict. Its own cell is ignored; over time, only in the step that is asked
        about.
    ahead : int, optional
        Only for a network over time. By default the target is given its whole sequence
        (smoothing), and with 0 the rows so far (filtering). With k > 0 the answer is about the
        step that lies k after each row, given the rows so far (forecasting).
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. With "gap" it counts as
        unobserved, and one warning says how many there were.

    Returns
    -------
    DataFrame
        One row for each of the data's, and one column for each state. A row that the network
        holds impossible has NaN, with a warning. A Dask frame gives a lazy one.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> patients = pd.DataFrame({"smoke": ["yes", "no"], "xray": ["yes", None]})
    >>> bp.predict_proba(bp.example("asia"), patients, "lung").round(3)
    lung    yes     no
    0     0.646  0.354
    1     0.010  0.990
    """
    posterior = posterior_of(network)
    graph, answer = posterior.graph, partial(block_probabilities, posterior.predictive)
    v, roots = discrete_target(graph, target), non_normal_roots(posterior)
    return over_blocks(answer, graph, data, v, unknown=unknown, ahead=ahead, roots=roots)


def predict(
    network: Model, data: Data, target: Label, *, ahead: int | None = None, unknown: str = "error"
) -> pd.Series:
    """Return a node's most probable state in each row, or a continuous node's mean.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. The answers of draws are averaged, each weighted by P(row | draw).
    data : DataFrame, path, DataFile or Sequences
        The rows, in any form that `fit` reads. Gaps, and nodes with no column, are summed out.
    target : label
        The node to predict. Its own cell is ignored; over time, only in the step that is asked
        about.
    ahead : int, optional
        Only for a network over time. By default the target is given its whole sequence
        (smoothing), and with 0 the rows so far (filtering). With k > 0 the answer is about the
        step that lies k after each row, given the rows so far (forecasting).
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. With "gap" it counts as
        unobserved, and one warning says how many there were.

    Returns
    -------
    Series
        Categorical for a discrete node, with the first state on a tie. A row that the network
        holds impossible has NaN, with a warning. A Dask frame gives a lazy series.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> patients = pd.DataFrame({"smoke": ["yes", "no"], "xray": ["yes", None]})
    >>> bp.predict(bp.example("asia"), patients, "lung").tolist()
    ['yes', 'no']
    """
    posterior = posterior_of(network)
    graph, answer = posterior.graph, partial(_block_predictions, posterior.predictive)
    v, roots = graph.position(target), non_normal_roots(posterior)
    return over_blocks(answer, graph, data, v, unknown=unknown, ahead=ahead, roots=roots)


def block_log_likelihood(joints: Sequence[Joint], rows: Rows, scoring: Scoring) -> Floats:
    """Return log P(row | any earlier rows), without the nodes that were set by hand in it."""
    log_p, approximate = row_log_likelihoods(joints[0], rows)
    if len(joints) > 1:
        # One draw holds for a whole sequence, so it is P(the rows so far) that is averaged.
        others = (row_log_likelihoods(joint, rows)[0] for joint in joints[1:])
        by_draw = (running_totals(rows, own) for own in chain([log_p], others))
        so_far = pooling.pooled_log_likelihoods(by_draw)
        log_p = so_far - np.where(so_far > -np.inf, earlier_totals(rows, so_far), 0)
    scoring.approximate += approximate
    scoring.impossible.add(rows, log_p == -np.inf)
    graph = joints[0].graph
    return log_p + log_jacobians(graph, rows) if graph.transforms else log_p


def log_likelihood_blocks(network: Model, data: Data, unknown: str) -> Iterator[Floats]:
    """Yield the values of `log_likelihood` a block at a time."""
    joints, scoring = posterior_of(network).predictive, Scoring("their log-likelihood is -inf")
    for rows, _ in scored_blocks(joints[0].graph, data, unknown):
        yield block_log_likelihood(joints, rows, scoring)[rows.data_order()]
    scoring.warn()


def log_likelihood(network: Model, data: Data, *, unknown: str = "error") -> Floats:
    """Return the logarithm of each row's probability, or of its density.

    Parameters
    ----------
    network : Network or PosteriorDraws
        The model. For draws, it is the probability that is averaged, not its logarithm. A fit is
        taken at its estimate, so a Gaussian node is normal there, and not Student's t.
    data : DataFrame, path, DataFile or Sequences
        The rows, in any form that `fit` reads. Gaps, and nodes with no column, are summed out.
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. With "gap" it counts as
        unobserved, and one warning says how many there were.

    Returns
    -------
    ndarray
        log P(row) in nats, or over time log P(row | the earlier rows of its sequence). A row that
        the network holds impossible has −inf, with a warning.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> patients = pd.DataFrame({"smoke": ["yes", "no"], "lung": ["yes", None]})
    >>> bp.log_likelihood(bp.example("asia"), patients).round(3)
    array([-2.996, -0.693])
    """
    parts = list(log_likelihood_blocks(network, data, unknown))
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
