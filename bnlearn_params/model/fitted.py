"""A network together with what it was learned from."""

from dataclasses import dataclass

from bnlearn_params.errors import BayesNetError, shown, warn
from bnlearn_params.graph.labels import Label
from bnlearn_params.graph.layout import Floats
from bnlearn_params.model.counts import Counts
from bnlearn_params.model.cpt import CPT
from bnlearn_params.model.dirichlet import Dirichlet
from bnlearn_params.model.network import Network
from bnlearn_params.model.priors import Prior
from bnlearn_params.model.report import FitReport


@dataclass(frozen=True)
class Recipe:
    """The choices of a fit, which `update` carries on with. Nodes are given by position."""

    method: str
    prior: Prior | None
    missing: str = "em"
    hidden: tuple[int, ...] = ()
    fixed: tuple[int, ...] = ()


class FittedNetwork(Network):
    """A `Network` that remembers its counts and prior, as `fit` and `update` return it."""

    def __init__(
        self, theta: Floats, pseudo: Floats | None, recipe: Recipe, report: FitReport
    ) -> None:
        self._structure, self._theta = report._counts.structure, theta
        self._pseudo, self._recipe, self._report = pseudo, recipe, report

    @property
    def counts(self) -> Counts:
        """The counts behind the tables; after EM, expected counts."""
        return self._report._counts

    @property
    def prior(self) -> Prior | None:
        return self._recipe.prior

    @property
    def method(self) -> str:
        return self._recipe.method

    @property
    def report(self) -> FitReport:
        return self._report

    def cpt(self, node: Label) -> CPT:
        v = self._structure._position(node)
        counts = None if v in self._recipe.fixed else self.counts[node]
        return CPT(self._structure, v, self._structure._layout.table(self._theta, v), counts)

    def posterior(self, node: Label) -> Dirichlet:
        """Return the Dirichlet posterior of each row of the node's table."""
        posterior = self._posterior(self._structure._position(node))
        self._warn_if_too_narrow()
        return posterior

    def _posterior(self, v: int) -> Dirichlet:
        node = self.nodes[v]
        if v in self._recipe.fixed:
            raise BayesNetError(f"The table of {shown(node)} was fixed, so it has no posterior.")
        pseudo = self._structure._layout.table(self._pseudo_counts(), v)
        return Dirichlet(self._structure, v, self.counts[node], pseudo)

    def _pseudo_counts(self) -> Floats:
        if self._pseudo is None:
            raise BayesNetError(
                f"A model fitted by {self.method!r} has no posterior. Fit it with method='bayes'."
            )
        return self._pseudo

    @property
    def _counts_are_expected(self) -> bool:
        had_gaps = self._recipe.missing == "em" and self._report.missing_cells > 0
        return had_gaps or bool(self._recipe.hidden)

    def _warn_if_too_narrow(self) -> None:
        if self._counts_are_expected:
            warn(
                "This model was fitted with gaps or hidden nodes, and EM's expected counts "
                "overstate certainty, so these intervals are too narrow. Use sample_posterior."
            )
        elif self._report.missing_cells:
            warn(
                "This model was fitted on the available cases only. Unless its gaps are completely "
                "at random, these intervals are biased and too narrow. Use sample_posterior."
            )

    def _summary(self) -> str:
        prior = "" if self.prior is None else f" with {self.prior!r}"
        return f"{super()._summary()}; {self.method}{prior} on {self._report.rows:,} rows"


def require_fitted(value: object) -> FittedNetwork:
    if not isinstance(value, FittedNetwork):
        raise BayesNetError(
            f"This needs a fitted model, with its counts, not a {type(value).__name__}. Get one "
            "from fit, and save it as .json: other formats keep only the tables."
        )
    return value
