"""Draws from the posterior over parameters, by Gibbs sampling where the data has gaps.

This is data augmentation, as `da.cat` of R's cat package does it for one table. A sweep has two
steps, and both are exact:

    I-step    draw every row's gaps from P(gaps | its observed cells, θ)
    P-step    draw θ from P(θ | the completed rows)

Where discrete rows repeat, the I-step draws the counts of all their cases at once; see
`engines/sampling/circuit.py`. Complete data needs no chain, and its draws are independent.
"""

import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import chain, cycle, islice, repeat, starmap
from typing import Any

import numpy as np

from bnlearn_params import settings
from bnlearn_params.arrays import Floats, spans
from bnlearn_params.data.blocks import LocalBlocks
from bnlearn_params.data.intake import learning_blocks
from bnlearn_params.data.request import Data
from bnlearn_params.data.weights import Weights
from bnlearn_params.engines.e_step import Part, Shard
from bnlearn_params.engines.factor_graph import FactorGraph, Values
from bnlearn_params.engines.sampling.circuit import MOST_CASES, Circuit, circuit_for
from bnlearn_params.engines.sampling.variates import Seed, generator, stream_seed
from bnlearn_params.engines.solver import Expectation, at_random
from bnlearn_params.errors import (
    ConvergenceWarning,
    DataError,
    TooLargeError,
    listed,
    warn,
    whole_number,
)
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.structure import StructureLike
from bnlearn_params.inference.sampling import check_memory
from bnlearn_params.learning.absorbing import with_absorbing_zeros
from bnlearn_params.learning.arguments import AnyConstraint, Fixed, intake_for, read_request
from bnlearn_params.learning.changes import warn_of_undeclared
from bnlearn_params.learning.conventions import with_conventions
from bnlearn_params.learning.em import climbed
from bnlearn_params.learning.fitting import given_counts
from bnlearn_params.learning.identifiability import warn_if_unidentified
from bnlearn_params.learning.over_time import reader_for
from bnlearn_params.learning.problem import Problem
from bnlearn_params.learning.reading import Reading, require_rows
from bnlearn_params.learning.relabelling import align_labels
from bnlearn_params.learning.search.race import modes
from bnlearn_params.learning.shapes import note_on_covariates, warn_if_not_normal
from bnlearn_params.learning.shared_draws import with_shared_trends
from bnlearn_params.model.assembly import Assembly, Joint, assembly_of
from bnlearn_params.model.counts import Counts
from bnlearn_params.model.draws import WORST_R_HAT, Chains, PosteriorDraws
from bnlearn_params.model.estimators import Estimators, Priors
from bnlearn_params.model.posterior import Model, posterior_of
from bnlearn_params.progress import progress_bar

_LEAST_WARMUP = 100
_CHAINS_A_PASS = 8
"""So many chains take their sweeps together, and share the overhead of a circuit's pass."""
_LEAST_REPEATS = 2
"""A circuit is tried only if the rows with gaps stand for at least so many cases on average."""
_SWEEPS_TO_BUILD = 60
"""Building one term takes about as long as so many sweeps spend on a factor of a case."""
_MOST_TERMS = 2**20

Randoms = list[np.random.Generator]


def sample_posterior(
    structure: StructureLike,
    data: Data | Counts,
    *,
    prior: Priors = None,
    weights: Weights = None,
    hidden: Iterable[Label] = (),
    fixed: Fixed = (),
    constraints: Iterable[AnyConstraint] = (),
    interventions: Mapping[Any, Label] | None = None,
    start: Model | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: Seed = None,
    progress: bool | None = None,
) -> PosteriorDraws:
    """Draw the parameters from their posterior, which holds with gaps and hidden nodes too.

    With missing values this is a Gibbs sampler (data augmentation). Each iteration draws the
    missing values of every row, and then the parameters. Each chain first discards a warm-up of
    `draws` / 2 iterations, and at least 100. A `ConvergenceWarning` says if the chains disagree.

    With hidden nodes, the chains begin near the best optima that EM finds. The draws are corrected
    for label switching, so that each hidden state keeps one meaning.

    Parameters
    ----------
    structure, data, prior, weights, hidden, fixed, constraints, interventions
        As for `fit`. The weights of rows with gaps must be whole numbers.
    start : Network or PosteriorDraws, optional
        Where every chain begins. It also settles which hidden state has which name.
    draws : int
        How many draws to keep from each chain; at least 8.
    chains : int
        The number of independent chains.
    seed : int, Generator or None
        The same seed gives the same draws.
    progress : bool, optional
        Force the progress bar on or off.

    Returns
    -------
    PosteriorDraws

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> import pandas as pd
    >>> tosses = pd.DataFrame({"coin": ["heads"] * 7 + ["tails"]})
    >>> draws = bp.sample_posterior("[coin]", tosses, prior=bp.priors.Symmetric(1), seed=0)
    >>> draws["coin"].shape, draws.mean.cpt("coin").values.round(1).tolist()
    ((4, 1000, 2), [0.8, 0.2])
    """
    draws, chains = whole_number("draws", draws, 8), whole_number("chains", chains, 1)
    graph, config, given, *_ = read_request(
        structure,
        "bayes",
        prior,
        hidden=hidden,
        fixed=fixed,
        constraints=constraints,
        interventions=interventions,
    )
    if isinstance(data, Counts):
        graph, sufficient = given_counts(graph, data, weights)
        config = with_absorbing_zeros(graph, config)
        reading, parts = Reading(sufficient, sufficient.statistics, sufficient.rows), []
    else:
        graph, blocks = learning_blocks(graph, data, intake_for(config, weights, progress))
        config = with_absorbing_zeros(graph, config)
        reader = replace(reader_for(graph, config, given, None), keeps_sample=True)
        reading, shards = blocks.split(reader, settings.em_bytes)
        parts = list(chain(*shards)) if require_rows(reading).shard_weight else []
    assembly = assembly_of(graph)
    thetas = _allocate(assembly, chains, draws)
    estimators = Estimators(assembly, config, reading.sufficient.statistics, given)
    first = None
    if start is not None:
        theirs = posterior_of(start, "start").mean
        first = assembly.aligned(theirs.theta, theirs.graph, "the start")
    else:
        estimators, _ = with_conventions(estimators)
    sampler, random = _Sampler(estimators, reading, parts), generator(seed)
    sampler.fill(thetas, first, random, progress)
    drawn = _chains_of(estimators, thetas)
    if parts:
        warn_if_unidentified(estimators, reading.longest_sequence)
        unaligned = align_labels(sampler.problem(), thetas, first)
        _warn_if_chains_disagree(PosteriorDraws(drawn), unaligned)
    mean = Joint(graph, thetas[0].mean(0))
    if covariates := warn_if_not_normal(mean, reading.sample, config.fixed):
        # Draws keep no history, so no later answer could warn of them.
        warn(f"{note_on_covariates(covariates)} For other answers, transform or bin them.")
    warn_of_undeclared(mean, reading.changes, config.fixed)
    thetas = with_shared_trends(estimators, thetas, reading.weight, random)
    return PosteriorDraws(drawn._replace(thetas=thetas))


def _chains_of(estimators: Estimators, thetas: Floats) -> Chains:
    config = estimators.config
    knowledge = config.fixed, config.constraints, config.fixed_entries, config.impossible
    return Chains(estimators.assembly.graph, thetas, config.hidden, *knowledge)


def _allocate(assembly: Assembly, chains: int, draws: int) -> Floats:
    if (numbers := chains * draws * assembly.size) > settings.tree_cells:
        largest = max(range(len(assembly.graph.nodes)), key=assembly.free_parameters)
        raise TooLargeError(
            f"{chains * draws:,} draws of {assembly.size:,} parameters would hold {numbers:,} "
            f"numbers, past the limit of {settings.tree_cells:,}; {assembly.graph.name(largest)} "
            "has the most. Take fewer draws, or raise bnlearn_params.settings.tree_cells."
        )
    return np.empty((chains, draws, assembly.size))


class _IStep:
    """Completes the `parts`: all cases at once if a `Circuit` pays, and else case by case."""

    def __init__(self, assembly: Assembly, parts: list[Part], sweeps: int) -> None:
        self.assembly, self.circuit = assembly, _circuit(assembly.factors, parts, sweeps)
        self.parts = [] if self.circuit else parts
        most_cases = max((int(weights.sum()) for _, weights in self.parts), default=0)
        check_memory(
            4 * len(assembly.factors) * most_cases,
            f"Completing {most_cases:,} cases of {listed(assembly.graph.nodes, 6)}",
            "Use fewer cases or smaller weights, or use fit.",
        )
        self.repeats = [weights.astype(np.int64) for _, weights in self.parts]

    def drawn(self, thetas: list[Floats], randoms: Randoms) -> list[Expectation]:
        """Return the statistics of random completions under each chain's θ."""
        values = list(map(self.assembly.drawing_values, thetas))
        if self.circuit:
            counts = self.circuit.drawn_counts(np.array([own.cells for own in values]), randoms[0])
            if counts is not None:
                return list(map(Expectation, counts))
        else:
            drawn = list(map(self._case_by_case, values, randoms))
            if all(own.log_likelihood != -np.inf for own in drawn):
                return drawn
        raise DataError(
            "A row with gaps is impossible under the prior's zero pseudo-counts. "
            "Use a prior that gives every state some probability."
        )

    def _case_by_case(self, values: Values, random: np.random.Generator) -> Expectation:
        pairs = zip(self.parts, self.repeats, strict=True)
        each = (x.solver.drawn(values, at_random(n, stream_seed(random))) for x, n in pairs)
        return reduce(operator.add, each)


def _circuit(graph: FactorGraph, parts: list[Part], sweeps: int) -> Circuit | None:
    """Return a circuit for all the parts, if they are discrete and it saves time over the sweeps.

    In a sweep, one of its terms costs no more than a factor of one case does otherwise. An attempt
    to build it is given up when it has taken about a tenth of the time of those sweeps.
    """
    discrete = [(rows, weights) for x, weights in parts if (rows := x.discrete_rows())]
    cases = sum(weights.sum() for _, weights in parts)
    is_repeated = _LEAST_REPEATS * sum(len(weights) for _, weights in parts) <= cases < MOST_CASES
    if len(discrete) < len(parts) or not is_repeated:
        return None
    work = sum(len(rows.factors) * weights.sum() for rows, weights in discrete)
    most_terms = work * min(sweeps / (10 * _SWEEPS_TO_BUILD), 1)
    return circuit_for(graph, discrete, int(min(most_terms, _MOST_TERMS)))


class _Sampler:
    """The `settled` statistics are those of complete families, and `parts` hold the other rows."""

    def __init__(self, estimators: Estimators, reading: Reading, parts: list[Part]) -> None:
        self.estimators, self.settled, self.parts = estimators, reading.settled, parts
        self.reading = reading
        if any((weights % 1).any() for _, weights in parts):
            raise DataError(
                "Each case is completed by a draw of its own, so the weights must be whole numbers."
            )

    def fill(self, thetas: Floats, first: Floats | None, seed: Seed, progress: bool | None) -> None:
        """Write draws with the axes (chain, draw, parameter)."""
        chains, draws, _ = thetas.shape
        randoms = generator(seed).spawn(chains)
        if not self.parts:
            for own, random in zip(thetas, randoms, strict=True):
                own[:] = self.independent(random, draws)
            return
        warmup = max(draws // 2, _LEAST_WARMUP)
        i_step = _IStep(self.estimators.assembly, self.parts, chains * (warmup + draws))
        start = None if first is None else self.estimators.admitted(first)
        self.estimators, peaks = modes(self.problem(), start, int(generator(seed).integers(2**32)))
        # Chains that begin at rival modes will disagree, and so draw a warning, unless they mix.
        pairs = zip(cycle(peaks) if peaks else repeat(None), randoms, strict=False)
        firsts = list(starmap(self._first, pairs)) if start is None else [start] * chains
        with progress_bar("Sampling", "sweeps", progress, chains * (warmup + draws)) as advance:
            for own in starmap(slice, spans(chains, _CHAINS_A_PASS)):
                sweeps = islice(self.sweeps(i_step, firsts[own], randoms[own]), warmup + draws)
                for number, by_chain in enumerate(sweeps):
                    thetas[own, max(number - warmup, 0)] = by_chain  # the warm-up is written over
                    advance(len(by_chain))

    def independent(self, random: np.random.Generator, count: int) -> Floats:
        mean = self.estimators.maximise(self.settled, None)
        return self.estimators.exact_draws(self.settled, mean, random, count)

    def _first(self, mode: Floats | None, random: np.random.Generator) -> Floats:
        """Return where a chain begins: at a mode, or with plain tables wider than the posterior.

        From a random start, a chain can stay for ever at a poor mode, or against a constraint.
        """
        estimators = self.estimators
        theta = estimators.start(random, False) if mode is None else mode
        if not estimators.assembly.is_plain:  # a Gaussian's draw may be too vague to come back
            return climbed(self.problem(), theta) if mode is None else mode
        statistics = (
            estimators.available if mode is None else self.problem().evaluate(mode).expected
        )
        return (theta + estimators.draw(statistics * 0.25, theta, random)) / 2

    def problem(self) -> Problem:
        shard = Shard(self.parts)
        problem = Problem(self.estimators, LocalBlocks([shard]), self.settled, shard.weight)
        return problem.with_rows_of(self.reading)

    def sweeps(
        self, i_step: _IStep, thetas: list[Floats], randoms: Randoms
    ) -> Iterator[list[Floats]]:
        """Yield θ after each sweep, for chains that each have a first θ and a generator."""
        while True:
            triples = zip(i_step.drawn(thetas, randoms), thetas, randoms, strict=True)
            yield (thetas := list(starmap(self._p_step, triples)))

    def _p_step(self, drawn: Expectation, theta: Floats, random: np.random.Generator) -> Floats:
        statistics = self.estimators.assembly.complete(drawn, theta, random) + self.settled
        return self.estimators.draw(statistics, theta, random)


def _warn_if_chains_disagree(result: PosteriorDraws, unaligned: list[Label]) -> None:
    r_hat = result.diagnostics["r_hat"].sort_values(ascending=False)
    if r_hat.iloc[0] > WORST_R_HAT:
        message = (
            f"The chains disagree: R-hat is up to {r_hat.iloc[0]:.2f}, and over {WORST_R_HAT} for "
            f"{listed(r_hat.index[r_hat > WORST_R_HAT], 6)}. Take more draws."
        )
        if unaligned:
            message += (
                f" Chains may also label the hidden {listed(unaligned)} differently, which spoils "
                "the draws' mean and queries about that node, but no other queries. Give a start."
            )
        warn(message, ConvergenceWarning)
