"""Judging methods and priors on cases that they were not fitted on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bnlearn_params.data.blocks import LocalBlocks
from bnlearn_params.data.tally import Tally, tally
from bnlearn_params.errors import BayesNetError, DataError, shown, warn, whole_number
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats, Ints
from bnlearn_params.inference.batches import block_log_likelihood
from bnlearn_params.inference.prediction import block_probabilities
from bnlearn_params.inference.sampling import Seed, generator
from bnlearn_params.learning.cases import Cases, read_cases
from bnlearn_params.learning.fitting import read_options, read_recipe
from bnlearn_params.learning.job import Job, complete_tally
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.model.network import Network
from bnlearn_params.model.priors import Prior
from bnlearn_params.progress import progress_bar

Candidate = str | Prior | tuple[str, Prior | None]

_MOST_EXPANDED_CASES = 20_000_000


@dataclass(frozen=True)
class _Study:
    """The data and the fits to compare. A unit is one case, or one row with its weight."""

    cases: Cases
    jobs: list[Job]
    target: int | None
    unit_rows: Ints
    unit_weights: Floats

    @property
    def metrics(self) -> list[str]:
        return ["log_likelihood"] if self.target is None else ["log_loss", "accuracy"]

    @property
    def only_counts(self) -> bool:
        """Whether a fit is a function of plain counts."""
        recipe = self.jobs[0].recipe
        return not recipe.fixed and (recipe.missing != "em" or self.cases.codes.min() >= 0)

    def row_weights(self, times: np.ndarray) -> Floats:
        """Return each row's weight when each unit is taken `times` times."""
        weights = self.unit_weights * times
        return np.bincount(self.unit_rows, weights, len(self.cases.weights)).astype(np.float64)

    def fits(self, weights: Floats, counts: Tally | None = None) -> Iterator[Network]:
        if self.only_counts:
            total = counts or tally(self.cases.block(weights))
            return (job.from_tally(total) for job in self.jobs)
        block = self.cases.block(weights)
        return (job.from_blocks(LocalBlocks([block])) for job in self.jobs)

    def scores(self, model: Network) -> Floats:
        """Return every row's scores, with axes (metric, row)."""
        if self.target is None:
            return block_log_likelihood(self.cases.block(), model._theta)[None]
        truth = self.cases.codes[self.target]
        answers = block_probabilities(model, self.cases.block(without=self.target), self.target)
        p = np.nan_to_num(answers[np.arange(len(truth)), truth])
        with np.errstate(divide="ignore"):
            return np.array([-np.log(p), (answers.argmax(axis=1) == truth) & (p > 0)])

    def scored_weights(self, weights: Floats) -> Floats:
        """Leave out the rows whose target is unknown: they teach, but cannot test."""
        return weights if self.target is None else weights * (self.cases.codes[self.target] >= 0)

    def mean(self, scores: Floats, weights: Floats) -> Floats:
        weights = self.scored_weights(weights)
        used = weights > 0
        if not used.any():
            return np.full(len(scores), np.nan)
        return np.average(scores[:, used], axis=1, weights=weights[used])

    def frame(self, **columns: Floats) -> pd.DataFrame:
        """Lay out arrays whose axes are (candidate, metric)."""
        names = [
            (
                job.recipe.method,
                "none" if job.recipe.prior is None else repr(job.recipe.prior),
                metric,
            )
            for job in self.jobs
            for metric in self.metrics
        ]
        frame = pd.DataFrame(names, columns=["method", "prior", "metric"])
        return frame.assign(**{name: values.ravel() for name, values in columns.items()})


def _method_and_prior(candidate: Any) -> tuple[str, Prior | None]:
    if isinstance(candidate, str):
        return candidate, None
    if isinstance(candidate, Prior):
        return "bayes", candidate
    if not isinstance(candidate, tuple) or len(candidate) != 2:
        raise BayesNetError(
            f"A candidate is a method, a prior or a (method, prior) pair, not {shown(candidate)}."
        )
    return candidate


def _study(
    source: Any, data: Any, candidates: Any, target: Any, weights: Any, em: Any, **choices: Any
) -> _Study:
    listed = [candidates] if isinstance(candidates, str | Prior) else list(candidates)
    if not listed:
        raise BayesNetError("Give at least one candidate: a method, a prior, or a pair of both.")
    recipes = [read_recipe(source, *_method_and_prior(item), **choices) for item in listed]
    structure, recipe, given = recipes[0]
    v = None if target is None else structure._position(target)
    cases = read_cases(structure, data, weights, recipe.hidden)
    if recipe.missing == "error":
        complete_tally(structure, 'Use missing="em" or missing="available".', cases.block())
    if v is not None and not cases.weights[cases.codes[v] >= 0].any():
        raise DataError(f"The target {shown(target)} is never observed, so it cannot be scored.")
    job = partial(Job, cases.structure, given=given, options=read_options(em), progress=False)
    return _Study(cases, [job(recipe) for _, recipe, _ in recipes], v, *_units(cases.weights))


def _units(weights: Floats) -> tuple[Ints, Floats]:
    """Whole-number weights count cases, which are then held out one by one."""
    if (weights % 1 == 0).all():
        if weights.sum() <= max(_MOST_EXPANDED_CASES, len(weights)):
            rows = np.repeat(np.arange(len(weights)), weights.astype(np.int64))
            return rows, np.ones(len(rows))
        warn(f"The weights count over {_MOST_EXPANDED_CASES:,} cases, so whole rows are held out.")
    rows = weights.nonzero()[0]
    return rows, weights[rows]


def _spread(samples: Floats) -> tuple[Floats, Floats]:
    """Return the standard deviation over the first axis, and the samples that had a value."""
    has_value = ~np.isnan(samples)
    n = has_value.sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(has_value, samples, 0).sum(axis=0) / n
        return np.sqrt((np.where(has_value, samples - mean, 0) ** 2).sum(axis=0) / (n - 1)), n


def cross_validate(
    structure: Any,
    data: Any,
    candidates: Iterable[Candidate] = ("mle", "map", "bayes"),
    *,
    target: Label | None = None,
    folds: int = 5,
    weights: Any = None,
    missing: str = "em",
    hidden: Iterable[Label] = (),
    fixed: Iterable[Label] = (),
    em: EMOptions | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Compare candidates by k-fold cross-validation, all on the same folds.

    A candidate is a method, a prior (for "bayes") or a (method, prior) pair. The metric is the
    log-likelihood per case or, with a `target`, its log-loss and accuracy. Returns one row per
    candidate and metric, with `held_out`, its `std_error` over the folds, and `training`.
    """
    folds = whole_number("folds", folds, 2)
    study = _study(
        structure,
        data,
        candidates,
        target,
        weights,
        em,
        missing=missing,
        hidden=hidden,
        fixed=fixed,
    )
    if folds > len(study.unit_rows):
        raise DataError(f"{folds} folds need at least as many cases, not {len(study.unit_rows)}.")
    fold_of = generator(seed).permutation(len(study.unit_rows)) % folds
    held_out, training = np.zeros((2, folds, len(study.jobs), len(study.metrics)))
    shares = np.zeros(folds)
    with progress_bar("Validating", "folds", progress, folds) as advance:
        for k, counts in enumerate(_training_counts(study, fold_of, folds)):
            test, train = study.row_weights(fold_of == k), study.row_weights(fold_of != k)
            shares[k] = study.scored_weights(test).sum()
            for j, model in enumerate(study.fits(train, counts)):
                scores = study.scores(model)
                held_out[k, j], training[k, j] = study.mean(scores, test), study.mean(scores, train)
            advance(1)
    deviation, n = _spread(held_out)
    return study.frame(
        held_out=np.average(held_out[shares > 0], axis=0, weights=shares[shares > 0]),
        std_error=deviation / np.sqrt(n),
        training=np.nanmean(training, axis=0),
    )


def _training_counts(study: _Study, fold_of: Ints, folds: int) -> Iterator[Tally | None]:
    """Count each fold once, and yield the total less each. Yield None where EM is needed."""
    if not study.only_counts:
        yield from [None] * folds
        return
    parts = [tally(study.cases.block(study.row_weights(fold_of == k))) for k in range(folds)]
    total = sum(parts[1:], parts[0])
    for part in parts:
        yield Tally(total.counts - part.counts, total.gaps - part.gaps, total.rows - part.rows)


def bootstrap_632(
    structure: Any,
    data: Any,
    candidates: Iterable[Candidate] = ("mle", "map", "bayes"),
    *,
    target: Label | None = None,
    resamples: int = 50,
    weights: Any = None,
    missing: str = "em",
    hidden: Iterable[Label] = (),
    fixed: Iterable[Label] = (),
    em: EMOptions | None = None,
    seed: Seed = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Compare candidates by the .632 bootstrap (Efron 1983), with `cross_validate`'s metrics.

    `estimate` is 0.368 · `training` + 0.632 · `held_out`. The first is the score of a fit on all
    cases; the second averages each case's score over the resamples that left it out.
    `std_error` is 0.632 times the standard deviation of the resamples' held-out scores.
    """
    resamples = whole_number("resamples", resamples, 2)
    study = _study(
        structure,
        data,
        candidates,
        target,
        weights,
        em,
        missing=missing,
        hidden=hidden,
        fixed=fixed,
    )
    random, units, everything = generator(seed), len(study.unit_rows), study.cases.weights
    shape = len(study.jobs), len(study.metrics)
    sums, absences = np.zeros((*shape, units)), np.zeros(units)
    per_resample = np.zeros((resamples, *shape))
    with progress_bar("Validating", "resamples", progress, resamples) as advance:
        for k in range(resamples):
            times = np.bincount(random.integers(units, size=units), minlength=units)
            left_out = times == 0
            absences += left_out
            for j, model in enumerate(study.fits(study.row_weights(times))):
                scores = study.scores(model)
                sums[j][:, left_out] += scores[:, study.unit_rows[left_out]]
                per_resample[k, j] = study.mean(scores, study.row_weights(left_out))
            advance(1)
    scored = study.scored_weights(np.ones(len(everything)))[study.unit_rows] * absences > 0
    if not scored.any():
        raise DataError("No resample left out a case to score; there are too few cases.")
    means = sums[..., scored] / absences[scored]
    held_out = np.average(means, axis=-1, weights=study.unit_weights[scored])
    training = np.array([study.mean(study.scores(m), everything) for m in study.fits(everything)])
    return study.frame(
        estimate=0.368 * training + 0.632 * held_out,
        std_error=0.632 * _spread(per_resample)[0],
        held_out=held_out,
        training=training,
    )
