"""The front door of learning: counting, fitting, updating and scoring a structure."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from bnlearn_params.data.dataset import learning_blocks
from bnlearn_params.data.tally import Tally, tally
from bnlearn_params.errors import BayesNetError, DataError, one_of, real_number, shown, warn
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats
from bnlearn_params.graph.structure import Structure, as_structure
from bnlearn_params.learning.job import Job, complete_tally, require_rows
from bnlearn_params.learning.options import EMOptions
from bnlearn_params.learning.pseudo_counts import pseudo_counts, require_prior
from bnlearn_params.model import priors
from bnlearn_params.model.counts import Counts
from bnlearn_params.model.fitted import FittedNetwork, Recipe, require_fitted
from bnlearn_params.model.network import Network
from bnlearn_params.model.report import FitReport, Trace
from bnlearn_params.parallel import using_threads

_DEFAULT_PRIORS = {"mle": None, "map": priors.Symmetric(2), "bayes": priors.Hierarchical()}


def read_recipe(
    source: Any,
    method: str,
    prior: priors.Prior | None,
    missing: str = "em",
    hidden: Iterable[Label] = (),
    fixed: Iterable[Label] = (),
) -> tuple[Structure, Recipe, Floats | None]:
    """Check a fit's arguments. Return the structure, the recipe, and the tables to fix from."""
    one_of("method", method, tuple(_DEFAULT_PRIORS))
    one_of("missing", missing, ("em", "available", "error"))
    if method == "mle" and prior is not None:
        raise BayesNetError("method='mle' takes no prior. Leave it out, or use 'map' or 'bayes'.")
    prior = _DEFAULT_PRIORS[method] if prior is None else require_prior(prior)
    structure = as_structure(source)
    unobserved, kept = (tuple(sorted(set(structure._positions(x)))) for x in (hidden, fixed))
    if unobserved and missing != "em":
        raise BayesNetError(f'Hidden nodes need missing="em", not {missing!r}.')
    if kept and not isinstance(source, Network):
        raise BayesNetError("fixed needs tables to keep: pass a Network as the structure.")
    recipe = Recipe(method, prior, missing, unobserved, kept)
    return structure, recipe, source._theta if kept else None


def read_options(em: EMOptions | None) -> EMOptions:
    if not isinstance(em, EMOptions | None):
        raise BayesNetError(f"em must be an EMOptions, not {shown(em)}.")
    return em or EMOptions()


def _given_counts(structure: Structure, counts: Counts, weights: Any) -> tuple[Structure, Tally]:
    if weights is not None:
        raise DataError("Counts have no rows to weigh. Scale them instead, as in 0.5 * counts.")
    if undeclared := structure._undeclared():
        theirs = counts.structure
        states = {v: theirs._state_index(theirs._position(structure.nodes[v])) for v in undeclared}
        structure = structure._with_states({v: index.labels for v, index in states.items()})
    counts = counts._aligned_to(structure)
    return structure, Tally(counts._flat, counts._gaps, counts._rows)


def count(structure: Any, data: Any, *, weights: Any = None) -> Counts:
    """Count each node's family in the rows that are complete for it."""
    structure = as_structure(structure)
    if isinstance(data, Counts):
        structure, total = _given_counts(structure, data, weights)
    else:
        structure, blocks = learning_blocks(structure, data, weights)
        total = blocks.total(tally)
    return Counts._from_flat(structure, total.counts, total.rows, total.gaps)


def fit(
    structure: Any,
    data: Any,
    *,
    method: str = "bayes",
    prior: priors.Prior | None = None,
    weights: Any = None,
    missing: str = "em",
    hidden: Iterable[Label] = (),
    fixed: Iterable[Label] = (),
    em: EMOptions | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> FittedNetwork:
    """Learn every node's table from data.

    `method` is "mle", "map" (the posterior mode; by default with `Symmetric(2)`) or "bayes" (the
    posterior mean; by default with `Hierarchical()`). `weights` is a column name or an array.
    `missing` is "em" (every row counts), "available" (per node, the rows complete for its family)
    or "error". `hidden` names nodes that have no column, and `fixed` names nodes whose tables are
    kept from the `Network` passed as `structure`. `progress` forces the progress bar on or off.
    """
    structure, recipe, given = read_recipe(structure, method, prior, missing, hidden, fixed)
    options = read_options(em)
    if isinstance(data, Counts):
        structure, total = _given_counts(structure, data, weights)
        return Job(structure, recipe, given).from_tally(total)
    with using_threads(threads):
        structure, blocks = learning_blocks(structure, data, weights, recipe.hidden, progress)
        return Job(structure, recipe, given, options, progress=progress).from_blocks(blocks)


def update(
    model: FittedNetwork,
    data: Any,
    *,
    weights: Any = None,
    decay: float = 1.0,
    em: EMOptions | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> FittedNetwork:
    """Return the model after a further batch, with its old counts multiplied by `decay`.

    The method, prior, handling of gaps, and hidden and fixed nodes stay those of the fit. A batch
    with gaps runs EM with the old counts held.
    """
    structure, recipe = require_fitted(model).structure, model._recipe
    if recipe.method not in _DEFAULT_PRIORS:
        raise BayesNetError("A discriminative model cannot be updated. Fit it again on all rows.")
    options = read_options(em)
    if options.start is not None:
        raise BayesNetError("An update starts from its model, so em cannot have a start.")
    held = FitReport(
        real_number("decay", decay, 1) * model.counts, Trace(), model.report.empty_rows
    )
    job = Job(structure, recipe, model._theta, options, held, progress)
    if isinstance(data, Counts):
        return job.from_tally(_given_counts(structure, data, weights)[1])
    with using_threads(threads):
        return job.from_blocks(
            learning_blocks(structure, data, weights, recipe.hidden, progress)[1]
        )


def log_marginal_likelihood(
    structure: Any, data: Any, prior: priors.Prior, *, weights: Any = None
) -> float:
    """Return log P(data | structure) = Σ over table rows of log B(n + α) − log B(α), in nats.

    The data must be complete, or be `Counts`.
    """
    from scipy.special import gammaln

    structure, prior = as_structure(structure), require_prior(prior)
    if isinstance(data, Counts):
        structure, total = _given_counts(structure, data, weights)
    else:
        structure, blocks = learning_blocks(structure, data, weights)
        remedy = "The marginal likelihood needs complete data, or count(structure, data)."
        total = require_rows(blocks.total(partial(complete_tally, structure, remedy)))
    if isinstance(prior, priors.Hierarchical):
        warn("Hierarchical is learned from these same data, so this score flatters them. Use BDeu.")
    layout, counts = structure._layout, total.counts
    alpha = pseudo_counts(prior, structure, counts)
    if (alpha[counts > 0] == 0).any():
        return -np.inf

    def log_rising(base: Floats, steps: Floats) -> float:
        seen = steps > 0
        return float((gammaln(base[seen] + steps[seen]) - gammaln(base[seen])).sum())

    return log_rising(alpha, counts) - log_rising(layout.row_sums(alpha), layout.row_sums(counts))
