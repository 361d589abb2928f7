"""Multinomials under Dirichlet priors: from counts n and pseudo-counts α to probabilities θ.

    "mle"     θ ∝ n
    "map"     θ ∝ max(n + α − 1, 0)    the posterior mode
    "bayes"   θ ∝ n + α                the posterior mean

Each *row* is one multinomial. All arrays are flat, with the rows end to end as a `RowLayout` says.
A structural zero is a cell that its multinomial lacks: its n and its α are taken as 0.
"""

from functools import cached_property

import numpy as np

from bnlearn_params.arrays import Flags, Floats
from bnlearn_params.errors import advice, shown, warn
from bnlearn_params.nodes.estimator import Estimator, Setup
from bnlearn_params.nodes.statistics import weighted_logs
from bnlearn_params.nodes.table.axes import RowAxes, log_gammas
from bnlearn_params.nodes.table.layout import RowLayout, TableLayout

_MOST_LISTED_CELLS = 20
"""How many cells of one table the report names, of those that have cases but are ruled out."""


class DirichletEstimator(Estimator[Floats]):
    """Estimates any rows of probabilities, such as tables or the links of a noisy-MAX node.

    Parameters
    ----------
    alpha
        The pseudo-counts, or None for MLE.
    fallback
        What a row is proportional to if it has neither counts nor pseudo-counts. By default it is
        uniform over the cells that are not zero in `setup.start`.
    is_fixed
        The cells that keep their values in `setup.given`.
    """

    def __init__(
        self,
        layout: RowLayout,
        setup: Setup[Floats],
        alpha: Floats | None,
        fallback: Floats | None = None,
        is_fixed: Flags | None = None,
    ) -> None:
        self.layout, self.setup, self.is_fixed = layout, setup, is_fixed
        if fallback is None and setup.start is not None:
            fallback = (setup.start > 0).astype(np.float64)
        if setup.is_impossible is not None:
            is_possible = 1.0 - setup.is_impossible
            alpha = None if alpha is None else alpha * is_possible
            fallback = is_possible if fallback is None else fallback * is_possible
            fallback = layout.normalised(fallback, is_possible)
        self.alpha = self.stored = alpha
        self.fallback = fallback

    def possible(self, flat: Floats) -> Floats:
        """Return counts or probabilities with 0 at the structural zeros."""
        return flat if self.setup.is_impossible is None else flat * ~self.setup.is_impossible

    # The estimate

    @cached_property
    def beta(self) -> Floats:
        """β ≥ 0 such that the estimate maximises the log-likelihood + Σ β log θ.

        It is α for "bayes" and α − 1 for "map". Where that would be negative, the density is
        unbounded at θ = 0, and β is 0.
        """
        if self.alpha is None:
            return np.zeros(self.layout.size)
        beta = np.maximum(self.alpha - 1, 0) if self.setup.method == "map" else self.alpha
        return beta if self.is_fixed is None else np.where(self.is_fixed, 0, beta)

    @cached_property
    def _is_unbounded(self) -> bool:
        is_map = self.setup.method == "map"
        return (
            is_map and self.alpha is not None and bool(self.possible(1.0 * (self.alpha < 1)).any())
        )

    def held(self, theta: Floats, weights: Floats | None = None) -> Floats:
        """Return θ with its structural zeros and its fixed cells put back.

        A subclass also imposes its constraints here, and for that gets the `weights` from which θ
        was normalised.
        """
        if self.setup.is_impossible is not None and theta[..., self.setup.is_impossible].any():
            theta = self.layout.normalised(self.possible(theta), self.fallback)
        if self.is_fixed is None or self.setup.given is None:
            return theta
        return np.where(self.is_fixed, self.setup.given, theta)

    def finish(self, statistics: Floats, theta: Floats | None) -> Floats:
        """Apply the method's formula. A row that "map" would leave empty takes the mean."""
        weights = self.possible(statistics if self.alpha is None else statistics + self.alpha)
        theta = self.layout.normalised(weights, self.fallback)
        if self.setup.method == "map":
            weights = np.maximum(weights - 1, 0)
            theta = self.layout.normalised(weights, theta)
        return self.held(theta, weights)

    def maximise(self, statistics: Floats, theta: Floats | None) -> Floats:
        if not self._is_unbounded:
            return self.finish(statistics, None)
        # The mode would set small expected counts to zero, which EM could never undo.
        weights = self.possible(statistics + self.beta)
        return self.held(self.layout.normalised(weights, self.fallback), weights)

    def log_prior(self, theta: Floats) -> float:
        return weighted_logs(self.beta, theta)

    def gradient(self, statistics: Floats, theta: Floats) -> Floats:
        """Return (n + β) / θ. That the rows sum to 1 is left to the axes."""
        return (statistics + self.beta) / np.where(theta > 0, theta, np.inf)

    # Steering EM

    @cached_property
    def blind(self) -> Flags:
        """The cells of families that no row observes in full, which must start at random."""
        return np.zeros(self.layout.size, dtype=np.bool_)

    @property
    def is_blind(self) -> bool:
        return bool(self.blind.any())

    @cached_property
    def allowed(self) -> Flags:
        """The cells that may be positive. A zero in the start is kept unless β is positive."""
        allowed: Flags = np.ones(self.layout.size, np.bool_)
        if self.setup.start is not None:
            allowed = (self.setup.start > 0) | (self.beta > 0)
        if self.setup.is_impossible is not None:
            allowed = allowed & ~self.setup.is_impossible
        if self.is_fixed is None or self.setup.given is None:
            return allowed
        return np.where(self.is_fixed, self.setup.given > 0, allowed)

    def start(self, random: np.random.Generator, is_noisy: bool) -> Floats:
        """Use the complete families plus one case a row, or else random counts near 1."""
        noise = random.standard_exponential(self.layout.size)
        smoothed = self.setup.available + 1 / self.layout.spread(self.layout.row_widths)
        counts = np.where(self.blind | is_noisy, noise, smoothed)
        return self.held(self.layout.normalised((counts + self.beta) * self.allowed))

    def admitted(self, theta: Floats) -> Floats:
        """Lift the zeros at which Σ β log θ would be −∞."""
        lifted = (theta == 0) & (self.beta > 0)
        return self.held(self.layout.normalised(theta + 1e-6 * lifted) if lifted.any() else theta)

    def resumed(self, theta: Floats) -> Floats:
        # The old model tells hidden states apart. Its zeros bind only where the start had them.
        return self.held(self.layout.normalised(self.setup.available + theta + 1e-3 * self.allowed))

    def to_free(self, theta: Floats) -> Floats:
        """Return √θ. Any point squares to valid rows and, unlike with logits, zeros are finite."""
        return np.sqrt(theta)

    def from_free(self, point: Floats) -> Floats:
        return self.held(self.layout.normalised(point**2))

    def free_gradient(self, statistics: Floats, theta: Floats) -> Floats:
        """Return 2 √θ (g − Σ θ g), where g is the `gradient` and the sum is over the row."""
        gradient = self.gradient(statistics, theta)
        means = self.layout.spread(self.layout.row_sums(theta * gradient))
        return np.asarray(2 * np.sqrt(theta) * (gradient - means))

    # The posterior

    def concentration(self, statistics: Floats) -> Floats:
        """Return the parameters of the posterior Dirichlet, which MLE does not have."""
        assert self.alpha is not None
        return self.possible(statistics + self.alpha)

    def draws(
        self, statistics: Floats, theta: Floats, random: np.random.Generator, count: int
    ) -> Floats:
        """Draw each row as independent Gamma(α) variates, divided by their sum."""
        alpha = self.concentration(statistics)
        drawn = self.layout.softmax(log_gammas(alpha, random, (count, len(alpha))))
        if not alpha.all():
            drawn = self.layout.normalised(drawn * (alpha > 0), self.fallback)
        # Only the fixed cells: to project a draw onto constraints would not truncate the posterior.
        return DirichletEstimator.held(self, drawn)

    def axes(self, statistics: Floats, theta: Floats) -> RowAxes[Floats] | None:
        if not len(theta):
            return None
        return RowAxes(self.layout, self.concentration, statistics, theta, self.is_fixed)


class TableEstimator(DirichletEstimator):
    """The same for whole tables, whose layout says which node each row belongs to."""

    layout: TableLayout

    @cached_property
    def blind(self) -> Flags:
        complete_cases = np.add.reduceat(self.setup.available, self.layout.offsets[:-1])
        blind = self.layout.per_cell(complete_cases == 0)
        return blind if self.is_fixed is None else blind & ~self.is_fixed

    def bound_tables(self, statistics: Floats, theta: Floats) -> list[int]:
        """Return the nodes whose θ a constraint holds back, so that the `gradient` is not flat."""
        return []

    def notes(self, statistics: Floats, theta: Floats) -> list[str]:
        """Name the cases that contradict a zero."""
        self._warn_if_expert_is_overruled(statistics, theta)
        is_ruled_out = self.ruled_out()
        if is_ruled_out is None or not (is_contradicted := is_ruled_out & (statistics > 0)).any():
            return []
        layout, lines = self.layout, []
        for v in layout.nodes:
            graph, counts = layout.graph, statistics[layout.part(v)]
            for cell in np.flatnonzero(is_contradicted[layout.part(v)])[:_MOST_LISTED_CELLS]:
                row, state = divmod(int(cell), graph.cards[v])
                name = f"{graph.nodes[v]}={shown(graph.states(v).labels[state])}"
                lines.append(
                    f"{counts[cell]:g} cases have {name}{graph.given(v, row)}, which a constraint "
                    "rules out."
                )
        return lines

    def ruled_out(self) -> Flags | None:
        """Mark the cells that a constraint holds at zero."""
        return self.setup.is_impossible

    def _warn_if_expert_is_overruled(self, statistics: Floats, theta: Floats) -> None:
        if self.alpha is None or self.fallback is None or self.setup.start is not None:
            return  # the fallback is not an expert's tables
        layout = self.layout
        has_opinion = layout.spread(layout.row_sums(self.fallback) > 0)
        is_ruled_out = has_opinion & (self.fallback == 0) & (self.beta == 0)
        occurs = (self.setup.available > 0) | (statistics > 0.5)
        if (is_overruled := is_ruled_out & occurs & (theta > 0)).any():
            graph, cell = layout.graph, int(is_overruled.argmax())
            v, row = layout.locate(layout.row_of(cell))
            state = graph.states(v).labels[(cell - layout.part(v).start) % graph.cards[v]]
            warn(
                f"The expert holds {graph.name(v)}={shown(state)}{graph.given(v, row)} impossible, "
                f"but the data has {statistics[cell]:.3g} such cases, and the data wins. To keep "
                + advice(
                    "all the expert's zeros, use constraints.Zeros(network); to keep one, use "
                    "constraints.Between(node, state, 0, 0).",
                    'the expert\'s zeros, put zeros = "FILE" in --spec.',
                )
            )

    def log_evidence(self, statistics: Floats) -> float:
        """Return the Bayesian Dirichlet score: Σ over rows of log B(n + α) − log B(α)."""
        assert self.alpha is not None
        if (self.alpha[statistics > 0] == 0).any():
            return -np.inf
        of_rows = _log_rising(self.layout.row_sums(self.alpha), self.layout.row_sums(statistics))
        return _log_rising(self.alpha, statistics) - of_rows


def _log_rising(alpha: Floats, n: Floats) -> float:
    """Return Σ log Γ(α + n) − log Γ(α). Terms with n = 0 are left out, since their α may be 0."""
    from scipy.special import gammaln

    seen = n > 0
    return float((gammaln(alpha[seen] + n[seen]) - gammaln(alpha[seen])).sum())
