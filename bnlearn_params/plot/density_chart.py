"""`plot.density`: the posterior of one probability, or the distribution of a continuous node."""

from typing import NamedTuple

import numpy as np

from bnlearn_params.arrays import Floats
from bnlearn_params.engines.sampling.variates import generator
from bnlearn_params.errors import BayesNetError, StructureError, listed, tail_probability
from bnlearn_params.graph.labels import Label
from bnlearn_params.inference.evidence import EvidenceLike, findings_of
from bnlearn_params.inference.queries import query
from bnlearn_params.model.network import network_of
from bnlearn_params.model.posterior import Model, learned_posterior_of, posterior_of
from bnlearn_params.nodes.table.dirichlet import Dirichlet, beta_interval
from bnlearn_params.plot import style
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

    For a fitted table with no constraints that is a Beta density, and the prior is drawn too.
    Otherwise it is a histogram of draws. For a continuous node, the plot shows the distribution of
    the node's own value.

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
    ['Posterior: Beta(4, 2)', '95% interval', 'Prior: Beta(1, 1)']
    """
    posterior = posterior_of(model, "model")
    given = dict(findings_of(given))
    v = posterior.graph.position(node)
    pairs = ", ".join(f"{name} = {value}" for name, value in given.items())
    conditions = f" | {pairs}" if given else ""
    if v in posterior.graph.continuous:
        curve = _value_density(query(network_of(posterior.mean), node, given), level)
        label = f"{node}{conditions}"
    else:
        curve = _cell_density(model, v, state, given, level)
        label = f"P({node} = {state}{conditions})"

    grid, heights, name, (lower, upper), prior = curve
    is_inside = ((grid >= lower) & (grid <= upper)).tolist()
    ax = style.axes(ax, (5.5, 3.4))
    [line] = ax.plot(grid, heights, color=BLUE, lw=2)
    band = ax.fill_between(grid, heights, where=is_inside, color=BLUE, alpha=0.2, lw=0)
    entries = {line: name, band: f"{level * 100:g}% interval"}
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
    if posterior.fit is not None:
        marginals = posterior.fit.posterior(v)
        posterior.warn_if_poor([v])
        if isinstance(marginals, Dirichlet):
            counts = assembly.tables.counts(posterior.fit.sufficient.statistics[0], v)
            return _beta_density(marginals.alpha[row], counts[row], code, level)
    tail = tail_probability(level)
    thetas = posterior.draws(generator(0), posterior.affordable_draws(_DRAWS))
    values = np.array([assembly.table(theta, v)[row][code] for theta in thetas])
    heights, edges = np.histogram(values, _BINS, density=True)
    grid = np.linspace(edges[0], edges[-1], _BINS * _POINTS_PER_BIN, endpoint=False)
    interval = np.quantile(values, [tail, 1 - tail])
    return _Curve(grid, heights.repeat(_POINTS_PER_BIN), "Posterior, from draws", interval)


def _beta_density(alpha: Floats, counts: Floats, state: int, level: float) -> _Curve:
    """Return one state's marginal of the row's posterior Dirichlet(α), and of its prior."""
    from scipy.stats import beta

    a, b = alpha[state], alpha.sum() - alpha[state]
    if min(a, b) == 0:
        raise BayesNetError("This cell is certain, so it has no density.")
    # Show nearly all the mass, and as much again on each side. At 0 and 1 it may be infinite.
    low, high = np.array(beta_interval(a, b, 0.9999))
    margin = max(high - low, 1e-9)
    grid = np.linspace(max(low - margin, 0), min(high + margin, 1), 1002)[1:-1]

    pseudo_counts = alpha - counts
    a0, b0 = pseudo_counts[state], pseudo_counts.sum() - pseudo_counts[state]
    prior = None
    if min(a0, b0) > 0:
        prior = beta.pdf(grid, a0, b0), f"Prior: Beta({a0:.3g}, {b0:.3g})"
    name = f"Posterior: Beta({a:.4g}, {b:.4g})"
    return _Curve(grid, beta.pdf(grid, a, b), name, np.array(beta_interval(a, b, level)), prior)
