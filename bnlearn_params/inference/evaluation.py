"""Judging a model on a table of cases."""

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.data.intake import scored_blocks
from bnlearn_params.data.request import Data
from bnlearn_params.errors import DataError, shown
from bnlearn_params.graph.graph import Graph
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.averaging import (
    cases_per_weight,
    warn_if_weights_are_left_out,
    without_design,
)
from bnlearn_params.inference.forecast_scores import (
    check_scored_ahead,
    needs_sequence_scores,
    sequence_scores,
    warn_of_later_rows,
)
from bnlearn_params.inference.non_normal_roots import non_normal_roots, warn_if_integrated_over
from bnlearn_params.inference.prediction import Scoring
from bnlearn_params.inference.scores import Scores, all_metrics, joined_scores, row_scores
from bnlearn_params.model.absorbing import absorbing_states
from bnlearn_params.model.knowledge import learned_parameters
from bnlearn_params.model.posterior import Model, posterior_of


def scores_of(
    model: Model,
    data: Data,
    target: Label | None,
    weights: object,
    unknown: str,
    *,
    ahead: int | None,
    ranks: bool,
) -> tuple[Scores, Floats]:
    """Return the scores of all rows, and their weights. `ranks` is that of `row_scores`."""
    posterior, scoring = posterior_of(model), Scoring("their score is infinite", ahead)
    graph, joints, parts = posterior.graph, posterior.predictive, []
    v = None if target is None else graph.position(target)
    check_scored_ahead(graph, v, ahead)
    parameters = learned_parameters(posterior.mean.assembly, posterior.knowledge)
    if posterior.fit and posterior.fit.history.design and target is not None:
        warn_if_weights_are_left_out(posterior, weights)
    # A target's scores are means, unlike the log-likelihood, AIC and BIC.
    plain_weights = weights if target is None else without_design(weights)
    roots = set(non_normal_roots(posterior))
    for rows, _ in scored_blocks(graph, data, unknown, weights=plain_weights):
        if v is not None:
            roots -= warn_if_integrated_over(graph, roots, [v], [rows], ahead)
        if v is not None and needs_sequence_scores(graph, v, ahead):
            absorbing = absorbing_states(posterior.mean, v)
            scores: Scores = sequence_scores(joints, rows, v, scoring, absorbing, ranks=ranks)
            parts.append((scores, rows.row_weights()))
        elif len(rows):
            scores = row_scores(joints, rows, v, scoring, ranks=ranks, parameters=parameters)
            parts.append((scores, rows.row_weights()))
    if not any(scores.weight(own) for scores, own in parts):
        cause = f": {shown(target)} is never observed" if parts and v is not None else ""
        raise DataError(f"The data has no rows to score{cause}.")
    scoring.warn()
    values = np.concatenate([own for _, own in parts])
    return joined_scores([x for x, _ in parts]), values * cases_per_weight(weights, values)


def evaluate(
    model: Model,
    data: Data,
    target: Label | None = None,
    *,
    ahead: int | None = None,
    weights: object = None,
    unknown: str = "error",
) -> pd.Series:
    """Return a model's scores on some data.

    Parameters
    ----------
    model : Network or PosteriorDraws
        The model. The answers of draws are averaged, each weighted by P(row | draw).
    data : DataFrame, path, DataFile or Sequences
        The rows, in any form that `fit` reads. Gaps, and nodes with no column, are summed out.
    target : label, optional
        The node whose predictions are scored, in the rows that observe it. By default it is whole
        rows that are scored. A static node is scored once for each sequence.
    ahead : int, optional
        Only for a target in a network over time. With k > 0, each step is scored against the
        forecast made k steps earlier, so the first k steps are not scored. With 0, it is predicted
        from the earlier rows and the rest of its own row. By default later rows are used too, which
        overstates how well the model forecasts, and so gives a warning.

        A sequence that ends in an absorbing state, such as death, counts as staying in it after its
        last row. Only forecasts made before that event are scored, and they are weighted by the
        inverse probability of remaining uncensored.

        A static target is predicted from its whole sequence or, with 0, from the first step.
    weights : label, array-like or Survey, optional
        How many cases each row stands for, as a column's name or as numbers. Of a `Survey`, only
        the weights are used, and a target is required, since AIC and BIC are not valid for a survey
        sample.
    unknown : {"error", "gap"}, default "error"
        What to do with a label that is not one of its node's states. With "gap" it counts as
        unobserved, and one warning says how many there were.

    Returns
    -------
    Series
        With no target: the total `log_likelihood`, the free `parameters` of the nodes that were
        not fixed, and `aic` and `bic`, both −2 · log-likelihood + penalty.

        For a discrete target: `log_loss`, `accuracy`, `brier` (summed over states), `auc` (one
        state against the rest, averaged) and `calibration_error` (the mean distance between the
        best state's probability and its frequency, in ten bins).

        For a continuous target: `log_loss` and `rmse`.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> bp.evaluate(asia, bp.sample(asia, 1000, seed=0), "bronc").round(2)
    log_loss             0.42
    accuracy             0.83
    brier                0.26
    auc                  0.87
    calibration_error    0.01
    Name: score, dtype: float64

    The weather tends to stay as it is, so tomorrow's is forecast rightly on three days of four:

    >>> structure = bp.Structure("[sky|sky(t-1)]", states={"sky": ["sun", "rain"]})
    >>> tables = {"sky": [[0.9, 0.1], [0.1, 0.9]]}
    >>> model = bp.Network(structure, tables, initial={"sky": [0.5, 0.5]})
    >>> days = bp.Sequences({"sky": ["sun", "sun", "sun", "rain", "rain"]})
    >>> float(bp.evaluate(model, days, "sky", ahead=1)["accuracy"])
    0.75
    """
    graph = posterior_of(model).graph
    scores, own = scores_of(model, data, target, weights, unknown, ahead=ahead, ranks=True)
    v = None if target is None else graph.position(target)
    warn_of_later_rows(graph, v, ahead)
    return metrics_of(graph, v, scores, own)


def metrics_of(graph: Graph, v: int | None, scores: Scores, weights: Floats) -> pd.Series:
    """Return what `evaluate` does, from the results of `scores_of`."""
    names = all_metrics(graph, v)
    result = pd.Series(scores.per_case(names, weights), names, name="score")
    if v is None:
        result["log_likelihood"] *= scores.weight(weights)
    return result
