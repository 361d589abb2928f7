"""What the plots and the report show of one node's parameters, for fits and draws alike."""

from bnlearn_params.model.posterior import ParameterPosterior
from bnlearn_params.nodes.table.dirichlet import Dirichlet
from bnlearn_params.nodes.table.drawn import DrawnTable
from bnlearn_params.nodes.views import Posterior


def node_posterior(posterior: ParameterPosterior, v: int) -> Dirichlet | DrawnTable | Posterior:
    """Return what a fit's or the draws' `posterior` method does, but give no warning."""
    source = posterior.fit or posterior.chains
    assert source is not None
    return source.posterior(v)


def interval_label(posterior: ParameterPosterior, level: float) -> str:
    """Return a name such as "95% credible interval"."""
    return f"{level * 100:g}% {posterior.interval_name} interval"
