"""`plot.density`: the posterior of one probability, or the distribution of a continuous node."""

from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.errors import BayesNetError, StructureError, listed, tail_probability
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.evidence import EvidenceLike, findings_of
from bnlearn_params.inference.intervals import parameter_draws
from bnlearn_params.inference.queries import query
from bnlearn_params.model.estimators import priors_by_node
from bnlearn_params.model.fitted import Fit
from bnlearn_params.model.posterior import Model, learned_posterior_of, posterior_of
from bnlearn_params.nodes.table.dirichlet import Dirichlet, beta_interval
from bnlearn_params.nodes.table.priors import Hierarchical
from bnlearn_params.plot import style
from bnlearn_params.plot.node_posterior import interval_label, node_posterior
from bnlearn_params.plot.style import AS_TYPED, BLUE, GREY, Axes

_DRAWS = 4000
"""The draws from a fit's posterior, where that has no closed form."""
_BINS = 40
_POINTS_PER_BIN = 20
"""A histogram is drawn as a curve, with points enough that its shading can end within a bin."""


class _Curve(NamedTuple):
    """A density on a grid, its name in the legend, and the interval to shade.

    `prior` has the heights and the name of a second density, on the same grid.
    """

    grid: Floats
    heights: Floats
    name: str
    interval: Floats
    prior: tuple[Floats, str] | None = None


def density(
    model: Model,
    node: Label,
    state: Label,
    given: EvidenceLike = None,
    *,
    level: float = 0.95,
    ax: "Axes | None" = None,
) -> Axes:
    """Plot the posterior density of P(`node` = `state` | `given`), with its interval shaded.

    For a fitted table with no constraints that is the Beta density with the cell's mean and
    variance, and any prior is drawn too. Otherwise it is a histogram of draws. For a continuous
    node, the plot shows the distribution of the node's own value, as `query` gives it.

    Parameters
    ----------
    model : FittedNetwork or PosteriorDraws
        For a continuous node, any network will do.
    node : label
        The node.
    state : label or None
        One of its states, or None for a continuous node.
    given : mapping, optional
        A state for each of the node's parents. For a continuous node, any evidence.
    level : float, default 0.95
        The probability within the shaded, central interval.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> tosses = {"coin": ["heads", "heads", "heads", "tails"]}
    >>> model = bp.fit("[coin]", tosses, prior=bp.priors.Symmetric(1))
    >>> ax = bp.plot.density(model, "coin", "heads")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Posterior: Beta(4, 2)', '95% credible interval', 'Prior: Beta(1, 1)']
    """
    posterior = posterior_of(model, "model")
    given = dict(findings_of(given))
    v = posterior.graph.position(node)
    pairs = ", ".join(f"{name} = {value}" for name, value in given.items())
    conditions = f" | {pairs}" if given else ""
    if v in posterior.graph.continuous:
        curve = _value_density(query(model, node, given), level)
        label, band_name = f"{node}{conditions}", f"{level * 100:g}% prediction interval"
    else:
        curve = _cell_density(model, v, state, given, level)
        label, band_name = f"P({node} = {state}{conditions})", interval_label(posterior, level)

    grid, heights, name, (lower, upper), prior = curve
    is_inside = ((grid >= lower) & (grid <= upper)).tolist()
    ax = style.axes(ax, (5.5, 3.4))
    [line] = ax.plot(grid, heights, color=BLUE, lw=2)
    band = ax.fill_between(grid, heights, where=is_inside, color=BLUE, alpha=0.2, lw=0)
    entries = {line: name, band: band_name}
    if prior is not None:
        [line] = ax.plot(grid, prior[0], color=GREY, ls="--")
        entries[line] = prior[1]
    # Leave space for the legend, and do not let a pole at either end set the scale.
    ax.set(ylabel="Density", xlim=(grid[0], grid[-1]), ylim=(0, 1.35 * heights[5:-5].max()))
    ax.set_xlabel(label, **AS_TYPED)
    style.legend(ax, entries, entries.values(), fontsize=9, loc="upper right")
    return ax


def _value_density(distribution: style.Distribution, level: float) -> _Curve:
    tail = tail_probability(level)
    margins = np.array([-0.5, 0.5]) if style.is_count(distribution) else 0.0
    low, high = distribution.icdf(np.array([1e-4, 1 - 1e-4])) + margins
    grid = np.linspace(low, high, 600)
    interval = distribution.icdf(np.array([tail, 1 - tail])) + margins
    return _Curve(grid, style.heights(distribution, grid), "Density", interval)


def _cell_density(
    model: Model, v: int, state: Label, given: dict[Label, Label], level: float
) -> _Curve:
    """Return the posterior of one cell of node v's table, in closed form if it has one."""
    posterior = learned_posterior_of(model)
    graph, assembly = posterior.graph, posterior.mean.assembly
    states = {graph.position(parent): value for parent, value in given.items()}
    if set(states) != set(graph.parents[v]):
        raise StructureError(
            f"given must name a state for each parent of {graph.name(v)}, and nothing else: "
            f"[{listed(graph.parent_names(v))}]."
        )
    row = tuple(graph.code(u, states[u]) for u in graph.parents[v])
    code = graph.code(v, state)
    name = "Posterior" if posterior.interval_name == "credible" else "Confidence density"
    fit = posterior.fit
    marginals = None if fit is None else node_posterior(posterior, v)
    posterior.warn_if_poor([v])
    if fit is not None and isinstance(marginals, Dirichlet):
        curve = _beta_density(marginals, (*row, code), level, name)
        return curve._replace(prior=_prior_density(fit, v, (*row, code), curve.grid))
    thetas = parameter_draws(posterior, seed=0, count=_DRAWS)
    values = np.array([assembly.table(theta, v)[row][code] for theta in thetas])
    heights, edges = np.histogram(values, _BINS, density=True)
    grid = np.linspace(edges[0], edges[-1], _BINS * _POINTS_PER_BIN, endpoint=False)
    interval = posterior.bounds(thetas, values[:, None], level).ravel().clip(0, 1)
    return _Curve(grid, heights.repeat(_POINTS_PER_BIN), f"{name}, from draws", interval)


def _beta_density(table: Dirichlet, cell: tuple[int, ...], level: float, name: str) -> _Curve:
    """Return the Beta(n p, n (1 − p)) that has a cell's mean p and variance p (1 − p) / (n + 1).

    With complete data that is the marginal of the row's Dirichlet. Gaps make n smaller than the
    row's counts and pseudo-counts.
    """
    from scipy.stats import beta

    p, variance = table.mean[cell], table.variance[cell]
    if not 0 < variance < p * (1 - p):
        raise BayesNetError("This cell is certain, so it has no density.")
    n = p * (1 - p) / variance - 1
    a, b = n * p, n * (1 - p)
    # Show nearly all the mass, and as much again on each side. At 0 and 1 it may be infinite.
    low, high = np.array(beta_interval(a, b, 0.9999))
    margin = max(high - low, 1e-9)
    grid = np.linspace(max(low - margin, 0), min(high + margin, 1), 1002)[1:-1]
    interval = np.array([end[cell] for end in table.interval(level)])
    return _Curve(grid, beta.pdf(grid, a, b), f"{name}: Beta({a:.4g}, {b:.4g})", interval)


def _prior_density(
    fit: Fit, v: int, cell: tuple[int, ...], grid: Floats
) -> tuple[Floats, str] | None:
    """Return the heights and the name of a cell's prior Beta, if it has a proper one.

    A learned prior has none. Its pseudo-counts correct the counts, and are no belief of their own.
    """
    from scipy.stats import beta

    prior = priors_by_node(fit.joint.assembly, fit.config).get(v)
    if fit.stored[0] is None or isinstance(prior, Hierarchical | None):
        return None
    pseudo_counts = fit.joint.assembly.tables.counts(fit.stored[0], v)
    a, b = pseudo_counts[cell], pseudo_counts[cell[:-1]].sum() - pseudo_counts[cell]
    return (beta.pdf(grid, a, b), f"Prior: Beta({a:.3g}, {b:.3g})") if min(a, b) > 0 else None
