"""Judging methods and priors on cases that they were not fitted on."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.arrays import Floats
from bnlearn_params.data.request import Data
from bnlearn_params.data.weights import Weights
from bnlearn_params.engines.sampling.variates import Seed, generator
from bnlearn_params.errors import DataError, whole_number
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import StructureLike
from bnlearn_params.inference.scores import require_means
from bnlearn_params.learning.arguments import AnyConstraint, Fixed
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.resampling import Candidates, FitChoices, Validation, read_candidates
from bnlearn_params.progress import progress_bar

_METHODS = ("mle", "map", "bayes")


def cross_validate(
    structure: StructureLike,
    data: Data,
    candidates: Candidates = _METHODS,
    *,
    target: Label | None = None,
    ahead: int | None = None,
    folds: int = 5,
    groups: object = None,
    metrics: Iterable[str] | None = None,
    weights: Weights = None,
    missing: str = "em",
    hidden: Iterable[Label] = (),
    fixed: Fixed = (),
    constraints: Iterable[AnyConstraint] = (),
    interventions: Mapping[Any, Label] | None = None,
    em: EMOptions | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Compare methods and priors by k-fold cross-validation, all on the same folds.

    The cases are dealt into folds at random. Each fold is scored by a fit to all the others.

    Parameters
    ----------
    structure : Structure, Network, or anything that `Structure` takes
        The graph, as for `fit`.
    data : DataFrame, path, DataFile or Sequences
        The cases, all of which are held in memory. A sequence is held out whole.
    candidates : list, default ("mle", "map", "bayes")
        Each is a method, a prior (for "bayes"), or a (method, prior) pair.
    target : label, optional
        The node whose predictions are scored. By default it is whole rows that are scored.
    ahead : int, optional
        Over time, score the target's forecasts of so many steps, as `evaluate` does. The states
        that count as absorbing are those that `constraints` or `fixed` make so.
    folds : int, default 5
        The number of folds, at least 2.
    groups : label or array, optional
        A label for each row, or the name of a column of them. A group stays within one fold.
    metrics : list of str, optional
        Any that `evaluate` gives, except that the log-likelihood is per case. By default it is
        that one or, with a target, the log-loss and then the accuracy or the RMSE.
    weights : label, array or Survey, optional
        The number of cases that each row stands for, or the name of a column that holds it. If
        all are whole numbers and there are no groups, a row's cases may go to different folds.
        With a `Survey`, its clusters are the groups.
    missing, hidden, fixed, constraints, interventions, em
        As for `fit`. They apply to every candidate.
    seed : int, Generator or None, default 0
        For dealing the folds.
    progress : bool, optional
        Force the progress bar on or off. By default a long run shows one.

    Returns
    -------
    DataFrame
        One row for each candidate and metric, named by `method`, `prior` and `metric`. `held_out`
        is the mean of the folds' scores, weighted by their cases, and `std_error` is their standard
        deviation over √folds. `training` is the mean score of the fits on their own cases.

    Examples
    --------
    Maximum likelihood fits its own cases best, but rules out some that it has not seen:

    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> scores = bp.cross_validate(asia.structure, bp.sample(asia, 200, seed=0), ["mle", "bayes"])
    >>> scores[["method", "metric", "held_out", "training"]].round(2)
      method          metric  held_out  training
    0    mle  log_likelihood      -inf     -2.23
    1  bayes  log_likelihood     -2.32     -2.24
    """
    folds = whole_number("folds", folds, 2)
    choices = FitChoices(missing, hidden, fixed, constraints, interventions)
    requests = read_candidates(structure, candidates, choices)
    validation = Validation(
        requests, data, target, metrics, ahead=ahead, weights=weights, groups=groups, em=em
    )
    # All three have the axes (fold, candidate, metric).
    held_out, training, scored_cases = np.zeros((3, folds, *validation.shape))
    with progress_bar("Validating", "folds", progress, folds) as advance:
        for k, test_weights in enumerate(validation.units.folds(folds, generator(seed))):
            training_weights = validation.weights - test_weights
            for j, scores in enumerate(validation.scores(training_weights)):
                held_out[k, j] = scores.per_case(validation.metrics, test_weights)
                training[k, j] = scores.per_case(validation.metrics, training_weights)
                scored_cases[k, j] = scores.weight(test_weights)
            advance(1)
    return validation.frame(
        held_out=_mean(held_out, scored_cases),
        std_error=_standard_deviation(held_out) / np.sqrt((~np.isnan(held_out)).sum(axis=0)),
        training=_mean(training),
    )


# A split's score is NaN where it has none, as the AUC of a fold in which the target never varies.
# These two leave such splits out. Unlike NumPy's own, they give no warning if too few are left.


def _mean(scores: Floats, weights: Floats | float = 1.0) -> Floats:
    """Return the weighted mean over the first axis."""
    weights = np.where(np.isnan(scores), 0, weights)
    with np.errstate(invalid="ignore"):
        return np.asarray((np.where(weights > 0, scores, 0) * weights).sum(0) / weights.sum(0))


def _standard_deviation(scores: Floats) -> Floats:
    """Return the sample standard deviation over the first axis."""
    has_score = ~np.isnan(scores)
    with np.errstate(invalid="ignore"):
        squares = np.where(has_score, scores - _mean(scores), 0) ** 2
        return np.asarray(np.sqrt(squares.sum(0) / np.maximum(has_score.sum(0) - 1, 0)))


def bootstrap_632(
    structure: StructureLike,
    data: Data,
    candidates: Candidates = _METHODS,
    *,
    target: Label | None = None,
    ahead: int | None = None,
    resamples: int = 50,
    groups: object = None,
    metrics: Iterable[str] | None = None,
    weights: Weights = None,
    missing: str = "em",
    hidden: Iterable[Label] = (),
    fixed: Fixed = (),
    constraints: Iterable[AnyConstraint] = (),
    interventions: Mapping[Any, Label] | None = None,
    em: EMOptions | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Compare methods and priors by the .632 bootstrap, all on the same resamples.

    A fit's score on its own cases is too good. The score on the cases that a resample leaves out
    is too poor, since a resample holds only about 1 − 1/e = 63.2% of the distinct cases. So:

        estimate = 0.368 · training + 0.632 · held_out

    Parameters
    ----------
    structure, data, candidates, target, ahead
        As for `cross_validate`.
    resamples : int, default 50
        The number of bootstrap samples, at least 2.
    groups : label or array, optional
        A label for each row, or the name of a column of them. A group is drawn whole.
    metrics : list of str, optional
        As for `cross_validate`, but only those that are scored case by case: "log_likelihood",
        "log_loss", "accuracy", "brier" and "rmse".
    weights : label, array or Survey, optional
        The number of cases that each row stands for, or the name of a column that holds it. If
        all are whole numbers and there are no groups, up to 200,000 cases are drawn one by one.
        With a `Survey`, its clusters are the groups.
    missing, hidden, fixed, constraints, interventions, em
        As for `fit`. They apply to every candidate.
    seed : int, Generator or None, default 0
        For drawing the resamples.
    progress : bool, optional
        Force the progress bar on or off. By default a long run shows one.

    Returns
    -------
    DataFrame
        One row for each candidate and metric, named by `method`, `prior` and `metric`, with the
        `estimate` and its two parts. `training` is the score of a fit to all the cases. `held_out`
        averages each case's score over the resamples that left it out, and then over the cases.
        `std_error` is 0.632 times the standard deviation of the resamples' held-out scores.

    References
    ----------
    The estimator is Efron's (1983). R's `sortinghat::errorest_632` documents the same blend of
    the apparent error and the leave-one-out bootstrap.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> asia = bp.example("asia")
    >>> cases = bp.sample(asia, 200, seed=0)
    >>> scores = bp.bootstrap_632(asia.structure, cases, ["bayes"], target="bronc", resamples=20)
    >>> scores[["metric", "estimate", "held_out", "training"]].round(2)
         metric  estimate  held_out  training
    0  log_loss      0.40      0.41      0.38
    1  accuracy      0.84      0.84      0.84
    """
    resamples = whole_number("resamples", resamples, 2)
    choices = FitChoices(missing, hidden, fixed, constraints, interventions)
    requests = read_candidates(structure, candidates, choices)
    validation = Validation(
        requests, data, target, metrics, ahead=ahead, weights=weights, groups=groups, em=em
    )
    require_means(validation.metrics)
    held_out, by_resample = _leave_one_out_bootstrap(validation, resamples, seed, progress)
    on_all = validation.scores(validation.weights)
    training = np.array([own.per_case(validation.metrics, validation.weights) for own in on_all])
    return validation.frame(
        estimate=0.368 * training + 0.632 * held_out,
        std_error=0.632 * _standard_deviation(by_resample),
        held_out=held_out,
        training=training,
    )


def _leave_one_out_bootstrap(
    validation: Validation, resamples: int, seed: Seed, progress: bool | None
) -> tuple[Floats, Floats]:
    """Return the mean over cases of a case's mean score under the resamples that left it out.

    That has the axes (candidate, metric). The second result is each resample's own score on the
    cases that it left out, with the axes (resample, candidate, metric).
    """
    units, metrics = validation.units, validation.metrics
    sums = np.zeros((*validation.shape, len(units.rows)))  # the last axis is the units' entries
    times_left_out = np.zeros(len(units.rows))
    by_resample = np.zeros((resamples, *validation.shape))
    with progress_bar("Validating", "resamples", progress, resamples) as advance:
        for k, times_drawn in enumerate(units.resamples(resamples, generator(seed))):
            is_left_out = times_drawn == 0
            times_left_out += is_left_out
            for j, scores in enumerate(validation.scores(units.row_weights(times_drawn))):
                by_row, shares = scores.per_row(metrics, units.row_count)
                sums[j][:, is_left_out] += by_row[:, units.rows[is_left_out]]
                by_resample[k, j] = scores.per_case(metrics, units.row_weights(is_left_out))
            advance(1)
    # Which rows can be scored depends on the data alone, so the last fit speaks for all.
    weights = units.weights * shares[units.rows]
    is_scored = (weights > 0) & (times_left_out > 0)
    if not is_scored.any():
        raise DataError("No resample left out a case to score; there are too few cases.")
    by_case = sums[..., is_scored] / times_left_out[is_scored]
    held_out = np.average(by_case, axis=-1, weights=weights[is_scored])
    if "rmse" in metrics:  # a row's score is its squared error
        held_out[:, metrics.index("rmse")] **= 0.5
    return held_out, by_resample
