"""Discriminative learning: tuning the tables to predict one target.

`conditional.py` has the objective and its gradient. This file has the optimisers and the verb.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bnlearn_params.arrays import Floats, spans
from bnlearn_params.data.blocks import LocalBlocks
from bnlearn_params.data.intake import held_rows
from bnlearn_params.data.request import Data
from bnlearn_params.data.training import with_columns_learned
from bnlearn_params.data.weights import Weights
from bnlearn_params.engines.sampling.variates import Seed, generator
from bnlearn_params.errors import (
    ConvergenceWarning,
    DataError,
    StructureError,
    keeping_warnings,
    nonnegative_number,
    shown,
    warn,
    whole_number,
)
from bnlearn_params.graph.graph import require_no_time
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import StructureLike
from bnlearn_params.inference.prediction import discrete_target
from bnlearn_params.learning.arguments import intake_for, read_request
from bnlearn_params.learning.conditional import ConditionalLikelihood
from bnlearn_params.learning.estimating import FitRequest, fit_blocks
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.model.assembly import Joint
from bnlearn_params.model.draws import PosteriorDraws
from bnlearn_params.model.estimators import Priors, stored_for_tables
from bnlearn_params.model.fitted import Fit, FittedNetwork
from bnlearn_params.model.information import Deferred
from bnlearn_params.model.network import Network
from bnlearn_params.model.posterior import posterior_of
from bnlearn_params.model.report import FitHistory
from bnlearn_params.progress import progress_bar

# Adam's learning rate starts at the first, and shrinks by the slowdown until it passes the last.
_FIRST_RATE = 0.1
_LAST_RATE = 1e-4
_SLOWDOWN = 0.9


@dataclass(frozen=True)
class _Optimiser:
    """Maximises likelihood(δ) − l1 · Σ|δ| − l2/2 · Σδ² over the shift δ, starting from zero.

    `advance` moves the progress bar.
    """

    likelihood: ConditionalLikelihood
    l1: float
    l2: float
    max_iter: int
    tol: float
    advance: Callable[[int], object]

    def objective(self, shift: Floats) -> float:
        penalty = self.l1 * np.abs(shift).sum() + self.l2 / 2 * (shift * shift).sum()
        return self.likelihood(shift)[0] - float(penalty)

    def l_bfgs(self) -> tuple[Floats, FitHistory]:
        """Run SciPy's L-BFGS-B on all the rows at once.

        |δ| has no derivative at zero. So under an L1 penalty the variables are δ⁺ and δ⁻, end to
        end and both at least 0, with δ = δ⁺ − δ⁻. The penalty l1 · Σ(δ⁺ + δ⁻) is then smooth.
        """
        from scipy.optimize import Bounds, OptimizeResult, minimize

        size = len(self.likelihood.cells)
        signs = np.array([[1.0], [-1.0]] if self.l1 else [[1.0]])
        trace = [self.objective(np.zeros(size))]

        def shift_of(variables: Floats) -> Floats:
            return np.asarray((signs * variables.reshape(-1, size)).sum(axis=0))

        def loss_and_gradient(variables: Floats) -> tuple[float, Floats]:
            shift = shift_of(variables)
            value, gradient = self.likelihood(shift)
            value -= self.l1 * variables.sum() + self.l2 / 2 * (shift * shift).sum()
            return -value, (signs * (self.l2 * shift - gradient)).ravel() + self.l1

        def record(intermediate_result: OptimizeResult) -> None:  # SciPy looks for this very name
            trace.append(-float(intermediate_result.fun))
            self.advance(1)

        result = minimize(
            loss_and_gradient,
            np.zeros(signs.size * size),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(0, np.inf) if self.l1 else None,
            callback=record,
            options={"maxiter": self.max_iter, "ftol": self.tol},
        )
        return shift_of(result.x), FitHistory(tuple(trace), len(trace) - 1, bool(result.success))

    def adam(self, batch_size: int, random: np.random.Generator) -> tuple[Floats, FitHistory]:
        """Run Adam on mini-batches, with a proximal step for the penalties.

        At step t, with g a batch's gradient scaled up to all the rows, and cell by cell:

            m ← 0.9 m + 0.1 g        v ← 0.999 v + 0.001 g²
            η = rate / (√(v / (1 − 0.999^t)) + 10⁻⁸)
            δ ← proximal(δ + η m / (1 − 0.9^t), η)

        The rate falls after each epoch that fails to beat the one before. Epochs are noisy, so the
        result is the best δ that any of them ended on.
        """
        rows, rate, t = len(self.likelihood.weights), _FIRST_RATE, 0
        shift: Floats = np.zeros(len(self.likelihood.cells))
        best = mean = mean_square = shift
        value = self.objective(shift)
        trace = [value]
        while rate > _LAST_RATE and len(trace) <= self.max_iter:
            order = random.permutation(rows)
            for start, stop in spans(rows, batch_size):
                t += 1
                _, gradient = self.likelihood(shift, order[start:stop])
                gradient = gradient * rows / min(batch_size, rows)
                mean = 0.9 * mean + 0.1 * gradient
                mean_square = 0.999 * mean_square + 0.001 * gradient**2
                step_sizes = rate / (np.sqrt(mean_square / (1 - 0.999**t)) + 1e-8)
                shift = self._proximal(shift + step_sizes * mean / (1 - 0.9**t), step_sizes)
            previous, value = value, self.objective(shift)
            if value - previous <= self.tol * abs(value):
                rate *= _SLOWDOWN
            if value > trace[-1]:
                best = shift
            trace.append(max(value, trace[-1]))
            self.advance(1)
        return best, FitHistory(tuple(trace), len(trace) - 1, rate <= _LAST_RATE)

    def _proximal(self, shift: Floats, step_sizes: Floats) -> Floats:
        """Apply the elastic net's proximal operator: a soft threshold for L1, then L2's shrink."""
        thresholded: Floats = np.sign(shift) * np.maximum(np.abs(shift) - step_sizes * self.l1, 0)
        return thresholded / (1 + step_sizes * self.l2)


def _warn_if_knowledge_is_dropped(structure: object) -> None:
    if isinstance(structure, Network | PosteriorDraws):
        posterior = posterior_of(structure)
        if posterior.graph.ties or (posterior.knowledge and posterior.knowledge.impossible):
            warn(
                "fit_discriminative takes only this model's graph, and does not keep its ties or "
                "its zeros. To say that you mean that, pass model.structure."
            )


def fit_discriminative(
    structure: StructureLike,
    data: Data,
    target: Label,
    *,
    l1: float = 0.0,
    l2: float = 1.0,
    prior: Priors = None,
    weights: Weights = None,
    hidden: Iterable[Label] = (),
    batch_size: int | None = None,
    max_iter: int = 1000,
    tol: float = 1e-9,
    seed: Seed = 0,
    progress: bool | None = None,
) -> FittedNetwork:
    """Tune the tables to predict one target, which helps most where the graph is wrong.

    It starts from the Bayes fit θ₀, writes the tables as softmax(log θ₀ + δ), and maximises

        Σ log P(target | the rest of the row) − l1 · Σ|δ| − l2/2 · Σδ²

    Only plain tables are tuned. Nodes of other kinds stay as θ₀ has them.

    Parameters
    ----------
    structure : Structure, Network, or anything that `Structure` takes
        The graph, which may not be over time.
    data : DataFrame, path or DataFile
        The cases, all of which are held in memory. Gaps are summed out. A row that lacks the
        target counts only for θ₀.
    target : label
        The discrete node to predict.
    l1 : float, default 0
        The lasso penalty, which keeps some of δ at exactly zero.
    l2 : float, default 1
        The ridge penalty. The two together are the elastic net.
    prior, weights, hidden
        As for `fit`. The prior is that of θ₀.
    batch_size : int, optional
        The distinct rows in each mini-batch of Adam. By default the optimiser is L-BFGS-B.
    max_iter : int, default 1000
        The most iterations, or epochs of Adam. Reaching it draws a `ConvergenceWarning`.
    tol : float, default 1e-9
        The relative gain in the objective at which L-BFGS-B stops, or Adam slows down.
    seed : int, Generator or None, default 0
        For the order of the mini-batches.
    progress : bool, optional
        Force the progress bar on or off. By default a long fit shows one.

    Returns
    -------
    FittedNetwork
        Trust it for the target only, as its other probabilities are no longer calibrated. It has
        no posterior, and cannot be updated.

    Examples
    --------
    Naive Bayes takes three readings of the heart rate for independent evidence, which they are not:

    >>> import bnlearn_params as bp
    >>> cases = bp.sample(bp.example("alarm"), 2000, seed=0)
    >>> train, test = cases[:1000], cases[1000:]
    >>> naive = [("CO", reading) for reading in ("HRBP", "HREKG", "HRSAT")]
    >>> for model in bp.fit(naive, train), bp.fit_discriminative(naive, train, "CO"):
    ...     print(model.method, bp.evaluate(model, test, "CO")["log_loss"].round(2))
    bayes 0.93
    discriminative 0.73
    """
    max_iter, tol = whole_number("max_iter", max_iter, 1), nonnegative_number("tol", tol)
    l1, l2 = nonnegative_number("l1", l1), nonnegative_number("l2", l2)
    if batch_size is not None:
        batch_size = whole_number("batch_size", batch_size, 1)
    with keeping_warnings() as heard:
        request = read_request(structure, "bayes", prior, hidden=hidden)
        _warn_if_knowledge_is_dropped(structure)
        start, likelihood = _generative_start(request, data, target, weights, progress)
        with progress_bar("Optimising", "iterations", progress) as advance:
            optimiser = _Optimiser(likelihood, l1, l2, max_iter, tol, advance)
            if batch_size is None:
                shift, history = optimiser.l_bfgs()
            else:
                shift, history = optimiser.adam(batch_size, generator(seed))
        if not history.converged:
            warn(
                f"The optimiser stopped after {history.iterations} iterations, before it had "
                "converged. Raise max_iter, tol or the penalty.",
                ConvergenceWarning,
            )
    tuned = replace(
        start,
        joint=Joint(start.joint.graph, likelihood.theta(shift)),
        config=replace(start.config, method="discriminative"),
        information=Deferred(),
        stored=stored_for_tables(start.joint.assembly, None),
        history=replace(
            history,
            sources=start.history.sources,
            warnings=tuple(heard),
            non_normal_roots=start.history.non_normal_roots,
        ),
    )
    return FittedNetwork(tuned)


def _generative_start(
    request: FitRequest, data: Data, target: Label, weights: Weights, progress: bool | None
) -> tuple[Fit, ConditionalLikelihood]:
    """Return the Bayes fit θ₀, and the conditional likelihood of shifts from it."""
    require_no_time(request.graph)
    v = discrete_target(request.graph, target)
    graph, rows, _ = held_rows(request.graph, data, intake_for(request.config, weights))
    graph, rows = with_columns_learned(graph, rows, rows.row_weights())
    rows = rows.take(rows.row_weights().nonzero()[0])
    if not len(labelled := np.flatnonzero(rows.columns[v] >= 0)):
        raise DataError(f"The target {shown(target)} is never observed, so it cannot be learned.")
    start = fit_blocks(request._replace(graph=graph), LocalBlocks([rows]), EMOptions(), progress)
    likelihood = ConditionalLikelihood(start.joint, rows.take(labelled), v)
    if not len(likelihood.cells):
        raise StructureError(
            f"No plain table bears on {shown(target)}, so there is nothing to tune."
        )
    return start, likelihood
