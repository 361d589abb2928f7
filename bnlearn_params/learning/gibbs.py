"""Draws from the posterior over tables, by Gibbs sampling where the data has gaps."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from bnlearn_params import settings
from bnlearn_params.data.dataset import learning_blocks
from bnlearn_params.errors import (
    ConvergenceWarning,
    DataError,
    TooLargeError,
    listed,
    warn,
    whole_number,
)
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats, Layout
from bnlearn_params.inference import engine
from bnlearn_params.inference.sampling import Seed, generator, stream_seed
from bnlearn_params.learning.fitting import count, read_recipe
from bnlearn_params.learning.job import require_rows
from bnlearn_params.learning.pseudo_counts import empty_row_tables, pseudo_counts
from bnlearn_params.learning.shards import Part, prepare
from bnlearn_params.model.counts import Counts
from bnlearn_params.model.draws import PosteriorDraws
from bnlearn_params.model.priors import Prior
from bnlearn_params.progress import progress_bar

_LEAST_WARMUP = 100
_WORST_R_HAT = 1.05


def sample_posterior(
    structure: Any,
    data: Any,
    *,
    prior: Prior | None = None,
    hidden: Iterable[Label] = (),
    draws: int = 1000,
    chains: int = 4,
    seed: Seed = None,
    progress: bool | None = None,
) -> PosteriorDraws:
    """Return `draws` sets of tables from each of `chains` chains.

    With gaps or hidden nodes, each sweep completes every row by an exact draw and then draws the
    tables; half as many sweeps again come first and are dropped. Complete data needs no chain.
    """
    draws, chains = whole_number("draws", draws, 8), whole_number("chains", chains, 1)
    structure, recipe, _ = read_recipe(structure, "bayes", prior, hidden=hidden)
    assert recipe.prior is not None
    parts: list[Part] = []
    if isinstance(data, Counts):
        counts = count(structure, data)
        structure, available, settled = counts.structure, counts._flat, counts._flat
    else:
        structure, blocks = learning_blocks(structure, data, None, recipe.hidden, progress)
        summary, shards = blocks.split(partial(prepare, structure), settings.em_bytes)
        available, settled = require_rows(summary.available).counts, summary.settled
        parts = [part for shard in shards for part in shard.parts]
    layout = structure._layout
    thetas = _allocate(chains, draws, layout)
    alpha = pseudo_counts(recipe.prior, structure, available)
    draw = partial(_dirichlet, layout, empty_row_tables(recipe.prior, structure))
    warmup = max(draws // 2, _LEAST_WARMUP) if parts else 0
    with progress_bar("Sampling", "sweeps", progress, chains * (warmup + draws)) as advance:
        for chain, random in enumerate(generator(seed).spawn(chains)):
            # Each chain starts from a draw that is wider than the posterior, with no new zeros.
            start = draw(random, np.where(alpha + available > 0, alpha + available / 4 + 1, 0))
            sweeps = _sweeps(layout, parts, alpha + settled, start, random, partial(draw, random))
            for number, theta in enumerate(islice(sweeps, warmup + draws)):
                thetas[chain, max(number - warmup, 0)] = theta
                advance(1)
    result = PosteriorDraws(structure, thetas)
    if parts:
        _warn_if_chains_disagree(result, bool(recipe.hidden))
    return result


def _allocate(chains: int, draws: int, layout: Layout) -> Floats:
    if chains * draws * layout.size > settings.tree_cells:
        raise TooLargeError(
            f"{chains * draws:,} draws of {layout.size:,} cells are past the limit of "
            f"{settings.tree_cells:,}. Take fewer, or raise bnlearn_params.settings.tree_cells."
        )
    return np.empty((chains, draws, layout.size))


def _dirichlet(
    layout: Layout, fallback: Floats | None, random: np.random.Generator, alpha: Floats
) -> Floats:
    """Draw every row from its Dirichlet. Gamma(α) = Gamma(α + 1)·U^(1/α), in logs for tiny α."""
    shrink = random.standard_exponential(len(alpha)) / np.maximum(alpha, 1e-290)
    theta = layout.softmax(np.log(random.standard_gamma(alpha + 1)) - shrink)
    return theta if alpha.all() else layout.normalised(theta * (alpha > 0), fallback)


def _sweeps(
    layout: Layout,
    parts: list[Part],
    base: Floats,
    theta: Floats,
    random: np.random.Generator,
    draw: partial[Floats],
) -> Iterator[Floats]:
    repeats = [part.weights.astype(np.int64) for part in parts]
    while True:
        alpha, given = base.copy(), engine.parameters(layout, theta)
        for part, times in zip(parts, repeats, strict=True):
            log_p, cells = engine.completions(
                part.plan, given, part.codes, times, stream_seed(random)
            )
            if log_p.min() == -np.inf:
                raise DataError(
                    "A row with gaps is impossible under the prior's zero pseudo-counts. "
                    "Use a prior that gives every state some probability."
                )
            alpha += np.bincount(cells.ravel(), minlength=layout.size)
        theta = draw(alpha)
        yield theta


def _warn_if_chains_disagree(result: PosteriorDraws, has_hidden: bool) -> None:
    r_hat = result.diagnostics["r_hat"].sort_values(ascending=False)
    if r_hat.iloc[0] > _WORST_R_HAT:
        swaps = (
            " Chains may also name a hidden node's states differently, which harms only "
            "queries about that node."
        )
        warn(
            f"The chains disagree: R-hat is up to {r_hat.iloc[0]:.2f}, and over {_WORST_R_HAT} for "
            f"{listed(r_hat.index[r_hat > _WORST_R_HAT], 6)}. Take more draws.{swaps * has_hidden}",
            ConvergenceWarning,
        )
